"""A dataset's labels: reading, importing, exporting, and the classic measures on them."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import IO, TYPE_CHECKING, Any, Literal

from semrecall import formats
from semrecall.client import tables
from semrecall.client.datasets import Datasets
from semrecall.client.parts import Item, body_of
from semrecall.client.replies import DatasetSummary, ImportReport, Listing, total
from semrecall.client.wire import dataset_path, parse
from semrecall.core.classic_names import DEFAULT_MEASURES
from semrecall.core.classic_report import Measures
from semrecall.core.errors import InvalidInputError, NotFoundError
from semrecall.core.scores import ScoreKind
from semrecall.formats.io.files import StrPath
from semrecall.offline.labels import to_qrels
from semrecall.offline.rows import Side, check_rows
from semrecall.offline.tabular import is_path, read_labels
from semrecall.offline.values import QueryIds
from semrecall.schemas.labels import LabelledCandidate, SemanticNeighbors

if TYPE_CHECKING:
    from semrecall.formats import LabelsFile, LabelSource, Written


class Labels(Datasets):
    async def labels(
        self,
        dataset: str,
        *,
        query: str | int | None = None,
        judge: str | None = None,
        disputed: bool | None = None,
        failed: bool | None = None,
        details: bool = False,
        revision: int | None = None,
    ) -> Listing[LabelledCandidate]:
        """Each candidate with its verdict and every rater's answer."""
        wanted = {"query": query, "judge": judge, "disputed": disputed, "failed": failed}
        path = dataset_path(dataset, "labels")
        found = await self._wire.items(path, details=details, revision=revision, **wanted)
        return Listing(parse(list[LabelledCandidate], found), tables.labels)

    async def semantic_neighbors(
        self, dataset: str, *, k: int | None = None, revision: int | None = None
    ) -> Listing[SemanticNeighbors]:
        path = dataset_path(dataset, "semantic-neighbors")
        found = await self._wire.items(path, k=k, revision=revision)
        return Listing(parse(list[SemanticNeighbors], found), tables.neighbors)

    async def import_labels(
        self,
        dataset: str,
        labels: object,
        *,
        source: str | None = None,
        kind: Literal["human", "model"] | None = None,
        relevant_from: int | None = None,
        scale: Sequence[int] | None = None,
        random_sample: bool | None = None,
    ) -> Listing[ImportReport]:
        """Add labels from a file, a data frame or `{query: {doc: grade}}`, under the name `source`.

        Of a file with several raters, `source` picks one; by default each comes in by its name.
        """
        summary = await self.dataset(dataset)
        file = await asyncio.to_thread(_to_file, labels, source, scale)
        if file.queries_by_text or file.documents_by_text:
            file = file.with_ids(*await self._texts(dataset, file.documents_by_text))
        if file.skipped:
            place, reason = file.skipped[0]
            self._warn(f"{file.name}: skipped {len(file.skipped):,}, first {place}: {reason}")
        stated = {"kind": kind, "relevant_from": relevant_from, "scale": scale}
        # All are checked before any is stored.
        plans = [
            (found, _import_settings(name, found, summary, **stated))
            for name, found in _to_import(file, source).items()
        ]
        reports = [
            await self._import(dataset, found, settings | {"random_sample": random_sample})
            for found, settings in plans
        ]
        return Listing(reports, tables.imports)

    async def export_labels(
        self,
        dataset: str,
        target: StrPath | IO[bytes],
        format: str | None = None,
        *,
        source: str | None = None,
        all_sources: bool = False,
        index: str | None = None,
        revision: int | None = None,
    ) -> Written:
        """Write the panel's grades, or one judge's or source's, in a format of docs/formats.md."""
        from semrecall.formats.label_writing import WRITERS

        summary = await self.dataset(dataset)
        revision = revision or summary.revision
        sources = _sources(summary, await self._grades(summary, revision))
        texts = None
        if format in WRITERS and WRITERS[format].needs_queries:
            texts, _ = await self._texts(dataset, False, revision)
        chosen = sources if all_sources else _pick(sources, source)
        return await asyncio.to_thread(
            formats.write_labels, target, format, chosen, queries=texts, name=dataset, index=index
        )

    async def evaluate(
        self,
        dataset: str,
        run: object,
        measures: str | Iterable[object] = DEFAULT_MEASURES,
        *,
        source: str | None = None,
        score_kind: ScoreKind | None = None,
        per_query: bool = False,
        query_ids: QueryIds = None,
    ) -> Measures:
        """`semrecall.evaluate` with the panel's grades, or one source's, as the qrels."""
        from semrecall.offline.classic import evaluate
        from semrecall.offline.texts import to_table

        summary = await self.dataset(dataset)
        grades = await self._grades(summary, summary.revision)
        qrels = _pick(_sources(summary, grades), source)
        if not len(qrels):
            raise InvalidInputError(f"dataset {dataset!r} has no grades from {qrels.name!r} yet")
        kind = score_kind or summary.score_kind

        def measure() -> Measures:
            table = to_table(run, kind, query_ids, "run")
            rows = Side("run", table.query_ids, table.numbered and query_ids is None)
            check_rows(rows, Side("the dataset", [q["query_id"] for q in grades]), whole=True)
            named = replace(table, numbered=False)
            return evaluate(qrels, named, measures, score_kind=kind, per_query=per_query)

        result = await asyncio.to_thread(measure)
        if qrels.undecided:
            result.notes.append(
                f"{qrels.undecided:,} candidates have no grade yet, and count as not relevant."
            )
        return result

    async def _import(
        self, dataset: str, source: LabelSource, settings: dict[str, Any]
    ) -> ImportReport:
        async def send(part: Sequence[Item], _: object) -> ImportReport:
            body = body_of(settings, "labels", part)
            reply = await self._wire.send("POST", dataset_path(dataset, "labels"), body)
            return parse(ImportReport, reply)

        lines = source.frame.drop("kind").write_ndjson().encode().splitlines()
        return total(await self._splitter.send(map(Item, lines), send))

    async def _grades(self, summary: DatasetSummary, revision: int) -> list[Any]:
        items: list[Any] = []
        path = dataset_path(summary.name, "grades")
        with self._display.progress("Reading queries") as update:
            async for page in self._wire.pages(path, revision=revision):
                items += page["items"]
                update(len(items), summary.queries, "")
        return items

    async def _texts(
        self, dataset: str, documents_too: bool, revision: int | None = None
    ) -> tuple[dict[str, str], dict[str, str] | None]:
        queries: dict[str, str] = {}
        documents: dict[str, str] = {}
        async for page in self._wire.pages(dataset_path(dataset, "queries"), revision=revision):
            queries |= {query["id"]: query["text"] for query in page["items"] if query["text"]}
            for query in page["items"] if documents_too else ():
                documents |= {c["id"]: c["text"] for c in query["candidates"] if c["text"]}
        return queries, documents if documents_too else None


