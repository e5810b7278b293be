"""The datasets and results of ann-benchmarks and VIBE."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from semrecall.core.data.run import Run
from semrecall.core.data.scores import ScoreKind
from semrecall.core.errors import SetupError
from semrecall.formats.arrays import to_run
from semrecall.formats.io.files import InputFile

_KINDS: dict[str, ScoreKind] = {
    "euclidean": "l2",
    "angular": "cosine_distance",
    "cosine": "cosine_distance",
    "normalized": "inner_product_distance",
    "ip": "negative_inner_product",
    # Any plain distance obeys the rules of `l2`.
    "hamming": "l2",
    "jaccard": "l2",
}


@contextmanager
def opened(file: InputFile) -> Iterator[Any]:
    try:
        import h5py
    except ImportError:
        raise SetupError(f"{file.path}: HDF5 needs `pip install 'semrecall[hdf5]'`") from None
    try:
        with h5py.File(file.local, "r") as root:
            yield root
    except OSError as error:
        raise file.error(f"it is not a complete HDF5 file ({error})") from None


def distance_of(node: Any) -> str | None:
    """The measure that a file or a group states, such as `angular`."""
    distance = node.attrs.get("distance", node.file.attrs.get("distance"))
    if distance is None:
        return None
    return distance.decode() if isinstance(distance, bytes) else str(distance)


def rankings(file: InputFile, group: str | None = None) -> Run:
    with opened(file) as root:
        groups = [n for n, g in root.items() if isinstance(g, Mapping) and "neighbors" in g]
        if group is None and "neighbors" in root:
            node = root
        elif group in groups or (group is None and len(groups) == 1):
            node = root[group or groups[0]]
        elif groups:
            raise file.error(f"choose one search setting with `group`: {', '.join(groups)}")
        else:
            where, names = f" in a group {group!r}" if group else "", ", ".join(root) or "nothing"
            raise file.error(f"it has no array `neighbors`{where}, only {names}")
        scores = node["distances"][()] if "distances" in node else None
        return to_run(file, node["neighbors"][()], scores, _KINDS.get(distance_of(node) or ""))
