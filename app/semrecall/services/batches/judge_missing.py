"""`judge_missing`: buys only the labels that decide some runs' Semantic Recall."""

import asyncio
import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from uuid import UUID, uuid4

import numpy as np

from semrecall.core.arrays import Bools, Ints
from semrecall.core.data.packed import pair_keys
from semrecall.core.data.run import Run
from semrecall.core.data.votes import MISSING, UNDECIDED
from semrecall.core.errors import ConflictError, InvalidInputError
from semrecall.core.recall.misses_first import coverage_by_query, joint_coverage
from semrecall.core.recall.sampled import digest_of
from semrecall.core.recall.sampling import Sampling
from semrecall.core.weights import aligned
from semrecall.schemas.batches import Batch, BatchEstimate, Spending
from semrecall.schemas.metrics import BoughtMetrics, Buying, DatasetMetricsRequest
from semrecall.services import reports
from semrecall.services.batches import caps, estimate, progress, rounds
from semrecall.services.batches.planning import Needs
from semrecall.services.batches.rounds import Round
from semrecall.services.batches.submit import priority_for
from semrecall.services.context import Context
from semrecall.services.datasets import panels
from semrecall.services.labels.loading import Labelled
from semrecall.services.reports import LabelledDataset
from semrecall.store.cache import judges, texts
from semrecall.store.datasets import datasets, samplings
from semrecall.store.postgres import locks
from semrecall.store.postgres.database import Connection
from semrecall.store.queue import batches, counters, misses_first
from semrecall.store.queue.batches import NewBatch
from semrecall.store.queue.counters import Counts, NewCounters
from semrecall.store.queue.misses_first import QueryState


@dataclass(frozen=True)
class Outright:
    """Pairs that are bought in the first round, whatever the other labels say."""

    labelled: Labelled
    ranks: Mapping[int, Ints]
    """By the number of their list."""
    undecided: Bools
    """For each candidate, whether a label could still change what is known of it."""

    def columns(self) -> Ints:
        starts = self.labelled.votes.offsets
        return np.concatenate([starts[:0], *(starts[n] + found for n, found in self.ranks.items())])

    def add_to(self, plan: Round) -> None:
        for number, ranks in self.ranks.items():
            open_ranks = ranks[self.undecided[self.labelled.votes.offsets[number] + ranks]]
            rounds.add_missing(plan, self.labelled, number, open_ranks.tolist())


async def judge_missing(
    context: Context, name: str, request: DatasetMetricsRequest, wait: float
) -> BoughtMetrics | Batch | BatchEstimate:
    """The metrics, if the labels are in within `wait`; or else the batch that is buying them."""
    loaded, sample, run = await reports.load_with_run(context, name, request)
    # First, so that a request which cannot be scored is refused before it costs anything.
    metrics = await reports.metrics_of(loaded, sample, run, request)
    batch = await buy(context, loaded, [run], request.k, request, wait, sampling=request.sampling())
    if isinstance(batch, BatchEstimate) or (batch and not batch.ended):
        return batch
    if batch:
        pinned = request.model_copy(update={"revision": loaded.revision})
        metrics = await reports.dataset_metrics(context, name, pinned)
    return BoughtMetrics(**vars(metrics), batch=batch)


async def buy(
    context: Context,
    loaded: LabelledDataset,
    runs: Sequence[Run],
    k: int | None,
    request: Buying,
    wait: float,
    outright: Sequence[Outright] = (),
    sampling: Sampling | None = None,
) -> Batch | BatchEstimate | None:
    """One batch, under one cap, for the runs' Semantic Recall and for `outright`.

    None if no label is missing. A `sampling` is for one run alone.
    """
    loaded = replace(loaded, labelled=loaded.labelled.with_cut_as_missing())

    def plans() -> tuple[dict[str, QueryState], Round, Round]:
        wanted, first = _first_round(loaded, runs, k, sampling)
        everything = Round([defaultdict(list) for _ in first.missing], first.asked)
        _worst_case(loaded.labelled, first).add_to(everything)
        for more in outright:
            more.add_to(first)
            more.add_to(everything)
        return wanted, first, everything

    wanted, plan, everything = await asyncio.to_thread(plans)
    _check(context, loaded, everything, request, bool(runs), outright)
    if request.dry_run:
        return await _estimate(context, loaded, wanted, outright, plan, everything, request)
    if sampling:
        await _keep_sampling(context, loaded, wanted, sampling)
    if not plan.buys:
        return None
    batch_id = await _submit(context, loaded, wanted, outright, plan, request, sampling)
    return await progress.get_batch(context, batch_id, wait)