def _sources(summary: DatasetSummary, grades: list[Any]) -> list[LabelSource]:
    judged = [formats.PANEL, *summary.judges]
    sources, rubric = summary.sources.items(), summary.rubric
    return formats.sources_from_grades(
        grades,
        {name: found.kind for name, found in sources},
        scales=dict.fromkeys(judged, rubric.scale) | {n: tuple(s.scale) for n, s in sources},
        relevant_from=dict.fromkeys(judged, rubric.relevant_from)
        | {name: found.relevant_from for name, found in sources},
    )


def _pick(sources: Sequence[LabelSource], name: str | None) -> LabelSource:
    if name is None:
        return sources[0]
    by_name = {source.name: source for source in sources}
    if name not in by_name:
        raise NotFoundError(f"the dataset has no rater {name!r}; it has {', '.join(by_name)}")
    return by_name[name]


def _to_file(labels: Any, name: str | None, scale: Sequence[int] | None) -> LabelsFile:
    if is_path(labels):
        return formats.read_labels(labels, scale=scale)
    if isinstance(labels, formats.LabelsFile):
        return labels
    if name is None and not isinstance(labels, formats.LabelSource):
        raise InvalidInputError("labels from memory need a `source` to name them")
    if (source := read_labels(labels, "labels")) is None:
        qrels = to_qrels(labels, name="labels").items()
        rows = (formats.Label(q, d, grade) for q, graded in qrels for d, grade in graded.items())
        source = formats.LabelSource.of(name or "", rows)
    return formats.LabelsFile("labels", [source])


def _to_import(file: LabelsFile, name: str | None) -> dict[str, LabelSource]:
    if len(file.sources) == 1:
        return {name or file.sources[0].name: file.sources[0]}
    if name is not None:
        return {name: file.source(name)}
    # The panel's grades follow from the others', and would vote a second time.
    return {found.name: found for found in file.sources if found.name != formats.PANEL and found}


def _import_settings(
    name: str, source: LabelSource, dataset: DatasetSummary, **stated: Any
) -> dict[str, Any]:
    if not len(source):
        raise InvalidInputError(f"source {name!r} has no labels")
    if name in dataset.judges:
        raise InvalidInputError(f"{name!r} is one of the dataset's judges; choose another name")
    kind, scale = stated["kind"] or source.kind, stated["scale"]
    relevant_from = stated["relevant_from"]
    if name not in dataset.sources:
        if kind is None:
            raise InvalidInputError(
                f"say whether the labels of {name!r} are `human`, which overrides the panel, or "
                f"`model`, which joins it (--kind)"
            )
        if relevant_from is None:
            relevant_from = formats.threshold(source)
        on_rubric = max(*source.scale, relevant_from) > 1 and set(source.scale) <= set(
            dataset.rubric.scale
        )
        scale = scale or (source.scale if source.scale_stated or not on_rubric else None)
    return {"source": name, "kind": kind, "scale": scale, "relevant_from": relevant_from}
