"""The cheapest of a dataset's stored runs that meets a target."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Sequence
from math import inf, nan

import numpy as np

from semrecall.core.arrays import defined
from semrecall.core.compare.measure_names import RECALLS
from semrecall.core.compare.verdicts import BEATEN_TRUTH
from semrecall.core.data.run import Ranking
from semrecall.core.errors import InvalidInputError
from semrecall.core.tuning.among_runs import Contest
from semrecall.core.tuning.picking import EQUAL, NO_PICK, Picks, queries_needed
from semrecall.core.tuning.results import Three
from semrecall.core.wording import listing
from semrecall.schemas.runs import Contender, PickedRun, PickRequest, RunPicks, RunSetting
from semrecall.services.context import Context
from semrecall.services.datasets.history import Scored, options_for, score_stored, shared_notes
from semrecall.services.labels.hit_texts import Lists, as_searched, known_at
from semrecall.store.datasets import runs
from semrecall.store.datasets.datasets import Dataset
from semrecall.store.datasets.runs import StoredRun
from semrecall.store.postgres.database import Connection

_ALL = 2**31 - 1


async def pick(context: Context, name: str, request: PickRequest) -> RunPicks:
    async with context.reading(name) as (connection, dataset):
        return await pick_in(connection, dataset, request)


async def pick_in(connection: Connection, dataset: Dataset, request: PickRequest) -> RunPicks:
    """Runs compete on one truth: by default the newest that any was searched against."""
    options = options_for(dataset, request)
    if not (stored := await runs.page(connection, dataset, 0, _ALL)):
        raise InvalidInputError(
            f"dataset {dataset.name!r} has no stored runs; store some with "
            f"`PUT /v1/datasets/{dataset.name}/runs/{{run}}`",
            code="no_runs",
        )
    revision, scored = dataset.check_revision(request.revision), []
    if not (request.revision or dataset.settings.pool):
        revision = max(run.revision for run in stored)
    notes, stale = [], set[int]()
    if not dataset.settings.pool:
        stale = await _with_another_truth(connection, dataset, stored, revision)
        options = options.model_copy(update={"revision": revision})
    if not request.revision and (older := [run for run in stored if run.revision in stale]):
        why = "it belongs to revision {}, which has other exact results"
        scored = [Scored(run, reason=why.format(run.revision)) for run in older]
        stored = [run for run in stored if run.revision not in stale]
        notes.append("To let the runs of older revisions compete, search and store them again.")
    elif older := [run for run in stored if run.revision in stale]:
        notes.append(
            f"These were searched against other exact results than revision {revision}'s, and may "
            f"find other hits there: {listing([run.name for run in older])}."
        )
    if revision < dataset.revision:
        notes.append(f"The dataset has moved on to revision {dataset.revision}.")
    cost = _cost_name(stored, request.cost)
    scored += await score_stored(connection, dataset, stored, options, competing=True)
    # Of equally cheap runs the last stored wins, which is how a study orders them.
    scored.sort(key=lambda one: (one.stored.cost.get(cost, inf), -one.stored.id))
    for one in scored:
        one.reason = one.reason or _misfit(one, one.stored.revision in stale)
        if cost not in one.stored.cost:
            one.reason = one.reason or f"it has no cost {cost}"
    if all(one.reason for one in scored):
        first = next(one for one in scored if one.stored in stored)
        raise InvalidInputError(f"no run can be picked. {first.stored.name}: {first.reason}")
    result = await asyncio.to_thread(_picks, dataset.name, revision, scored, cost, request)
    result.notes.extend([*_notes(result, scored), *notes])
    return result


async def _with_another_truth(
    connection: Connection, dataset: Dataset, stored: Sequence[StoredRun], revision: int
) -> set[int]:
    """Those of the runs' revisions whose queries, hits or scores differ from this one's."""

    def results(found: Lists) -> object:
        return {query_id: ([*r.doc_ids], [*(r.scores or ())]) for query_id, r in found.items()}

    now, stale = await known_at(connection, dataset, revision), set()
    for other in {run.revision for run in stored} - {revision}:
        then = await known_at(connection, dataset, other)
        hits = {query_id: Ranking(ranked.doc_ids) for query_id, ranked in then.items()}
        if results(then) != results(now) or as_searched(hits, then, now):
            stale.add(other)
    return stale


def _misfit(one: Scored, is_stale: bool) -> str | None:
    """Tolerant Recall gives credit for such hits, though their documents may be gone."""
    for scores in one.scores.values():
        if scores.run_beats_truth:
            return BEATEN_TRUTH
        if is_stale and scores.hits_beating_truth:
            return (
                f"it belongs to revision {one.stored.revision}, and {scores.hits_beating_truth:,} "
                "of its hits are not in this truth, yet score better than its last neighbor"
            )
    return None


def _cost_name(stored: Sequence[StoredRun], wanted: str | None) -> str:
    having = Counter(name for run in stored for name in run.cost)
    if not having:
        raise InvalidInputError(
            "no stored run has a cost; store them with a `cost`, such as latency_ms", code="no_cost"
        )
    if wanted is not None and wanted not in having:
        raise InvalidInputError(
            f"no stored run has the cost {wanted!r}; they have {listing(sorted(having), 10)}"
        )
    usual = {"cost": 0, "bytes_read": 1, "latency_ms": 2}
    return wanted or min(having, key=lambda name: (-having[name], usual.get(name, 3), name))


def _picks(
    dataset: str, revision: int, scored: list[Scored], cost: str, request: PickRequest
) -> RunPicks:
    field = [one for one in scored if one.scores]
    names, rows = list(field[0].scores), {one.stored.id: row for row, one in enumerate(field)}
    query_ids = [*dict.fromkeys(q for scores in field[0].scores.values() for q in scores.query_ids)]
    contest = Contest(
        np.array([nan if one.reason else one.stored.cost[cost] for one in field]),
        [[scores.of_queries(query_ids) for scores in one.scores.values()] for one in field],
        request.target,
        request.seed,
        request.min_share,
    )

    def setting(row: int) -> RunSetting:
        run, means = field[row].stored, map(defined, contest.at_worst.mean[row, :, 0])
        costs = run.cost[cost], run.cost.get("bytes_read"), run.cost.get("latency_ms")
        return RunSetting(run.name, run.params, *costs, dict(zip(names, means, strict=True)))

    def best(picks: Picks, goal: int, measure: int) -> PickedRun | None:
        if (row := int(picks.trial[goal, 0])) == NO_PICK:
            return None
        estimates, held_out_cost = contest.held_out(picks.trial[goal], measure)
        held_out = dict(zip(names, estimates, strict=True))
        return PickedRun(
            **vars(setting(row)),
            reached=bool(picks.reached[goal, 0]),
            held_out={name: found.mean for name, found in held_out.items()},
            held_out_ci95={name: found.ci95 for name, found in held_out.items()},
            held_out_cost=held_out_cost,
        )

    def contender(one: Scored) -> Contender:
        if not one.scores:
            return Contender(**vars(one.version()), floors={}, outcomes={})
        row = rows[one.stored.id]
        is_misfit = one.reason and cost in one.stored.cost
        outcomes = [None] * len(names) if is_misfit else contest.outcomes[row]
        return Contender(
            **vars(one.version()),
            floors=dict(zip(names, map(defined, contest.at_worst.floor[row, :, 0]), strict=True)),
            outcomes=dict(zip(names, outcomes, strict=True)),
        )

    goals = dict(enumerate(names)).items()
    reasons = {name: contest.why_no_pick(goal) for goal, name in goals}
    study = contest.as_study([names.index(name) if name in names else None for name in RECALLS])
    no_saving = [
        next(
            (f"{it} is not among the measures" for it in ("recall", name) if it not in names), None
        )
        or reasons[name]
        for name in RECALLS
    ]
    return RunPicks(
        dataset=dataset,
        revision=revision,
        k=field[0].k,
        target=request.target,
        cost=cost,
        seed=request.seed,
        trials=sum(not one.reason for one in scored),
        queries={name: contest.queries(goal)[0] for goal, name in goals},
        too_few_queries={name: contest.queries(goal)[1] for goal, name in goals},
        reasons=reasons,
        best={name: best(contest.picks, goal, goal) for goal, name in goals},
        equal_quality={
            name: best(study.picks, goal, names.index(name)) if name in names else None
            for name, goal in zip(RECALLS[1:], EQUAL.values(), strict=True)
        },
        savings=study.savings(Three(*no_saving)),
        frontier=[*map(setting, sorted({r for goal, _ in goals for r in contest.frontier(goal)}))],
        runs=list(map(contender, scored)),
        notes=shared_notes(scored),
    )


def _notes(result: RunPicks, scored: list[Scored]) -> Iterator[str]:
    target = result.target
    if few := [
        f"{result.queries[n]:,} for {n}" for n, few in result.too_few_queries.items() if few
    ]:
        yield (
            f"Too few queries: {', '.join(few)}. A target of {target:g} needs at least "
            f"{queries_needed(target):,} unweighted queries, so a pick may have won by luck."
        )
    for name, best in result.best.items():
        limit = best.cost if best and best.reached else inf
        if best and not best.reached:
            yield (
                f"No run is known to reach {target:g} {name} with a margin of two standard errors."
            )
        elif best and (held_out := best.held_out[name]) is not None and held_out < target:
            yield f"On held-out queries, picking for {name} gave {held_out:.4f}, under the target."
        if cheaper := [
            run.name
            for run in result.runs
            if run.outcomes.get(name) == "undecided" and run.cost.get(result.cost, inf) < limit
        ]:
            yield (
                f"With more labels, these could be the pick for {name}: {listing(cheaper)}. Score "
                f"them with `judge_missing`."
            )
    for one in scored:
        if one.scores and one.reason and result.cost in one.stored.cost:
            yield f"The run {one.stored.name} cannot be picked: {one.reason}."
    if partial := [run.name for run in result.runs if run.missing_queries]:
        yield f"These runs lack some of the queries, which score 0: {listing(partial)}."
    if short := [one.stored.name for one in scored if one.k and one.depth < one.k]:
        yield f"These runs have fewer hits than `k`, which is {result.k}: {listing(short)}."
