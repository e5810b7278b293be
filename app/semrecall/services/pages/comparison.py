"""The stored runs beside a baseline, and the queries that got worse in one of them."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from semrecall.core.compare.results import QueryDifference
from semrecall.core.compare.significance import ALPHA, holm
from semrecall.core.compare.verdicts import sentence
from semrecall.core.errors import ConflictError, InvalidInputError, SetupError
from semrecall.schemas.metrics import MAX_RUNS, DatasetCompareRequest, DatasetComparison
from semrecall.schemas.pages import ComparisonChoice
from semrecall.services.comparing import LoadedRuns, load_runs
from semrecall.services.context import Context
from semrecall.services.datasets.history import count_missing
from semrecall.services.pages.parts import Heading, NumberedPage, paginate, read_heading
from semrecall.services.pages.stored import Selection, select
from semrecall.services.reports import LabelledDataset
from semrecall.store import kept
from semrecall.store.datasets import runs
from semrecall.store.datasets.datasets import Dataset
from semrecall.store.datasets.runs import StoredRun
from semrecall.store.postgres.database import Connection

_WORSE = 25


@dataclass(frozen=True)
class RunRow:
    """A run against the baseline alone, as `compare` tests it when given that one run."""

    result: DatasetComparison
    depth: int
    missing_queries: int
    corrected_p: float | None = None
    """For the number of runs. Only where it would undo the verdict."""


@dataclass(frozen=True)
class Compared:
    baseline: str
    run: str
    """The one whose queries are listed."""
    rows: dict[str, RunRow]
    """In the order in which the runs were stored."""
    refused: dict[str, str]
    """Why the other runs cannot be compared."""
    verdict: str | None
    worse: NumberedPage[QueryDifference]


@dataclass(frozen=True)
class ComparisonView:
    heading: Heading
    selection: Selection
    compared: Compared | None


async def read_comparison(context: Context, name: str, choice: ComparisonChoice) -> ComparisonView:
    async with context.reading(name) as (connection, dataset):
        selection = await select(connection, dataset, choice)
        loaded = await LabelledDataset.load(connection, dataset, selection.revision)
        heading = await read_heading(connection, loaded)
        compared = await compared_of(connection, selection, choice.list_page)
    return ComparisonView(heading, selection, compared)


@kept.while_unchanged
async def compared_of(
    connection: Connection, selection: Selection, page: int | None
) -> Compared | None:
    """None without two runs. Without a page, all the queries that got worse."""
    if not (run := selection.run or next(iter(selection.stored), None)):
        return None
    old = selection.baseline or selection.stored[-1]
    if old == run and len(selection.stored) == 1 and run.version > 1:
        old = await runs.get(connection, selection.dataset, f"{run.name}@{run.version - 1}")
    # Two versions of one run say what changed, which no other run has a part in.
    others = [] if old.name == run.name and old != run else selection.stored
    every = {selection.name_of(one): one for one in [run, *others]}
    baseline = selection.name_of(old)
    if not (names := [name for name in every if name != baseline]):
        return None
    chosen, refused = names[0], dict.fromkeys(names[MAX_RUNS:], f"only {MAX_RUNS} fit one page")
    names = sorted(names[:MAX_RUNS], key=lambda name: every[name].id)
    request = DatasetCompareRequest.model_validate(
        selection.options
        | {"baseline": baseline, "runs": [chosen], "measures": [selection.measure]}
        | {"all_worse": True}
    )
    named = {name: every[name] for name in names}
    pairs, reasons = await _load_pairs(connection, selection.dataset, baseline, old, named, request)
    if found := pairs.get(chosen):
        if selection.choice.group_by in found.loaded.labelled.tag_names:
            request = request.model_copy(update={"group_by": selection.choice.group_by})
        if not (request.k or selection.dataset.settings.pool):
            request = request.model_copy(update={"k": max(1, _depth(found, 0), _depth(found, 1))})
    rows, unfit = await asyncio.to_thread(_compare, pairs, request, chosen)
    result = rows[chosen].result if chosen in rows else None
    worse = result.worse_queries if result else []
    listed = paginate(worse, page or 1, _WORSE if page else len(worse) + 1)
    # Asked for no measure, the sentence adds recall where Semantic Recall is open.
    asked = [] if selection.measure == "semantic_recall" else [selection.measure]
    verdict = sentence(baseline, chosen, result.all_measures(), asked) if result else None
    return Compared(baseline, chosen, _corrected(rows), reasons | unfit | refused, verdict, listed)


async def _load_pairs(
    connection: Connection,
    dataset: Dataset,
    baseline: str,
    old: StoredRun,
    named: Mapping[str, StoredRun],
    request: DatasetCompareRequest,
) -> tuple[dict[str, LoadedRuns], dict[str, str]]:
    """Each run with the baseline, or why it cannot be loaded.

    Runs that are loaded together get the labels and tags of the newest one's revision. So only
    those of one revision are, or all of a pool's, which have its latest anyway.
    """
    by_revision: dict[int, list[str]] = {}
    for name, run in named.items():
        by_revision.setdefault(0 if dataset.settings.pool else run.revision, []).append(name)
    waiting, pairs, refused = [*by_revision.values()], {}, {}
    while waiting:
        names = waiting.pop()
        sides = [(baseline, old), *((name, named[name]) for name in names)]
        try:
            found = await load_runs(connection, dataset, sides, request)
        except (InvalidInputError, SetupError) as error:
            if len(names) > 1:
                waiting += [[name] for name in reversed(names)]
            else:
                refused[names[0]] = str(error)
            continue
        for row, name in enumerate(names, 1):
            revisions = [found.revisions[0], found.revisions[row]]
            pairs[name] = replace(found, runs=[found.runs[0], found.runs[row]], revisions=revisions)
    return {name: pairs[name] for name in named if name in pairs}, refused


def _depth(found: LoadedRuns, row: int) -> int:
    return int(found.runs[row].run.lengths.max())


def _compare(
    pairs: Mapping[str, LoadedRuns], request: DatasetCompareRequest, chosen: str
) -> tuple[dict[str, RunRow], dict[str, str]]:
    """A run that is refused gets the reason, and does not hold up the others."""
    rows, refused = {}, {}
    brief = request.model_copy(update={"group_by": None, "all_worse": False})
    for name, pair in pairs.items():
        try:
            (result,) = pair.compare(request if name == chosen else brief)
        except (InvalidInputError, ConflictError) as error:
            refused[name] = str(error)
        else:
            missing = count_missing(pair, pair.runs[1], pair.revisions[1])
            rows[name] = RunRow(result, _depth(pair, 1), missing)
    return rows, refused


def _corrected(rows: dict[str, RunRow]) -> dict[str, RunRow]:
    changes = [change for row in rows.values() for change in row.result.measures.values()]
    corrected = holm(np.array([change.p or 1.0 for change in changes])).tolist()
    return {
        name: replace(row, corrected_p=p)
        if change.outcome in ("better", "worse") and p > ALPHA
        else row
        for (name, row), change, p in zip(rows.items(), changes, corrected, strict=True)
    }
