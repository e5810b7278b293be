"""FAISS: inverted lists and HNSW, over flat, scalar or product codes, with or without re-ranking.

A setting is a factory string and the names of FAISS's own `ParameterSpace`.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import faiss
import numpy as np

from semrecall.core.arrays import Ints, count
from semrecall.core.data.ids import EMPTY
from semrecall.tuning.indexes import in_memory
from semrecall.tuning.indexes.base import Choose, Params, Searched, digest_of
from semrecall.tuning.indexes.in_memory import CODEBOOK_SIZE, FLOAT_BYTES, Float32s, IndexData

_SCALAR_BITS = {"SQ4": 4, "SQ6": 6, "SQ8": 8, "SQfp16": 16, "Flat": 32}
_DIMENSIONS_A_CODE = (12, 8, 6, 4, 2)
_LINKS = (4, 6, 8, 12, 16, 32)
_LINK_BYTES = 4
_GRAPH_BYTES = 2 * _LINKS[-1] * _LINK_BYTES
_UNTYPED: Any = faiss
"""For the names that its type stubs lack."""


class Faiss:
    language = "Python"

    @staticmethod
    def vector_bytes(dimensions: int) -> int:
        """The most that one index takes. Flat lists take up to half as much again as they grow."""
        return 3 * FLOAT_BYTES * dimensions // 2 + _GRAPH_BYTES

    def __init__(self, data: IndexData, seed: int, kinds: Sequence[str]) -> None:
        """`kinds` holds IVF, HNSW or both. A seed of 0 leaves FAISS its own."""
        self.name = f"FAISS {kinds[0]}" if len(kinds) == 1 else "FAISS"
        self.truth, self.notes = data.truth, data.notes
        self.fingerprint: str | None = digest_of(data.digest, faiss.__version__, seed)
        self._data, self._seed, self._kinds = data, seed, kinds
        self._metric = "METRIC_L2" if data.metric == "l2" else "METRIC_INNER_PRODUCT"
        self._lists = data.partition_counts()
        self._centroids: dict[tuple[int, int], Float32s] = {}
        enough = max(in_memory.ROWS_AT_ONCE, in_memory.FEWEST_IN_A_CLUSTER * self._lists[-1])
        self._training_size = min(enough, data.size)
        largest = max(max(block.max(), -block.min()) for block in data.blocks())
        halves = np.finfo(np.float16).max > largest
        self._nearly_exact = "SQfp16" if halves else "Flat"
        trainable = data.size >= in_memory.FEWEST_FOR_CODEBOOKS
        self._products = [n for n in _DIMENSIONS_A_CODE if trainable and 2 * n <= data.dimensions]

    def family(self, choose: Choose) -> Params:
        if choose("kind", self._kinds) == "IVF":
            codes: list[str | int] = [*self._products, "SQ4", "SQ6", "SQ8", self._nearly_exact]
            code = choose("code", codes)
            base = self._ivf(choose("lists", self._lists), code)
        else:
            code = choose("graph_code", ["SQ4", "SQ6", "SQ8", self._nearly_exact])
            base = f"HNSW{choose('links', _LINKS)},{code}"
        # Re-ranking helps only with finer codes than those that were scanned.
        bits = _SCALAR_BITS.get(str(code), 0)
        finer = [name for name in ("SQ8", self._nearly_exact) if _SCALAR_BITS[name] > bits]
        if not finer or not (factors := in_memory.rerank_factors(self._data)):
            return {"index": base}
        if not (store := choose("rerank", ["", "SQ8", self._nearly_exact])):
            return {"index": base}
        store = store if store in finer else finer[0]
        return {"index": f"{base},Refine({store})", "k_factor_rf": choose("depth", factors)}

    def first_families(self) -> Iterable[Params]:
        middle = self._lists[len(self._lists) // 2]
        starts = {"IVF": f"IVF{middle}", "HNSW": "HNSW16"}
        for kind in self._kinds:
            yield {"index": f"{starts[kind]},SQ8"}
        yield {"index": f"{starts[self._kinds[0]]},Flat"}

    def knob(self, family: Params) -> tuple[str, Sequence[int]]:
        if lists := re.search(r"IVF(\d+)", str(family["index"])):
            return "nprobe", in_memory.steps_up_to(int(lists[1]))
        k = self._data.k
        return "efSearch", in_memory.steps_up_to(min(16 * k + 256, self._data.size), 1 + k // 16)

    def search(self, params: Params) -> Searched:
        queries, k = self._data.queries, self._data.k
        base, store, index = self._parts(params)
        _UNTYPED.cvar.hnsw_stats.reset()
        _, rows = index.search(queries, k)
        depth = int(k * float(params.get("k_factor_rf", 0)))
        if "nprobe" in params:
            read, each = self._ivf_cost(base)
            scanned, candidates = float(each.mean()), np.minimum(each, depth)
        else:
            read, scanned = self._graph_cost(base)
            # A narrow search of the graph yields fewer candidates than were asked for.
            found = base.search(queries, depth)[1] if depth else np.full((1, 1), EMPTY)
            candidates = count(found != EMPTY)
        reranked = float(candidates.mean())
        read += reranked * (store.code_size if depth else 0)
        counts = {"vectors_scanned": scanned, "vectors_reranked": reranked}
        return Searched(self._data.rescored(rows), read, counts)

    def latency_ms(self, params: Params) -> float:
        *_, index = self._parts(params)
        threads = faiss.omp_get_max_threads()
        faiss.omp_set_num_threads(1)
        try:
            return self._data.latency_ms(lambda query: index.search(query, self._data.k))
        finally:
            faiss.omp_set_num_threads(threads)

    def code(self, params: Params) -> str:
        made = f'{self._data.dimensions}, "{params["index"]}", faiss.{self._metric}'
        lines = [
            "import faiss",
            *in_memory.preamble(self._data, self._data.size > in_memory.ROWS_AT_ONCE),
            f"index = faiss.index_factory({made})",
            *([self._seeding(params)] if self._seed else []),
            *self._filling(),
            f'faiss.ParameterSpace().set_index_parameters(index, "{_knobs(params)}")',
            f"scores, rows = index.search(queries, {self.truth.k})",
        ]
        return "\n".join(lines)

    def _filling(self) -> list[str]:
        step = in_memory.ROWS_AT_ONCE
        if self._data.size <= step:
            return ["index.train(corpus)", "index.add(corpus)"]
        return [
            f"sample = np.random.default_rng(0).permutation(len(corpus))[:{self._training_size}]",
            "index.train(corpus[np.sort(sample)])",
            f"for start in range(0, len(corpus), {step}):",
            f"    index.add(corpus[start : start + {step}])",
        ]

    def _seeding(self, params: Params) -> str:
        if "nprobe" in params:
            return f"faiss.extract_index_ivf(index).cp.seed = {self._seed}"
        graph = "faiss.downcast_index(index.base_index)" if "k_factor_rf" in params else "index"
        return f"{graph}.hnsw.rng = faiss.RandomGenerator({self._seed})"

    def _ivf(self, lists: int, code: str | int) -> str:
        """A number stands for 4-bit product codes of so many dimensions each."""
        if isinstance(code, str):
            return f"IVF{lists},{code}"
        codes = -(-self._data.dimensions // code)
        padding = f"Pad{codes * code}," if self._data.dimensions % code else ""
        return f"{padding}IVF{lists},PQ{codes}x4fsr"

    def _parts(self, params: Params) -> tuple[Any, Any, Any]:
        """The index that is scanned, any store that re-ranks, and both as one."""
        scanned, _, finer = str(params["index"]).removesuffix(")").partition(",Refine(")
        base, store = self._index(scanned, finer), self._index(finer, scanned) if finer else None
        index = faiss.IndexRefine(base, store) if finer else base
        _UNTYPED.ParameterSpace().set_index_parameters(index, _knobs(params))
        return base, store, index

    def _index(self, factory: str, beside: str) -> Any:
        bits = _SCALAR_BITS.get(factory.rpartition(",")[2], 2)
        overhead = _GRAPH_BYTES if "HNSW" in factory else 8
        size = self._data.dimensions * bits // 8 + overhead
        return self._data.built(factory, lambda: self._build(factory), size, beside)

    def _build(self, factory: str) -> Any:
        metric = getattr(faiss, self._metric)
        index: Any = faiss.index_factory(self._data.dimensions, factory, metric)
        if self._seed and "HNSW" in factory:
            index.hnsw.rng = _UNTYPED.RandomGenerator(self._seed)
        ivf = faiss.try_extract_index_ivf(index)
        if ivf is not None:
            ivf.cp.seed, ivf.cp.min_points_per_centroid = self._seed or ivf.cp.seed, 1
            # k-means takes most of a build, and training skips it for a full quantizer.
            if (ivf.nlist, ivf.d) in self._centroids:
                ivf.quantizer.add(self._centroids[ivf.nlist, ivf.d])
        sample = np.random.default_rng(0).permutation(self._data.size)[: self._training_size]
        index.train(self._data.rows(np.sort(sample)))
        if ivf is None:
            # Makes room once. An array that grows is held twice while it moves.
            store: Any = faiss.downcast_index(index.storage) if "HNSW" in factory else index
            store.codes.resize(self._data.size * store.code_size)
            store.codes.resize(0)
        for block in self._data.blocks():
            index.add(block)
        if ivf is not None:
            self._centroids[ivf.nlist, ivf.d] = ivf.quantizer.reconstruct_n()
        return index

    def _ivf_cost(self, index: Any) -> tuple[float, Ints]:
        """The mean of the bytes read, and how many vectors each query scanned."""
        ivf: Any = faiss.downcast_index(faiss.extract_index_ivf(index))
        padded = np.pad(self._data.queries, ((0, 0), (0, ivf.d - self._data.dimensions)))
        probed = ivf.quantizer.assign(padded, ivf.nprobe)
        sizes = np.array([ivf.invlists.list_size(n) for n in range(ivf.nlist)])
        scanned = sizes[probed].sum(axis=1)
        centroids = ivf.nlist * ivf.d * FLOAT_BYTES
        if not isinstance(ivf, faiss.IndexIVFPQFastScan):
            return centroids + float(scanned.mean()) * ivf.code_size, scanned
        codes = float(in_memory.in_whole_blocks(sizes)[probed].sum(axis=1).mean()) * ivf.M2 / 2
        # Distances between residuals need a table of their own for each list.
        tables = ivf.d + (ivf.nprobe * ivf.M if self._data.metric == "l2" else 0)
        return centroids + tables * CODEBOOK_SIZE * FLOAT_BYTES + codes, scanned

    def _graph_cost(self, index: Any) -> tuple[float, float]:
        """Bytes and vectors for a query of the last search. Each hop reads one node's links."""
        stats, queries = _UNTYPED.cvar.hnsw_stats, len(self._data.queries)
        codes = stats.ndis * index.storage.sa_code_size()
        links = stats.nhops * index.hnsw.nb_neighbors(0) * _LINK_BYTES
        return (codes + links) / queries, stats.ndis / queries


def _knobs(params: Params) -> str:
    return ",".join(f"{name}={value}" for name, value in params.items() if name != "index")
