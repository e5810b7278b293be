"""A dataset's labels: reading, importing, exporting, and the classic measures on them."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Sequence
from typing import IO, TYPE_CHECKING, Any, Literal

from semrecall import formats
from semrecall.client.datasets import Datasets
from semrecall.client.parts import Item, body_of
from semrecall.client.replies import total
from semrecall.client.wire import dataset_path, parse
from semrecall.core.compare.measure_names import DEFAULT_MEASURES
from semrecall.core.compare.results import Measures
from semrecall.core.data.qrels import Qrels
from semrecall.core.data.run import check_rows_cover
from semrecall.core.data.scores import ScoreKind
from semrecall.core.errors import InvalidInputError, NotFoundError
from semrecall.formats.io.files import StrPath
from semrecall.functions import evaluate
from semrecall.inputs.labels import QrelsLike, to_qrels
from semrecall.inputs.runs import RunLike, to_run
from semrecall.inputs.values import QueryIds, is_path
from semrecall.schemas.datasets import DatasetSummary
from semrecall.schemas.labels import ImportReport, LabelledCandidate, SemanticNeighbors
from semrecall.schemas.values import Listing

if TYPE_CHECKING:
    from semrecall.formats import LabelsFile, Written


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
        return Listing(parse(list[LabelledCandidate], found))

    async def semantic_neighbors(
        self, dataset: str, *, k: int | None = None, revision: int | None = None
    ) -> Listing[SemanticNeighbors]:
        path = dataset_path(dataset, "semantic-neighbors")
        found = await self._wire.items(path, k=k, revision=revision)
        return Listing(parse(list[SemanticNeighbors], found))

    async def import_labels(
        self,
        dataset: str,
        labels: QrelsLike | LabelsFile,
        *,
        source: str | None = None,
        kind: Literal["human", "model"] | None = None,
        relevant_from: float | None = None,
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
            _plan(name, found, summary, stated) for name, found in _to_import(file, source).items()
        ]
        reports = [
            await self._import(dataset, found, settings | {"random_sample": random_sample})
            for found, settings in plans
        ]
        return Listing(reports)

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
        run: RunLike,
        measures: str | Iterable[object] = DEFAULT_MEASURES,
        *,
        source: str | None = None,
        relevant_from: float | None = None,
        score_kind: ScoreKind | None = None,
        drop_self_hits: bool = False,
        per_query: bool = False,
        query_ids: QueryIds = None,
    ) -> Measures:
        """`semrecall.evaluate` with the panel's grades, or one source's, as the qrels."""
        summary, run = await self.dataset(dataset), await self._fetched(dataset, run)
        grades = await self._grades(summary, summary.revision)
        qrels = _pick(_sources(summary, grades), source)
        if not len(qrels):
            raise InvalidInputError(f"dataset {dataset!r} has no grades from {qrels.name!r} yet")

        def measure() -> Measures:
            found = to_run(run, "run", score_kind, query_ids, fallback_kind=summary.score_kind)
            check_rows_cover(found, "the dataset", [q["query_id"] for q in grades], exactly=True)
            return evaluate(
                qrels,
                found,
                measures,
                relevant_from=relevant_from,
                drop_self_hits=drop_self_hits,
                per_query=per_query,
            )

        return await asyncio.to_thread(measure)

    async def _import(self, dataset: str, source: Qrels, settings: dict[str, Any]) -> ImportReport:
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


def _sources(summary: DatasetSummary, grades: list[Any]) -> list[Qrels]:
    judged = [formats.PANEL, *summary.judges]
    sources, rubric = summary.sources.items(), summary.rubric
    return formats.sources_from_grades(
        grades,
        {name: found.kind for name, found in sources},
        scales=dict.fromkeys(judged, rubric.scale) | {n: tuple(s.scale) for n, s in sources},
        relevant_from=dict.fromkeys(judged, rubric.relevant_from)
        | {name: found.relevant_from for name, found in sources},
    )


def _pick(sources: Sequence[Qrels], name: str | None) -> Qrels:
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
    if name is None and not isinstance(labels, Qrels):
        raise InvalidInputError("labels from memory need a `source` to name them")
    return formats.LabelsFile("labels", [to_qrels(labels, "labels", scale)])


def _to_import(file: LabelsFile, name: str | None) -> dict[str, Qrels]:
    if len(file.sources) == 1:
        return {name or file.sources[0].name: file.sources[0]}
    if name is not None:
        return {name: file.source(name)}
    # The panel's grades follow from the others', and would vote a second time.
    return {found.name: found for found in file.sources if found.name != formats.PANEL and found}


def _plan(
    name: str, source: Qrels, dataset: DatasetSummary, stated: dict[str, Any]
) -> tuple[Qrels, dict[str, Any]]:
    """The labels to send, and the settings of their import."""
    if source.has_fractions:
        source, stated = source.as_verdicts(stated["relevant_from"]), stated | {"relevant_from": 1}
    if not len(source):
        raise InvalidInputError(f"source {name!r} has no labels")
    if name in dataset.judges:
        raise InvalidInputError(f"{name!r} is one of the dataset's judges; choose another name")
    kind, scale = stated["kind"] or source.kind, stated["scale"]
    relevant_from = stated["relevant_from"]
    if name not in dataset.sources:
        if kind is None:
            raise InvalidInputError(
                f"give the `kind` of the labels of {name!r}: human, which overrides the panel, "
                f"or model, which joins it"
            )
        if relevant_from is None:
            relevant_from = source.threshold()
        on_rubric = max(*source.scale, relevant_from) > 1 and set(source.scale) <= set(
            dataset.rubric.scale
        )
        scale = scale or (source.scale if source.scale_stated or not on_rubric else None)
    return source, {"source": name, "kind": kind, "scale": scale, "relevant_from": relevant_from}
