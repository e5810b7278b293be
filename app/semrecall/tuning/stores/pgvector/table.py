"""A pgvector table, whose knob is `hnsw.ef_search` or `ivfflat.probes`.

Each setting has a short transaction of its own, so that none is open while judges are waited for.
"""

from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager

import numpy as np

from semrecall.client import background
from semrecall.core.data.run import Ranking
from semrecall.core.data.scores import ScoreKind
from semrecall.core.wording import listing
from semrecall.tuning.indexes.base import Params, Value
from semrecall.tuning.stores import base
from semrecall.tuning.stores.base import Answers, Queries, Rows, StoreAddress, Table
from semrecall.tuning.stores.knobs import Knob
from semrecall.tuning.stores.pgvector.catalog import Index
from semrecall.tuning.stores.pgvector.session import Session, open_session
from semrecall.tuning.truth.collection import Metric

_SCORE_KINDS: dict[Metric, ScoreKind] = {
    "ip": "negative_inner_product",
    "cosine": "cosine_distance",
    "l2": "l2",
}


class PgvectorTable(Table):
    name, language, cost = "pgvector", "SQL", "bytes_read"

    def __init__(self, address: StoreAddress, metric: Metric | None) -> None:
        self._address, self._given_metric = address, metric
        with self._session() as session:
            self._layout = layout = session.layout
            if index := layout.index:
                self._settings = background.run(session.settings(index))
        self.title, self.where, self.metric = layout.name, address.where, layout.metric
        self.score_kind = _SCORE_KINDS[self.metric]
        self.id_column, self.vector_column = layout.id.name, layout.vector.name
        self.text_column = layout.text.name if layout.text else None
        self.index = f"index {index.name} ({index.operator_class})" if index else None
        self._passed_over = set[Value]()
        """The knob's values at which Postgres would not choose the index."""

    @contextmanager
    def _session(self) -> Iterator[Session]:
        stack, opening = AsyncExitStack(), open_session(self._address, self._given_metric)
        try:
            yield background.run(stack.enter_async_context(opening))
        finally:
            background.run(stack.aclose())

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        with self._session() as self._snapshot:
            yield

    def count(self) -> int:
        ids, self._left_out = background.run(self._snapshot.ids())
        self._places = {doc_id: place for place, doc_id in enumerate(ids)}
        return len(ids)

    def scan(self) -> Iterator[Rows]:
        places, self._places = self._places, {}
        self._plan = background.run(self._snapshot.start_scan())
        while rows := background.run(self._snapshot.next_rows()):
            ids, vectors = rows
            held = [at for at, doc_id in enumerate(ids) if doc_id in places]
            yield Rows([ids[at] for at in held], vectors[held], [places[ids[at]] for at in held])

    def texts(self, ids: Sequence[str]) -> dict[str, str]:
        return background.run(self._snapshot.texts(ids))

    def scan_notes(self) -> list[str]:
        notes = [f"The truth was read by {self._plan}, with no vector index in the plan."]
        if self._left_out:
            which = "NULL or all zeros" if self.metric == "cosine" else "NULL"
            notes.append(
                f"Rows left out, as an index would leave them out, since their vector is {which}: "
                f"{self._left_out:,}."
            )
        return notes

    @property
    def _index(self) -> Index:
        assert self._layout.index is not None
        return self._layout.index

    def knobs(self, k: int, named: Sequence[Knob]) -> list[Knob]:
        own = Knob(self._index.knob, range(1, self._index.knob_limit + 1))
        return base.with_named([own], named, [own.name])

    def search(self, queries: Queries, k: int, setting: Params) -> Answers:
        value = setting[self._index.knob]
        with self._session() as session:
            answers, is_chosen = background.run(session.search(self._index, value, queries, k))
        if not is_chosen:
            self._passed_over.add(value)
        buffers = float(np.mean([answer.buffers for answer in answers]))
        return Answers(
            [Ranking(answer.ids, answer.distances) for answer in answers],
            [answer.milliseconds for answer in answers],
            buffers * self._settings.page_bytes,
            {"buffers_read": buffers},
        )

    def code(self, k: int, setting: Params) -> str:
        # They may come from our URL or role, which the application does not share.
        settings = {**self._settings.changed, **setting}
        return "\n".join(f"SET {name} = {value};" for name, value in settings.items())

    def notes(self, queries: Queries, k: int, shown: Sequence[Params]) -> list[str]:
        knob, settings = self._index.knob, self._settings
        scan = f"{self._index.method}.iterative_scan"
        notes = [
            f"Sessions start with {knob} = {settings.knob} and {scan} = {settings.iterative_scan}. "
            f"A buffer is {settings.page_bytes:,} bytes; latency is the server's, on a warm cache."
        ]
        hits = self.search(queries, k, {knob: settings.knob}).hits
        lengths = np.array([len(ranking.ids) for ranking in hits])
        if (lengths < k).any():
            notes.append(
                f"At that {knob}, the index returns fewer than {k} rows for "
                f"{(lengths < k).sum():,} of {len(lengths):,} queries: "
                f"{lengths.mean():.1f} on average."
            )
            if settings.iterative_scan == "off":
                notes.append(
                    f"From pgvector 0.8, {scan} can make such a search continue until it has "
                    "enough rows."
                )
        if values := self._passed_over & {settings.knob, *(setting[knob] for setting in shown)}:
            notes.append(
                f"At {knob} = {listing([*map(str, sorted(values))])} Postgres would not choose "
                f"{self._index.name} by itself; tuning forced it to."
            )
        return notes
