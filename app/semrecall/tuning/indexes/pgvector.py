"""A sweep of `hnsw.ef_search` or `ivfflat.probes` on a live table. The index is never rebuilt.

Each setting has a short transaction of its own, so that none is open while judges are waited for.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from semrecall.client import background
from semrecall.core.arrays import Floats, Ints
from semrecall.core.data.ids import EMPTY
from semrecall.core.wording import listing
from semrecall.tuning.indexes.base import Choose, Params, RankedArrays, Searched, Truth
from semrecall.tuning.pgvector.table import Answer
from semrecall.tuning.truth.ids import rows_of
from semrecall.tuning.truth.live_table import LiveTable, snapshot
from semrecall.tuning.truth.rescoring import exact_scores


@dataclass(frozen=True)
class _Step:
    searched: Searched
    latency_ms: float
    lengths: Ints
    is_chosen: bool


class PgvectorBackend:
    name = "pgvector"
    language = "SQL"
    fingerprint: str | None = None

    def __init__(self, table: LiveTable) -> None:
        assert table.layout.index is not None
        self._table, self._index, self._k = table, table.layout.index, table.rows.shape[1]
        self._new_ids: dict[str, int] = {}
        """Rows that came after the exact scan, numbered on from the others."""
        self._steps: dict[int, _Step] = {}
        self._reported = set[int]()
        with snapshot(table.address, table.layout.metric) as opened:
            self._settings = background.run(opened.settings(self._index))
        self.truth = Truth.of(table.layout.name, table, self._doc_id)

    def family(self, choose: Choose) -> Params:
        return {}

    def first_families(self) -> Iterable[Params]:
        return [{}]

    def knob(self, family: Params) -> tuple[str, Sequence[int]]:
        return self._index.knob, range(1, self._index.knob_limit + 1)

    def search(self, params: Params) -> Searched:
        return self._step(self._value(params)).searched

    def latency_ms(self, params: Params) -> float:
        self._reported.add(self._value(params))
        return self._step(self._value(params)).latency_ms

    def code(self, params: Params) -> str:
        # They may come from our URL or role, which the application does not share.
        settings = {**self._settings.changed, self._index.knob: self._value(params)}
        return "\n".join(f"SET {name} = {value};" for name, value in settings.items())

    @property
    def notes(self) -> Sequence[str]:
        knob, settings, k = self._index.knob, self._settings, self._k
        scan = f"{self._index.method}.iterative_scan"
        notes = [
            *self._table.notes,
            f"Sessions start with {knob} = {settings.knob} and {scan} = {settings.iterative_scan}. "
            f"A buffer is {settings.page_bytes:,} bytes; latency is the server's, on a warm cache.",
        ]
        lengths = self._step(settings.knob).lengths
        if (lengths < k).any():
            notes.append(
                f"At that {knob}, the index returns fewer than {k} rows for "
                f"{(lengths < k).sum():,} of {len(lengths):,} queries: "
                f"{lengths.mean():.1f} on average."
            )
            if settings.iterative_scan == "off":
                notes.append(f"From pgvector 0.8, {scan} makes a short search go on.")
        shown = {value: self._step(value) for value in sorted({settings.knob, *self._reported})}
        if passed_over := [str(value) for value, step in shown.items() if not step.is_chosen]:
            notes.append(
                f"At {knob} = {listing(passed_over)} Postgres would not choose {self._index.name} "
                f"by itself; the sweep made it."
            )
        if self._new_ids:
            notes.append(
                f"The table changed after the exact scan: {len(self._new_ids):,} hits are new "
                f"rows, which count against recall."
            )
        return notes

    def _value(self, params: Params) -> int:
        return int(params[self._index.knob])

    def _step(self, value: int) -> _Step:
        if value not in self._steps:
            table = self._table
            with snapshot(table.address, table.layout.metric) as opened:
                searching = opened.search(self._index, value, table.collection.queries, self._k)
                answers, is_chosen = background.run(searching)
            buffers = float(np.mean([answer.buffers for answer in answers]))
            read = buffers * self._settings.page_bytes
            self._steps[value] = _Step(
                Searched(self._hits(answers), read, {"buffers_read": buffers}),
                float(np.median([answer.milliseconds for answer in answers])),
                np.array([len(answer.ids) for answer in answers]),
                is_chosen,
            )
        return self._steps[value]

    def _hits(self, answers: Sequence[Answer]) -> RankedArrays:
        collection, size = self._table.collection, len(self._table.collection.corpus)
        known = rows_of((doc_id for a in answers for doc_id in a.ids), collection.doc_ids)
        rows = np.full((len(answers), self._k), EMPTY, dtype=np.int64)
        distances = np.full(rows.shape, np.nan)
        for query, answer in enumerate(answers):
            distances[query, : len(answer.ids)] = answer.distances
            rows[query, : len(answer.ids)] = [
                known[doc_id] if doc_id in known else size + self._number(doc_id)
                for doc_id in answer.ids
            ]
        is_new = rows >= size
        scores = exact_scores(collection, np.where(is_new, EMPTY, rows))
        return RankedArrays(rows, np.where(is_new, self._scores(distances), scores))

    def _number(self, new_id: str) -> int:
        return self._new_ids.setdefault(new_id, len(self._new_ids))

    def _scores(self, distances: Floats) -> Floats:
        metric = self._table.collection.metric
        return distances if metric == "l2" else -distances if metric == "ip" else 1 - distances

    def _doc_id(self, number: int) -> str:
        ids = self._table.collection.doc_ids
        return ids[number] if number < len(ids) else list(self._new_ids)[number - len(ids)]
