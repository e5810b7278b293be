"""Reads files of vectors as memory-mapped arrays, so that none needs to fit in memory."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from semrecall.formats import hdf5
from semrecall.formats.arrays import texmex_rows
from semrecall.formats.io.files import InputFile, StrPath, suffix_of

Vectors = NDArray[Any]
"""Rows × dimensions, in the file's own number type."""

_HEADED = {".fbin": "<f4", ".f16bin": "<f2", ".u8bin": "u1", ".i8bin": "i1"}
_ROWWISE = {".fvecs": "<f4", ".bvecs": "u1"}
HDF5_SUFFIXES = (".hdf5", ".h5")
SUFFIXES = (".npy", *_HEADED, *_ROWWISE, *HDF5_SUFFIXES)
_COPY_BYTES = 1 << 24


def read_vectors(path: StrPath, array: str | None = None) -> Vectors:
    """`array`, or FILE::ARRAY, names one of an HDF5 file's arrays; an only matrix needs no name.

    A compressed file cannot be mapped, so it is first unpacked into a temporary one.
    """
    whole, _, part = str(path).rpartition("::")
    if suffix_of(whole) in HDF5_SUFFIXES:
        path, array = whole, part
    file, suffix = InputFile(path), suffix_of(path)
    if suffix not in SUFFIXES:
        raise file.error(f"the name of a file of vectors ends in one of {', '.join(SUFFIXES)}")
    if suffix in HDF5_SUFFIXES:
        return _from_hdf5(file, array)
    if suffix in _ROWWISE:
        return _rowwise(file, np.dtype(_ROWWISE[suffix]))
    with file.unpacked() as plain:
        if suffix in _HEADED:
            return _headed(file, plain, np.dtype(_HEADED[suffix]))
        return _from_npy(file, plain)


def _from_npy(file: InputFile, plain: Path) -> Vectors:
    try:
        vectors = np.lib.format.open_memmap(plain, "r")
    except ValueError as error:
        raise file.error(f"it is not a NumPy file of numbers, or is cut short ({error})") from None
    _check_layout(file, vectors.shape, vectors.dtype)
    _check_size(file, vectors.shape, vectors.dtype, vectors.offset, plain.stat().st_size)
    return np.asarray(vectors)


def _headed(file: InputFile, plain: Path, dtype: np.dtype[Any]) -> Vectors:
    """big-ann's: the number of rows and of dimensions, then the values."""
    shape = file.leading_numbers()
    _check_size(file, shape, dtype, 8, plain.stat().st_size)
    _check_layout(file, shape, dtype)
    return np.asarray(np.memmap(plain, dtype, "r", 8, shape))


def _rowwise(file: InputFile, dtype: np.dtype[Any]) -> Vectors:
    rows = texmex_rows(file, dtype)
    length = rows["length"][0]
    # One uneven row shifts all later ones, so a sample shows it without a pass over the file.
    for row in np.linspace(0, len(rows) - 1, min(len(rows), 1000), dtype=np.int64):
        if rows["length"][row] != length:
            raise file.error(f"by row {row} its rows no longer have the first's {length} values")
    return rows["values"]


def _from_hdf5(file: InputFile, name: str | None) -> Vectors:
    with hdf5.opened(file) as root:
        matrices = [n for n, node in root.items() if getattr(node, "ndim", 0) == 2]
        if name is None and len(matrices) == 1:
            name = matrices[0]
        if not hasattr(root.get(name) if name else None, "ndim"):
            lacks = f"it has no array {name!r}; " if name else ""
            raise file.error(
                f"{lacks}name one as {file.path.name}::NAME, of: {', '.join(matrices) or 'none'}"
            )
        array = root[name]
        _check_layout(file, array.shape, array.dtype)
        if (offset := array.id.get_offset()) is not None:
            return np.asarray(np.memmap(file.local, array.dtype, "r", offset, array.shape))
        step = _COPY_BYTES // (array.shape[1] * array.dtype.itemsize) + 1
        with tempfile.TemporaryFile() as copy:
            for start in range(0, len(array), step):
                copy.write(array[start : start + step].tobytes())
            return np.asarray(np.memmap(copy, array.dtype, "r", 0, array.shape))


def _check_layout(file: InputFile, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if len(shape) != 2 or 0 in shape or dtype.kind not in "fiu":
        raise file.error(
            f"vectors must be numbers in rows × dimensions, but it holds {dtype} of shape {shape}"
        )


def _check_size(
    file: InputFile, shape: tuple[int, ...], dtype: np.dtype[Any], header: int, size: int
) -> None:
    needed = header + shape[0] * shape[1] * dtype.itemsize
    if size != needed:
        raise file.error(
            f"its header says {shape[0]:,} × {shape[1]:,} of {dtype}, which needs {needed:,} "
            f"bytes, but it has {size:,}{'; is it cut short?' if size < needed else ''}"
        )