def all_that_may_be_needed(loaded: LabelledDataset, runs: Sequence[Run], k: int | None) -> Outright:
    loaded = replace(loaded, labelled=loaded.labelled.with_cut_as_missing())
    return _worst_case(loaded.labelled, _first_round(loaded, runs, k)[1])


def _first_round(
    loaded: LabelledDataset, runs: Sequence[Run], k: int | None, sampling: Sampling | None = None
) -> tuple[dict[str, QueryState], Round]:
    if not runs:
        return {}, Round([defaultdict(list) for _ in loaded.labelled.raters.judges])
    each = [coverage_by_query(loaded.truth, run, k) for run in runs]
    found = {q: joint_coverage([one[q] for one in each]) for q in each[0]}
    weights = aligned(loaded.weights, list(found))
    each_weight = dict(zip(found, [] if weights is None else weights.tolist(), strict=False))
    wanted = {
        q: QueryState(s, np.zeros(len(s.roles), np.bool_), each_weight.get(q, 1.0))
        for q, s in found.items()
    }
    return wanted, rounds.plan_round(loaded.labelled, wanted, sampling)


def _worst_case(labelled: Labelled, first: Round) -> Outright:
    """All that later rounds could ask for."""
    ranks = {
        number: np.arange(len(state.asked))
        for number, ranked in enumerate(labelled.lists)
        if (state := first.asked.get(ranked.query_id))
    }
    return Outright(labelled, ranks, labelled.consensus.relevant == UNDECIDED)


def _check(
    context: Context,
    loaded: LabelledDataset,
    plan: Round,
    request: Buying,
    in_rounds: bool,
    outright: Sequence[Outright],
) -> None:
    name, consensus = loaded.dataset.name, loaded.dataset.settings.consensus
    if in_rounds and consensus != "majority":
        raise ConflictError(
            f"`judge_missing` needs majority consensus, since {consensus} would learn from "
            f"whichever labels were bought. Set it with "
            f'`PATCH /v1/datasets/{name} {{"consensus": ...}}`'
        )
    is_open = plan.asked or any(more.undecided[more.columns()].any() for more in outright)
    if is_open and not loaded.labelled.raters.judges:
        raise ConflictError(
            f"dataset {name!r} has no judge to ask; give it one with "
            f'`PATCH /v1/datasets/{name} {{"panel": ...}}`'
        )
    if plan.textless:
        query_id, doc_id = plan.textless[0]
        raise InvalidInputError(
            f"query {query_id!r}, candidate {doc_id!r}: its label may be needed, but the dataset "
            f'lacks the text. First store the texts with `"strategy": "on_demand"`'
        )
    for member, missing in zip(loaded.labelled.raters.judges, plan.missing, strict=True):
        if missing:
            panels.configured_as(context.config, member, name)
            if not (request.dry_run or caps.is_priced(context.config, member)):
                caps.check(request, [member.name])


def _first_counts(
    labelled: Labelled, wanted: Mapping[str, QueryState], outright: Sequence[Outright]
) -> list[Counts]:
    """Over the exact top-k and `outright`. Each round moves some from skipped to pending."""
    sizes, judges = np.diff(labelled.votes.offsets), len(labelled.raters.judges)
    depths = [len(wanted[ranked.query_id].asked) if wanted else 0 for ranked in labelled.lists]
    ranks = np.arange(sizes.sum()) - np.repeat(labelled.votes.offsets[:-1], sizes)
    parts = [labelled.votes.grades[:judges, ranks < np.repeat(depths, sizes)]]
    parts += [more.labelled.votes.grades[:judges, more.columns()] for more in outright]
    grades = np.hstack(parts)
    total, cached = grades.shape[1], (grades != MISSING).sum(axis=1).tolist()
    return [Counts(total=total, cached=n, skipped=total - n) for n in cached]


