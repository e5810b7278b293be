"""Labels from people or another tool, each source on a scale of its own."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from semrecall.core.data.rubric import Rubric, check_scale
from semrecall.core.errors import ConflictError, InvalidInputError
from semrecall.schemas.labels import ImportReport, ImportRequest, LabelIn
from semrecall.services.context import Context
from semrecall.services.paging import in_parts
from semrecall.store.datasets import candidates, imported, raters
from semrecall.store.datasets.datasets import Dataset
from semrecall.store.datasets.imported import ImportedLabel
from semrecall.store.datasets.raters import LabelSource
from semrecall.store.postgres.database import Connection

_Scale = dict[int, str | None]
_Grades = dict[str, dict[str, int]]
"""By query id and document id."""
_LABELS_AT_ONCE = 10_000
"""A million labels in one statement would hold up the event loop."""
_BINARY: _Scale = {0: None, 1: None}


async def import_labels(context: Context, name: str, request: ImportRequest) -> ImportReport:
    async with context.changing(name) as (connection, dataset):
        source = await _source(connection, dataset, request)
        if request.random_sample and source.kind != "human":
            raise InvalidInputError(
                "`random_sample`: this is only for human labels, since only those can measure "
                "the judges' accuracy"
            )
        grades = await asyncio.to_thread(_grades, request, source)
        reports = [
            await _import(connection, dataset, source, dict(part), request.random_sample)
            for part in in_parts([*grades.items()], map(len, grades.values()), _LABELS_AT_ONCE)
        ]
    return ImportReport(source.name, *map(sum, zip((0, 0, 0), *reports, strict=True)))


async def _import(
    connection: Connection,
    dataset: Dataset,
    source: LabelSource,
    grades: _Grades,
    sampled: bool | None,
) -> tuple[int, int, int]:
    """How many labels were imported, changed an earlier one, and match no candidate."""
    stored = await candidates.read(connection, dataset, dataset.revision, query_ids=grades)
    lists = {ranked.query_id: ranked for ranked in stored.values()}
    labels, unmatched = {}, 0
    for query_id, graded in grades.items():
        query_hash, passages = None, {}
        if ranked := lists.get(query_id):
            query_hash = ranked.query_hash
            passages = dict(zip(ranked.doc_ids, ranked.passage_hashes, strict=True))
        unmatched += len(graded.keys() - passages.keys())
        for doc_id, grade in graded.items():
            labels[query_id, doc_id] = ImportedLabel(grade, query_hash, passages.get(doc_id))
    changed = sum(
        grades[query_id].get(doc_id, grade) != grade
        for query_id, earlier in (await imported.read(connection, source, grades)).items()
        for doc_id, grade, _, _ in earlier
    )
    await imported.save(connection, source, labels)
    if sampled is not None:
        revision = dataset.revision if sampled else None
        await imported.set_sampled(connection, source, labels, revision)
    return len(labels), changed, unmatched


async def _source(connection: Connection, dataset: Dataset, request: ImportRequest) -> LabelSource:
    who = await raters.read(connection, dataset)
    owner = f"source {request.source!r}"
    if request.source in (member.name for member in who.judges):
        raise ConflictError(
            f"{request.source!r} is one of the dataset's judges; choose another name"
        )
    stated = _stated_scale(request)
    source = who.source(request.source)
    if source is None:
        if request.kind is None:
            raise InvalidInputError(f'{owner} is new, so it needs a `kind`: "human" or "model"')
        scale = _new_scale(stated, request, dataset.settings.rubric)
        threshold = 1 if request.relevant_from is None else request.relevant_from
        check_scale(tuple(scale), threshold, owner, "`relevant_from`")
        return await raters.add_source(
            connection, dataset, request.source, request.kind, scale, threshold
        )
    if source.reviews:
        raise ConflictError(
            f"{owner} is the name of a reviewer, whose labels come only from the review; import "
            "these under another name"
        )
    if request.kind not in (None, source.kind) or (stated and list(stated) != list(source.scale)):
        raise ConflictError(
            f"{owner} is of kind {source.kind!r} with the scale {list(source.scale)}, which its "
            f"stored labels rely on; import these under another name"
        )
    if request.relevant_from is not None:
        check_scale(tuple(source.scale), request.relevant_from, owner, "`relevant_from`")
        source = replace(source, relevant_from=request.relevant_from)
        await raters.update_source(connection, source)
    return source


def _stated_scale(request: ImportRequest) -> _Scale | None:
    if isinstance(request.scale, dict):
        names = [name.strip().casefold() for name in request.scale.values()]
        if len(set(names)) < len(names):
            raise InvalidInputError("scale: two grades have the same name")
        return dict(sorted(request.scale.items()))
    return None if request.scale is None else dict.fromkeys(sorted(request.scale))


def _new_scale(stated: _Scale | None, request: ImportRequest, rubric: Rubric) -> _Scale:
    if request.relevant_from is not None:
        return dict.fromkeys(rubric.scale) if stated is None else stated
    if stated and max(stated) > 1:
        raise InvalidInputError(
            f"source {request.source!r} has the scale {list(stated)}, so it needs `relevant_from`"
        )
    return _BINARY if stated is None else stated


def _grades(request: ImportRequest, source: LabelSource) -> _Grades:
    spellings: dict[float | str, int] = {}
    for grade in source.scale:
        spellings |= {grade: grade, str(grade): grade, f"{grade}.0": grade}
    named = request.scale if isinstance(request.scale, dict) else source.scale
    spellings |= {name.strip().casefold(): grade for grade, name in named.items() if name}
    grades: _Grades = defaultdict(dict)
    for position, label in enumerate(request.labels, 1):
        given = label.grade.strip().casefold() if isinstance(label.grade, str) else label.grade
        if given not in spellings:
            raise _off_scale(request.labels, position, source)
        if grades[label.query_id].setdefault(label.doc_id, spellings[given]) != spellings[given]:
            raise InvalidInputError(f"{_name(label, position)}: the pair has two different grades")
    return grades


def _name(label: LabelIn, position: int) -> str:
    return f"label {position} (query {label.query_id!r}, document {label.doc_id!r})"


def _spelt(grade: float | str) -> str:
    return repr(grade[:40]) if isinstance(grade, str) else f"{grade:g}"


def _off_scale(labels: Sequence[LabelIn], position: int, source: LabelSource) -> InvalidInputError:
    label = labels[position - 1]
    counts = Counter(_spelt(other.grade) for other in labels).most_common(12)
    fix = "`relevant_from`" if source.scale == _BINARY else "`scale`, with every grade in it"
    return InvalidInputError(
        f"{_name(label, position)}: the grade {_spelt(label.grade)} is not on the scale "
        f"{list(source.scale)} of source {source.name!r}. A new source with other grades needs "
        f"{fix}. These labels hold: {', '.join(f'{g} ({n}×)' for g, n in sorted(counts))}"
    )
