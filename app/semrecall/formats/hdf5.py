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
        raise file.error(f"it is not a whole HDF5 file ({error})") from None


def distance_of(node: Any) -> str | None:
    """The measure that a file or a group states, such as `angular`."""
    distance = node.attrs.get("distance", node.file.attrs.get("distance"))
    if distance is None:
        return None
    return distance.decode() if isinstance(distance, bytes) else str(distance)


def rankings(file: InputFile, group: str | None = None) -> Run:
    with opened(file) as root:
        groups = [n for n, g in root.items() if isinstance(g, Mapping) and "neighbors" in g]
        node = _node(file, root, groups, group)
        ids = node["neighbors"][()]
        scores = node["distances"][()] if "distances" in node else None
        distance = distance_of(node)
    return to_run(file, ids, scores, _KINDS.get(distance or ""))


def _node(file: InputFile, root: Any, groups: list[str], group: str | None) -> Any:
    if group is None and "neighbors" in root:
        return root
    if group in groups or (group is None and len(groups) == 1):
        return root[group or groups[0]]
    if groups:
        raise file.error(f"choose one search setting with `group`: {', '.join(groups)}")
    where = f" in a group {group!r}" if group else ""
    raise file.error(f"it has no array `neighbors`{where}, only {', '.join(root) or 'nothing'}")