async def _lock(connection: Connection, loaded: LabelledDataset) -> None:
    await locks.lock_cache(connection)
    await locks.lock_dataset(connection, loaded.dataset.name)
    if (await datasets.get(connection, loaded.dataset.name)).id != loaded.dataset.id:
        raise ConflictError(
            f"dataset {loaded.dataset.name!r} was deleted and created again during this request; "
            "send it again"
        )


async def _keep_sampling(
    context: Context, loaded: LabelledDataset, wanted: Mapping[str, QueryState], sampling: Sampling
) -> None:
    """So that the run has its estimate, whether it was stored before or is stored later."""
    digest = digest_of({query_id: state.coverage for query_id, state in wanted.items()})
    async with context.database.transaction(loaded.dataset.name) as connection:
        await _lock(connection, loaded)
        await samplings.save(connection, loaded.dataset, digest, sampling)


async def _submit(
    context: Context,
    loaded: LabelledDataset,
    wanted: Mapping[str, QueryState],
    outright: Sequence[Outright],
    plan: Round,
    request: Buying,
    sampling: Sampling | None,
) -> UUID:
    panel = loaded.labelled.raters.judges
    digest = hashlib.sha256(
        repr((loaded.revision, request.max_cost_usd, request.max_calls)).encode()
    )
    digest.update(repr([member.judge.id for member in panel]).encode())
    for query_id in sorted(wanted):
        coverage = wanted[query_id].coverage
        digest.update(repr((coverage.roles.tobytes(), coverage.stand_ins)).encode())
    if sampling:
        digest.update(repr((sampling, [wanted[q].weight for q in sorted(wanted)])).encode())
    for more in outright:
        digest.update(pair_keys(more.labelled.lists)[more.columns()].tobytes())
    async with context.database.transaction(loaded.dataset.name) as connection:
        await _lock(connection, loaded)
        # Asking again while it runs must not start a second batch with a second cap.
        for running in await batches.unsettled_in(connection, [loaded.dataset.id]):
            if running.state == "open" and running.request_hash == digest.digest():
                its = await counters.read(connection, [running.id])
                # A client would wait in vain for the batch of a server that has stopped.
                if all(s.is_mine or s.pause or s.workers or not s.counts.pending for s in its):
                    return running.id
        size = sum(len(state.asked) for state in plan.asked.values())
        batch = NewBatch(
            id=uuid4(),
            query_ids=[ranked.query_id for ranked in loaded.labelled.lists],
            strategy=rounds.STRATEGY,
            priority=priority_for(size + sum(len(more.columns()) for more in outright)),
            dataset_id=loaded.dataset.id,
            revision=loaded.revision,
            request_hash=digest.digest(),
        )
        await judges.save(connection, [member.judge for member in panel])
        await batches.create(connection, batch, request.max_cost_usd, request.max_calls)
        if sampling:
            await misses_first.save_sampling(connection, batch.id, sampling)
        counts = _first_counts(loaded.labelled, wanted, outright)
        shares = [
            NewCounters(member.judge.id, member.name, first, caps.is_priced(context.config, member))
            for member, first in zip(panel, counts, strict=True)
        ]
        await counters.create(connection, batch.id, shares)
        await rounds.start_round(connection, batch.id, loaded.labelled, plan)
    return batch.id


async def _estimate(
    context: Context,
    loaded: LabelledDataset,
    wanted: Mapping[str, QueryState],
    outright: Sequence[Outright],
    first: Round,
    everything: Round,
    request: Buying,
) -> BatchEstimate:
    labelled = loaded.labelled
    hashes = {h for m in everything.missing for q, found in m.items() for h in (q, *found)}
    estimates = []
    async with context.database.snapshot() as connection:
        bodies = await texts.read(connection, hashes)
        for plan in first, everything:
            shares = []
            for member, missing, counts in zip(
                labelled.raters.judges,
                plan.missing,
                _first_counts(labelled, wanted, outright),
                strict=True,
            ):
                counts.skipped -= sum(map(len, missing.values()))
                shares.append((member, Needs(counts, missing)))
            name = loaded.dataset.name
            estimates.append(
                await estimate.price(connection, context.config, shares, bodies, name, request)
            )
    least, most = estimates
    at_most = Spending(most.calls, most.input_tokens, most.output_tokens, most.cost_usd)
    return replace(least, at_most=at_most, refusal=most.refusal)
