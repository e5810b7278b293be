"""The exact top-k, in one pass over the corpus.

A float32 matrix product screens each block. What comes within its rounding error of a query's
k-th best so far is scored again in float64, and only that score decides. So the result depends
neither on the size of the blocks nor on the BLAS library.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from semrecall.client.display import Update
from semrecall.core.arrays import Floats, Ints
from semrecall.core.data.ids import EMPTY
from semrecall.core.errors import InvalidInputError
from semrecall.tuning.truth.collection import Collection, check_unit, lengths
from semrecall.tuning.truth.rescoring import pair_scores

Singles = NDArray[np.float32]

_BLOCK_ROWS = 1024
_QUERIES_AT_ONCE = 512
_VALUES_AT_ONCE = 1 << 23
_EPSILON = float(np.finfo(np.float32).eps)
_UNDERFLOW = 1e-35


def exact_top_k(
    collection: Collection, k: int, progress: Update | None = None
) -> tuple[Floats, Ints]:
    """Scores and corpus rows, each queries × k and best first. Ties go to the lower row."""
    size = len(collection.corpus)
    if not 1 <= k <= size:
        raise InvalidInputError(f"k is {k:,} but must be from 1 to the corpus's {size:,} documents")
    screen, blas = _Screen(collection), ThreadpoolController().select(user_api="blas")
    # We take over the BLAS's threads, so that the work between two products is shared out too.
    threads = max((library["num_threads"] for library in blas.info()), default=1)
    count = len(collection.queries)
    parts = min(ceil(count / _QUERIES_AT_ONCE / threads) * threads, count)
    groups = [_Best(collection, part, k) for part in np.array_split(np.arange(count), parts)]
    step = max(_BLOCK_ROWS, k)
    stretch = step * ceil(_VALUES_AT_ONCE / collection.corpus.shape[1] / step)
    with blas.limit(limits=1), ThreadPoolExecutor(threads) as pool:
        for start in range(0, size, stretch):
            end = min(start + stretch, size)
            blocks = list(pool.map(partial(screen.block, size=step), range(start, end, step)))
            list(pool.map(partial(screen.sift, blocks), groups))
            if progress:
                progress(end, size, "documents")
        scores, rows = zip(*pool.map(_Best.result, groups), strict=True)
    return np.concatenate(scores), np.concatenate(rows)


class _Block(NamedTuple):
    start: int
    vectors: Singles
    longest: float


class _Screen:
    """Casts each metric as an inner product, of which larger is closer."""

    def __init__(self, collection: Collection) -> None:
        self._collection = collection
        queries: NDArray[np.floating[Any]] = collection.queries
        if collection.metric == "l2":
            # Far from the origin, rounding would swamp the differences between neighbors.
            self._centre = queries.mean(axis=0)
            queries = queries - self._centre
        self._lengths = np.linalg.norm(queries.astype(np.float64), axis=1)
        if collection.metric == "l2":
            queries = np.column_stack([queries, np.ones(len(queries))])
        elif collection.metric == "cosine":
            queries = queries / self._lengths[:, None]
        self._queries: Singles = queries.astype(np.float32, copy=False)

    def block(self, start: int, size: int) -> _Block:
        collection = self._collection
        vectors = collection.corpus[start : start + size]
        if vectors.dtype.itemsize < 4:
            vectors = vectors.astype(np.float32)
        if collection.metric == "l2":
            vectors = vectors - self._centre

        def name(row: int) -> str:
            return f"document {collection.doc_ids[start + row]!r}"

        sizes = lengths(vectors, name)
        if collection.taken_for_unit:
            check_unit(sizes, name)
        if collection.metric == "l2":
            # |q − x|² = |q|² − 2 (q·x − |x|²/2)
            vectors = np.column_stack([vectors, (sizes**2 / -2).astype(np.float32)])
        elif collection.metric == "cosine":
            vectors = vectors / np.where(sizes == 0, 1, sizes)[:, None]
        return _Block(start, np.ascontiguousarray(vectors, dtype=np.float32), sizes.max())

    def sift(self, blocks: list[_Block], best: "_Best") -> None:
        queries, sizes = self._queries[best.queries], self._lengths[best.queries]
        for block in blocks:
            floors, magnitudes = best.last(), sizes * block.longest
            if self._collection.metric == "l2":
                floors, magnitudes = (sizes**2 - floors**2) / 2, (sizes + block.longest) ** 2
            elif self._collection.metric == "cosine":
                magnitudes = np.ones(len(sizes))
            errors = (queries.shape[1] + 4) * _EPSILON * magnitudes + _UNDERFLOW
            asking, columns = _contenders(queries @ block.vectors.T, floors, errors, best.k)
            best.offer(asking, block.start + columns)


def _contenders(products: Singles, floors: Floats, errors: Floats, k: int) -> tuple[Ints, Ints]:
    """The queries and columns whose exact score may reach the query's top k."""
    bars = floors - errors
    passing = np.flatnonzero(products >= _below(bars))
    if len(passing) > 2 * k * len(products):
        # In the first block, or in a sorted corpus, the block's own k-th best is a higher bar.
        own = np.partition(products, -k, axis=1)[:, -k]
        passing = np.flatnonzero(products >= _below(np.maximum(bars, own - 2 * errors)))
    rows, columns = np.divmod(passing, products.shape[1])
    return rows, columns


def _below(bars: Floats) -> Singles:
    return np.nextafter(bars.astype(np.float32), np.float32(-np.inf))[:, None]


class _Best:
    """The best k so far of some queries. Rows must be offered in rising order."""

    def __init__(self, collection: Collection, queries: Ints, k: int) -> None:
        self.queries, self.k, self._collection = queries, k, collection
        self._sign = 1 if collection.metric == "l2" else -1
        self._keys = np.full((len(queries), k), np.inf)
        self._rows = np.full((len(queries), k), EMPTY, dtype=np.int64)
        self._waiting: list[tuple[Ints, Ints]] = []
        self._count = 0

    def last(self) -> Floats:
        """Each query's k-th best score, as of the last merge."""
        scores: Floats = self._sign * self._keys[:, -1]
        return scores

    def offer(self, queries: Ints, rows: Ints) -> None:
        self._waiting.append((queries, rows))
        self._count += len(rows)
        if self._count >= self._rows.size // 2:
            self._merge()

    def result(self) -> tuple[Floats, Ints]:
        if self._waiting:
            self._merge()
        return self._sign * self._keys, self._rows

    def _merge(self) -> None:
        queries, rows = map(np.concatenate, zip(*self._waiting, strict=True))
        self._waiting, self._count = [], 0
        keys = self._sign * pair_scores(self._collection, self.queries[queries], rows)
        better = np.flatnonzero(keys < self._keys[queries, -1])
        better = better[np.argsort(queries[better], kind="stable")]
        queries, k = queries[better], self.k
        places = k + np.arange(len(queries)) - np.searchsorted(queries, queries)
        room = ((0, 0), (0, places.max(initial=k - 1) + 1 - k))
        all_keys, all_rows = (
            np.pad(self._keys, room, constant_values=np.inf),
            np.pad(self._rows, room),
        )
        all_keys[queries, places], all_rows[queries, places] = keys[better], rows[better]
        order = np.argsort(all_keys, axis=1, kind="stable")[:, :k]
        self._keys = np.take_along_axis(all_keys, order, axis=1)
        self._rows = np.take_along_axis(all_rows, order, axis=1)
