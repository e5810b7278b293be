import sys

import numpy as np
import pytest

from semrecall.core.data.run import Ranking
from semrecall.core.errors import InvalidInputError, SetupError
from semrecall.formats import read_rankings

IDS = np.array([[2, 0, 1], [1, -1, -1]], dtype=np.int32)
DISTANCES = np.array([[0.25, 0.5, 1], [0.75, np.inf, np.inf]], dtype=np.float32)
SCORED = {
    "0": Ranking(["2", "0", "1"], [0.25, 0.5, 1]),
    "1": Ranking(["1", "-1", "-1"], [0.75, None, None]),
}
BARE = {query_id: Ranking(ranking.ids) for query_id, ranking in SCORED.items()}
HEADER = np.array(IDS.shape, dtype="<u4").tobytes()


def hdf5(path, distance, *groups):
    with pytest.importorskip("h5py").File(path, "w") as root:
        for node in [root.create_group(name) for name in groups] or [root]:
            node["neighbors"], node["distances"] = IDS, DISTANCES
            node.attrs["distance"] = distance
    return path


@pytest.mark.parametrize(
    ("distance", "kind"), [("angular", "cosine_distance"), ("euclidean", "l2")]
)
def test_hdf5_states_its_score_kind_whatever_its_name_says(tmp_path, distance, kind):
    read = read_rankings(hdf5(tmp_path / "lastfm-64-dot.hdf5", distance))
    assert (read.rankings(), read.score_kind) == (SCORED, kind)


def test_a_score_kind_that_contradicts_the_files_own_is_refused(tmp_path):
    with pytest.raises(InvalidInputError, match="are l2, not squared_l2"):
        read_rankings(hdf5(tmp_path / "a.h5", "euclidean"), score_kind="squared_l2")


def test_vibe_results_need_a_group_only_if_they_have_several(tmp_path):
    assert read_rankings(hdf5(tmp_path / "one.h5", "ip", "ef_8")).rankings() == SCORED
    path = hdf5(tmp_path / "two.h5", "ip", "ef_8", "ef_9")
    with pytest.raises(InvalidInputError, match="ef_8, ef_9"):
        read_rankings(path)
    assert read_rankings(path, group="ef_9").score_kind == "negative_inner_product"


def test_hdf5_says_what_to_install(tmp_path, monkeypatch):
    path = hdf5(tmp_path / "a.h5", "ip")
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(SetupError, match=r"semrecall\[hdf5\]"):
        read_rankings(path)


def test_big_anns_size_says_whether_it_has_distances(save):
    assert read_rankings(save("gt.ibin", HEADER + IDS.tobytes())).rankings() == BARE
    for name in "gt.fbin", "deep-10M":
        path = save(name, HEADER + IDS.tobytes() + DISTANCES.tobytes())
        assert read_rankings(path, score_kind="squared_l2").rankings() == SCORED


def test_ivecs_has_a_length_on_every_row(save):
    assert read_rankings(save("gt.ivecs", np.insert(IDS, 0, 3, 1).tobytes())).rankings() == BARE


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("cut.bin", HEADER + IDS.tobytes()[:-1], "needs 32 bytes"),
        ("base.fbin", HEADER + DISTANCES.tobytes(), "holds vectors"),
        ("range.bin", np.array([2, 3, 1, 2, *[0] * 6], "<i4").tobytes(), "range search"),
        ("gt.ivecs", np.array([1, 5, 2, 5], "<i4").tobytes(), "row 2: its length is 2"),
        ("cut.npy", b"\x93NUMPY", "not a complete NumPy"),
        ("cut.hdf5", b"\x89HDF", "not a complete HDF5"),
    ],
)
def test_a_broken_binary_file_is_refused(save, name, content, message):
    if "HDF5" in message:
        pytest.importorskip("h5py")
    with pytest.raises(InvalidInputError, match=message):
        read_rankings(save(name, content))


def test_numpy_files_hold_ids_and_perhaps_scores(tmp_path):
    np.save(tmp_path / "I.npy", IDS.astype(np.uint64))
    np.save(tmp_path / "D.npy", DISTANCES)
    np.savez(tmp_path / "named.npz", D=DISTANCES, I=IDS, queries=np.ones((2, 3)))
    np.savez(tmp_path / "bare.npz", DISTANCES, IDS)
    assert read_rankings(tmp_path / "I.npy").rankings() == BARE
    for name, scores in ("I.npy", tmp_path / "D.npy"), ("named.npz", None), ("bare.npz", None):
        assert read_rankings(tmp_path / name, score_kind="l2", scores=scores).rankings() == SCORED
    with pytest.raises(InvalidInputError, match="ids must be integers"):
        read_rankings(tmp_path / "D.npy")


def test_padding_does_not_select_the_last_document(tmp_path):
    np.save(tmp_path / "I.npy", IDS)
    read = read_rankings(tmp_path / "I.npy")
    assert read.with_ids(["a", "b"], ["x", "y", "z"]).rankings() == {
        "a": Ranking(["z", "x", "y"]),
        "b": Ranking(["y", "-1", "-1"]),
    }
    with pytest.raises(InvalidInputError, match="row 2 of a corpus of 2"):
        read.with_ids(["a", "b"], ["x", "y"])
