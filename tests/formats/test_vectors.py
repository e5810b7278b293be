import io

import numpy as np
import pytest

from semrecall import InvalidInputError
from semrecall.formats.vectors import read_vectors

VECTORS = np.arange(15).reshape(5, 3)


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def headed(array, dtype):
    return np.array(array.shape, "<u4").tobytes() + array.astype(dtype).tobytes()


def rowwise(rows, dtype):
    return b"".join(len(r).to_bytes(4, "little") + np.array(r, dtype).tobytes() for r in rows)


FILES = {
    "v.npy": npy(VECTORS.astype(np.float16)),
    "columns.npy": npy(np.asfortranarray(VECTORS.astype(">f8"))),
    "v.fbin": headed(VECTORS, "<f4"),
    "v.f16bin": headed(VECTORS, "<f2"),
    "v.u8bin": headed(VECTORS, "u1"),
    "v.i8bin": headed(VECTORS, "i1"),
    "v.fvecs": rowwise(VECTORS, "<f4"),
    "v.bvecs": rowwise(VECTORS, "u1"),
}


@pytest.mark.parametrize("zipped", ["", ".gz"])
@pytest.mark.parametrize("name", FILES)
def test_each_format_is_mapped_not_loaded(save, name, zipped):
    vectors = read_vectors(save(name + zipped, FILES[name]))
    assert vectors.tolist() == VECTORS.tolist()
    assert not vectors.flags.owndata


@pytest.mark.parametrize("name", FILES)
def test_a_truncated_file_says_so(save, name):
    with pytest.raises(InvalidInputError, match=f"{name}: .*cut short"):
        read_vectors(save(name, FILES[name][:-2]))


def test_a_header_that_looks_like_gzip_is_a_header(save):
    assert read_vectors(save("v.u8bin", headed(np.ones((35_615, 1)), "u1"))).shape == (35_615, 1)


@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}, {"chunks": (2, 2)}])
def test_hdf5_however_it_is_stored(tmp_path, options):
    with pytest.importorskip("h5py").File(tmp_path / "v.hdf5", "w", userblock_size=512) as root:
        root.create_dataset("train", data=VECTORS.astype(np.float32), **options)
        root["test"] = VECTORS[:2]
    assert read_vectors(tmp_path / "v.hdf5", "train").tolist() == VECTORS.tolist()
    with pytest.raises(InvalidInputError, match=r"v.hdf5::NAME, of: test, train"):
        read_vectors(tmp_path / "v.hdf5")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("v.npy", npy(np.ones(3)), r"rows × dimensions, but it holds float64 of shape \(3,\)"),
        ("v.npy", npy(np.ones((0, 3))), "rows × dimensions"),
        ("v.npy", npy(np.array([[None]])), "not a NumPy file of numbers"),
        ("v.npy", b"0.1,0.2\n", "not a NumPy file"),
        ("v.npy", b"", "not a NumPy file"),
        ("v.fbin", b"", "cut short"),
        ("v.fbin", headed(VECTORS, "<f8"), "needs 68 bytes, but it has 128$"),
        ("v.fvecs", b"", "not whole rows"),
        ("v.fvecs", rowwise([[1, 2], [1], [1, 2, 3]], "<f4"), "by row 1 its rows no longer"),
        ("v.h5", b"\x89HDF\r\n", "not a complete HDF5 file"),
        ("v.csv", b"1,2\n", "ends in one of .npy"),
    ],
)
def test_what_is_not_vectors_is_refused(save, name, content, cause):
    if "HDF5" in cause:
        pytest.importorskip("h5py")
    with pytest.raises(InvalidInputError, match=cause):
        read_vectors(save(name, content))
