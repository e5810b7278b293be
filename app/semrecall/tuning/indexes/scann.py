"""ScaNN: a tree of one level, scored by 4-bit product codes or by whole vectors, and reordering."""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import scann
from scann.partitioning.partitioner_pb2 import SerializedPartitioner

from semrecall.core.arrays import Ints
from semrecall.core.data.ids import EMPTY
from semrecall.tuning.indexes import in_memory
from semrecall.tuning.indexes.base import Choose, Params, Searched, digest_of
from semrecall.tuning.indexes.in_memory import CODEBOOK_SIZE, FLOAT_BYTES, IndexData

_TYPE_BYTES = {"INT8": 1, "BFLOAT16": 2, "FLOAT32": 4}
_DIMENSIONS_A_BLOCK = (8, 6, 4, 3, 2)
_CODEBOOK_SAMPLE = 5000  # ample for 16 centres
_SEARCH_TIME = ("leaves_to_search", "pre_reorder_num_neighbors")

Call = tuple[str, dict[str, Any]]


@dataclass(frozen=True)
class _Built:
    searcher: Any
    leaf_sizes: Ints
    """Queries × leaves, in the order in which each query searches them."""


class Scann:
    name = "ScaNN"
    language = "Python"

    @staticmethod
    def vector_bytes(dimensions: int) -> int:
        """It takes the corpus as one array, and copies it while it builds."""
        return 3 * FLOAT_BYTES * dimensions

    def __init__(self, data: IndexData) -> None:
        self.truth, self.notes = data.truth, data.notes
        self.fingerprint: str | None = digest_of(data.digest, version("scann"))
        self._data = data
        self._distance = "squared_l2" if data.metric == "l2" else "dot_product"
        self._leaves = data.partition_counts()
        self._corpus = data.rows(slice(None))
        lengths = np.sqrt(np.einsum("ij,ij->i", self._corpus, self._corpus))
        self._on_sphere = data.metric != "l2" and bool(np.allclose(lengths, 1, atol=0.01))
        trainable = data.size >= in_memory.FEWEST_FOR_CODEBOOKS
        self._blocks = [n for n in _DIMENSIONS_A_BLOCK if trainable and 2 * n <= data.dimensions]

    def family(self, choose: Choose) -> Params:
        leaves = {"num_leaves": choose("leaves", self._leaves)}
        scorings: list[str | int] = [*self._blocks, "INT8", "BFLOAT16"]
        if isinstance(scoring := choose("scoring", scorings), str):
            return {**leaves, "quantize": scoring}
        hashed = {**leaves, "dimensions_per_block": scoring}
        factors = in_memory.rerank_factors(self._data)
        if not factors or not (store := choose("reorder", ["", "INT8", "BFLOAT16"])):
            return hashed
        depth = int(self._data.k * choose("depth", factors))
        return {**hashed, "reorder": store, "pre_reorder_num_neighbors": depth}

    def first_families(self) -> Iterable[Params]:
        for kind in ("INT8", "FLOAT32"):
            yield {"num_leaves": self._leaves[len(self._leaves) // 2], "quantize": kind}

    def knob(self, family: Params) -> tuple[str, Sequence[int]]:
        return "leaves_to_search", in_memory.steps_up_to(int(family["num_leaves"]))

    def search(self, params: Params) -> Searched:
        built, dimensions = self._built(params), self._data.dimensions
        rows, scores = built.searcher.search_batched(self._data.queries, **_knobs(params))
        # ScaNN pads a short list with row 0.
        hits = np.where(np.isnan(scores), EMPTY, rows.astype(np.int64))

        sizes = built.leaf_sizes[:, : int(params["leaves_to_search"])]
        scanned = sizes.sum(axis=1)
        leaves = built.leaf_sizes.shape[1]
        read = float(leaves * dimensions * _TYPE_BYTES["INT8"] if leaves > 1 else 0)
        if "quantize" in params:
            read += scanned.mean() * dimensions * _TYPE_BYTES[str(params["quantize"])]
        else:
            blocks = -(-dimensions // int(params["dimensions_per_block"]))
            read += in_memory.in_whole_blocks(sizes).sum(axis=1).mean() * blocks / 2
            read += CODEBOOK_SIZE * dimensions * FLOAT_BYTES
        reranked = np.minimum(scanned, int(params.get("pre_reorder_num_neighbors", 0))).mean()
        read += reranked * dimensions * _TYPE_BYTES.get(str(params.get("reorder")), 0)
        counts = {"vectors_scanned": scanned.mean(), "vectors_reranked": reranked}
        return Searched(self._data.rescored(hits), read, counts)

    def latency_ms(self, params: Params) -> float:
        searcher, knobs = self._built(params).searcher, _knobs(params)
        return self._data.latency_ms(lambda query: searcher.search(query[0], **knobs))

    def code(self, params: Params) -> str:
        def shown(name: str, value: object) -> str:
            return f"{name}=scann.{value}" if name == "quantize" else f"{name}={value}"

        lines = [
            "import scann",
            *in_memory.preamble(self._data),
            "searcher = (",
            f'    scann.scann_ops_pybind.builder(corpus, {self.truth.k}, "{self._distance}")',
            *(
                f"    .{method}({', '.join(shown(*pair) for pair in arguments.items())})"
                for method, arguments in self._calls(params)
            ),
            "    .build()",
            ")",
            "rows, scores = searcher.search_batched(queries)",
        ]
        return "\n".join(lines)

    def _calls(self, params: Params) -> Iterator[Call]:
        """Of ScaNN's builder."""
        if params["num_leaves"] != 1:
            leaves = {"num_leaves_to_search": params["leaves_to_search"], "min_partition_size": 10}
            # A random start would give other leaves in every build.
            fixed = {"spherical": self._on_sphere, "quantize_centroids": True, "random_init": False}
            yield "tree", {"num_leaves": params["num_leaves"], **leaves, **fixed}
        if "quantize" in params:
            yield "score_brute_force", {"quantize": scann.ReorderType[params["quantize"]]}
            return
        hashing: dict[str, Any] = {"dimensions_per_block": params["dimensions_per_block"]}
        if self._on_sphere:
            hashing["anisotropic_quantization_threshold"] = 0.2  # as ScaNN's manual advises
        yield "score_ah", hashing | {"training_sample_size": _CODEBOOK_SAMPLE}
        if "reorder" in params:
            depth = {"reordering_num_neighbors": params["pre_reorder_num_neighbors"]}
            yield "reorder", {**depth, "quantize": scann.ReorderType[params["reorder"]]}

    def _built(self, params: Params) -> _Built:
        key = frozenset((name, v) for name, v in params.items() if name not in _SEARCH_TIME)
        whole = _TYPE_BYTES.get(str(params.get("quantize", params.get("reorder"))), 0)
        size = (whole + 1) * self._data.dimensions
        return self._data.built(key, lambda: self._build(params), size)

    def _build(self, params: Params) -> _Built:
        builder = scann.scann_ops_pybind.builder(self._corpus, self._data.k, self._distance)
        for method, arguments in self._calls(params):
            getattr(builder, method)(**arguments)
        with _without_logs():
            searcher = builder.build()
        if params["num_leaves"] == 1:
            return _Built(searcher, np.full((len(self._data.queries), 1), self._data.size))
        return _Built(searcher, self._leaf_sizes(searcher))

    def _leaf_sizes(self, searcher: Any) -> Ints:
        """ScaNN counts nothing, and shows its leaves only in the files that it saves."""
        with tempfile.TemporaryDirectory() as folder:
            searcher.serialize(folder)
            leaf_of = np.load(Path(folder, "datapoint_to_token.npy"))
            tree = SerializedPartitioner.FromString(
                Path(folder, "serialized_partitioner.pb").read_bytes()
            )
        centres = np.array([c.dimension for c in tree.kmeans.kmeans_tree.root.centers], np.float32)
        closeness = self._data.queries @ centres.T
        if self._distance == "squared_l2":
            closeness -= (centres**2).sum(axis=1) / 2
        sizes: Ints = np.bincount(leaf_of, minlength=len(centres))[np.argsort(-closeness, axis=1)]
        return sizes


def _knobs(params: Params) -> dict[str, Any]:
    knobs = {name: params[name] for name in _SEARCH_TIME if name in params}
    if params["num_leaves"] == 1:
        del knobs["leaves_to_search"]  # without a tree, ScaNN crashes on it
    return knobs


@contextmanager
def _without_logs() -> Iterator[None]:
    """ScaNN's C++ writes several lines a build to standard error, and has no switch for that."""
    sys.stderr.flush()
    kept = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)
