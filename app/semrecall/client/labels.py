"""A dataset's labels: reading them for an export, and checking and sending an import."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Sequence
from functools import partial
from typing import IO, TYPE_CHECKING, Any

from semrecall import formats
from semrecall.client.connection import Connection
from semrecall.client.parts import Item, body_of
from semrecall.client.wire import Wire, dataset_path, encode
from semrecall.core.advice import read_by
from semrecall.core.data.ids import as_texts
from semrecall.core.data.qrels import Qrels
from semrecall.core.errors import ConflictError, InvalidInputError, NotFoundError
from semrecall.inputs.labels import to_qrels
from semrecall.inputs.values import is_path
from semrecall.schemas.datasets import DatasetSummary
from semrecall.schemas.labels import ImportReport
from semrecall.schemas.totals import total
from semrecall.schemas.values import Listing

if TYPE_CHECKING:
    from semrecall.formats import LabelsFile, Written
    from semrecall.formats.io.files import StrPath

NOT_IN_PANEL = (
    "their documents are not candidates. To use all the labels of one source, name it with `source`"
)


async def export_labels(
    connection: Connection,
    summary: DatasetSummary,
    revision: int,
    target: StrPath | IO[bytes],
    format: str | None,
    source: str | None,
    all_sources: bool,
    index: str | None,
) -> Written:
    from semrecall.formats.label_writing import WRITERS

    dataset = summary.name
    grades = await read_grades(connection, summary, revision)
    unmatched = await read_unmatched(connection.wire, summary, revision)
    notes = []
    if not all_sources:
        notes = left_out(unmatched, NOT_IN_PANEL) if source in (None, formats.PANEL) else []
        unmatched = [item for item in unmatched if item["source"] == source]
    texts = None
    if format in WRITERS and WRITERS[format].needs_queries:
        texts, _ = await read_texts(connection, dataset, False, revision)
        textless = [item for item in unmatched if item["query_id"] not in texts]
        notes += left_out(textless, "the dataset lacks their query's text")
        unmatched = [item for item in unmatched if item["query_id"] in texts]
    sources = raters_of(summary, grades, unmatched)
    chosen = sources if all_sources else pick_rater(sources, source)
    for note in notes:
        connection.warn(note)
    return await asyncio.to_thread(
        formats.write_labels, target, format, chosen, queries=texts, name=dataset, index=index
    )


async def import_labels(
    connection: Connection,
    dataset: DatasetSummary,
    labels: Any,
    source: str | None,
    stated: dict[str, Any],
    random_sample: bool | None,
) -> Listing[ImportReport]:
    async def send(settings: dict[str, Any], part: Sequence[Item], _: object) -> ImportReport:
        body = body_of(settings | {"random_sample": random_sample}, "labels", part)
        path = dataset_path(dataset.name, "labels")
        return await connection.wire.ask(ImportReport, "POST", path, body)

    if is_path(labels) or hasattr(type(labels), "with_ids"):
        named = await _from_file(connection, dataset.name, labels, source, stated["scale"])
    elif source is None and not isinstance(labels, Qrels):
        raise InvalidInputError("labels from memory need a `source` to name them")
    else:
        qrels = await asyncio.to_thread(to_qrels, labels, "labels", stated["scale"])
        named = {source or qrels.name: qrels}
    # All are checked before any is stored.
    plans = [_plan(name, qrels, dataset, stated) for name, qrels in named.items()]
    reports = Listing[ImportReport]()
    for qrels, settings in plans:
        parts = await connection.splitter.send(_items(qrels), partial(send, settings))
        reports.append(total(parts))
        before, now = dataset.sources.get(settings["source"]), settings["relevant_from"]
        if before and now not in (None, before.relevant_from):
            connection.warn(
                f"All labels of {settings['source']!r}, the earlier ones too, now count as "
                f"relevant from {now:g}, not from {before.relevant_from}."
            )
    return reports


def _items(qrels: Qrels) -> Iterator[Item]:
    pairs = qrels.pairs
    rows = zip(pairs.queries.tolist(), as_texts(pairs.doc_ids), qrels.grades.tolist(), strict=True)
    for query, doc_id, grade in rows:
        yield Item(encode({"query_id": pairs.query_ids[query], "doc_id": doc_id, "grade": grade}))


async def read_grades(connection: Connection, summary: DatasetSummary, revision: int) -> list[Any]:
    items: list[Any] = []
    path = dataset_path(summary.name, "grades")
    with connection.display.progress("Reading queries") as update:
        async for page in connection.wire.pages(path, revision=revision):
            items += page["items"]
            update(len(items), summary.queries, "")
    return items


async def read_texts(
    connection: Connection, dataset: str, documents_too: bool, revision: int | None = None
) -> tuple[dict[str, str], dict[str, str] | None]:
    queries: dict[str, str] = {}
    documents: dict[str, str] = {}
    async for page in connection.wire.pages(dataset_path(dataset, "queries"), revision=revision):
        queries |= {query["id"]: query["text"] for query in page["items"] if query["text"]}
        for query in page["items"] if documents_too else ():
            documents |= {c["id"]: c["text"] for c in query["candidates"] if c["text"]}
    return queries, documents if documents_too else None


async def read_unmatched(wire: Wire, summary: DatasetSummary, revision: int) -> list[Any]:
    path = dataset_path(summary.name, "unmatched")
    return (await wire.send("GET", path, revision=revision))["items"] if summary.sources else []


def left_out(unmatched: Sequence[Any], cause: str) -> list[str]:
    count = sum(len(item["grades"]) for item in unmatched)
    return [f"{count:,} imported labels are left out, because {cause}."] if count else []


def raters_of(summary: DatasetSummary, grades: list[Any], unmatched: list[Any]) -> list[Qrels]:
    judged = [formats.PANEL, *summary.judges]
    sources, rubric = summary.sources.items(), summary.rubric
    return formats.sources_from_grades(
        grades,
        {name: found.kind for name, found in sources},
        scales=dict.fromkeys(judged, rubric.scale) | {n: tuple(s.scale) for n, s in sources},
        relevant_from={formats.PANEL: rubric.relevant_from}
        | {name: found.relevant_from for name, found in summary.judges.items()}
        | {name: found.relevant_from for name, found in sources},
        unmatched=unmatched,
    )


def pick_rater(sources: Sequence[Qrels], name: str | None) -> Qrels:
    if name is None:
        return sources[0]
    by_name = {source.name: source for source in sources}
    if name not in by_name:
        raise NotFoundError(
            f"the dataset has no judge or source named {name!r}; it has {', '.join(by_name)}"
        )
    return by_name[name]


async def _from_file(
    connection: Connection, dataset: str, labels: Any, name: str | None, scale: Sequence[int] | None
) -> dict[str, Qrels]:
    """From a path, or from the `LabelsFile` that was read from one."""
    file: LabelsFile = labels
    if is_path(labels):
        with read_by("read_labels"):
            file = await asyncio.to_thread(formats.read_labels, labels, scale=scale)
    if file.queries_by_text or file.documents_by_text:
        file = file.with_ids(*await read_texts(connection, dataset, file.documents_by_text))
    if file.skipped:
        place, reason = file.skipped[0]
        connection.warn(f"{file.name}: skipped {len(file.skipped):,}, first {place}: {reason}")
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
    if known := dataset.sources.get(name):
        # The server would find this only once the earlier sources and parts are stored.
        if kind not in (None, known.kind):
            raise ConflictError(
                f"source {name!r} is of kind {known.kind!r}; import these under another name"
            )
        if strays := set(source.grades.tolist()).difference(known.scale):
            raise InvalidInputError(
                f"the grade {min(strays):g} is not on the scale {list(known.scale)} of source "
                f"{name!r}; import these under another name"
            )
    else:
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
