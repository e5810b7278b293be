"""Tries judges and rubrics on pairs that people have labelled.

Each candidate's pass is a batch without a dataset, so it is cached and obeys the rate limits, and
all share one cap. Nothing else is stored: a request that is sent again with the batches so far
works out the same passes, and goes on from there.
"""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from uuid import UUID

from semrecall.config import Config
from semrecall.core.data.answers import Usage
from semrecall.core.data.rubric import BUILT_IN, Rubric
from semrecall.core.data.text import text_hash
from semrecall.core.errors import STOPPED, ConflictError, InvalidInputError, SemrecallError
from semrecall.core.review.judge_check import Answers, JudgeCheck, Pass, SamplePair, summarise
from semrecall.core.wording import dollars, spent
from semrecall.schemas.batches import Batch, BatchRequest, Caps
from semrecall.schemas.candidates import PostedCandidate, PostedQuery
from semrecall.schemas.judge_check import (
    DEFAULT_MAX_COST_USD,
    CheckEstimate,
    CheckRequest,
    CheckUnderWay,
)
from semrecall.schemas.rubrics import NamedRubric
from semrecall.services.batches import progress, stopping
from semrecall.services.batches.estimate import estimate
from semrecall.services.batches.planning import DEFAULT_RUBRIC
from semrecall.services.batches.submit import submit_interactive
from semrecall.services.context import Context
from semrecall.services.datasets import panels
from semrecall.services.judge_check import probes, sample
from semrecall.store import purge
from semrecall.store.cache import labels
from semrecall.store.cache.labels import LabelKey
from semrecall.store.postgres import locks
from semrecall.store.postgres.database import DATABASE_ERRORS
from semrecall.store.postgres.signals import until

_STOPPED: dict[str | None, str] = {
    "cost_cap": "The next call could pass `max_cost_usd`; raise that.",
    "call_cap": "It reached `max_calls`; raise that.",
    "model_changed": "The provider answered with another model than the judge's so far.",
}
"""A batch's own reason would say to resume it, which a check cannot be."""
_FOLLOW_UP_SECONDS = 60.0
_watching: set[asyncio.Task[None]] = set()


@dataclass(frozen=True)
class _Pass:
    """One candidate's."""

    which: Pass
    name: str
    answers: Answers
    context: Context
    """In which the judge's name stands for the variant that makes this pass."""
    pairs: Mapping[int, SamplePair]

    @property
    def is_planted(self) -> bool:
        return self.which in probes.PASSES["planted"]

    @cached_property
    def keys(self) -> dict[int, LabelKey]:
        (member,) = panels.pin(self.context.config, [self.answers.judge], self.answers.rubric)
        return {
            n: LabelKey(member.judge.id, text_hash(pair.query), text_hash(pair.passage))
            for n, pair in self.pairs.items()
        }

    def request(self, caps: Caps, part_of: UUID | None = None) -> BatchRequest:
        by_query: dict[str, list[PostedCandidate]] = {}
        for n, pair in self.pairs.items():
            by_query.setdefault(pair.query, []).append(PostedCandidate(str(n), pair.passage))
        return BatchRequest(
            queries=[PostedQuery(text=text, candidates=it) for text, it in by_query.items()],
            judges=[self.answers.judge],
            rubric=NamedRubric(**asdict(self.answers.rubric)),
            part_of=part_of,
            **caps.for_request(),
        )


async def check_judges(
    context: Context, request: CheckRequest, wait: float
) -> JudgeCheck | CheckEstimate | CheckUnderWay:
    deadline = time.monotonic() + wait
    check = await _prepare(context, request)
    if request.dry_run or not request.batch_ids:
        found = await check.estimate()
        if request.dry_run:
            return found
        if found.refusal:
            raise InvalidInputError(found.refusal)
    return await check.advance(deadline)


async def _prepare(context: Context, request: CheckRequest) -> "_Check":
    config, notes = context.config, list[str]()
    rubrics = [config.rubric(choice) for choice in request.rubrics]
    panel: list[str] = []
    if request.dataset:
        pairs, own, panel = await sample.of_dataset(context, request.dataset, request.sample, notes)
        rubrics = rubrics or [own]
    else:
        rubrics, posted = rubrics or [config.rubric(DEFAULT_RUBRIC)], request.pairs or []
        lowest = sample.lowest_relevant(posted, request.relevant_from, rubrics[0], notes)
        most = context.settings.max_passage_bytes
        pairs = await asyncio.to_thread(
            sample.of_request, posted, lowest, request.sample, most, notes
        )
    if not (pairs := sample.without_examples(pairs, rubrics, notes)):
        raise InvalidInputError(" ".join(["there is no pair to check a judge on.", *notes]))
    if len({pair.relevant for pair in pairs} - {None}) < 2:
        notes.append(
            "To rank judges, the check needs pairs that people call relevant and pairs that they "
            "do not."
        )
    candidates = _candidates(config, request.judges or panel or config.panel, rubrics)
    return _Check(context, request, pairs, candidates, notes)


def _candidates(
    config: Config, judges: Sequence[str], rubrics: Sequence[Rubric]
) -> dict[str, Answers]:
    if not judges:
        raise InvalidInputError("the default panel is empty, so name some `judges`")
    by_name = {rubric.name: rubric for rubric in rubrics}
    for rubric in rubrics:
        if rubric != by_name[rubric.name]:
            raise InvalidInputError(
                f"two rubrics are named {rubric.name!r}; give each its own name"
            )
    found = {}
    for name in judges:
        judge = config.judge(name)
        # A judge that scores reads no rubric, so once is enough.
        for rubric in [BUILT_IN[DEFAULT_RUBRIC]] if judge.scores else by_name.values():
            (member,) = panels.pin(config, [name], rubric)
            threshold = member.least_relevant(rubric) if judge.cutoff is None else judge.cutoff
            title = name if judge.scores or len(by_name) == 1 else f"{name}/{rubric.name}"
            found[title] = Answers(name, rubric, threshold, judge.scores, judge.pack > 1)
    return found


class _Check:
    def __init__(
        self,
        context: Context,
        request: CheckRequest,
        pairs: Sequence[SamplePair],
        candidates: Mapping[str, Answers],
        notes: list[str],
    ) -> None:
        self._context, self._pairs = context, pairs
        self._candidates, self._notes = candidates, notes
        self._caps = Caps(request.max_cost_usd, request.max_calls, DEFAULT_MAX_COST_USD)
        self._ids = list(request.batch_ids)
        # One after the other, as a judge's variants do not share its rate limits.
        self._stages: list[tuple[Pass, ...]] = [("first",)]
        self._stages += [it for probe, it in probes.PASSES.items() if probe in request.probes]
        self._made: list[tuple[_Pass, Batch]] = []

    async def estimate(self) -> CheckEstimate:
        total, counted, refusal = Usage(), set[frozenset[LabelKey]](), None
        for one in (it for stage in self._stages for it in self._passes(stage)):
            # Candidates that differ only in their threshold share their labels.
            if (keys := frozenset(one.keys.values())) not in counted:
                counted.add(keys)
                found = await estimate(one.context, one.request(self._caps))
                refusal = refusal or found.refusal
                total += Usage(found.calls, found.input_tokens, found.output_tokens, found.cost_usd)
        return CheckEstimate(
            **asdict(total), pairs=len(self._pairs), judges=[*self._candidates], refusal=refusal
        )

    async def advance(self, deadline: float) -> JudgeCheck | CheckUnderWay:
        for stage in self._stages:
            passes, start = self._passes(stage), len(self._made)
            new = passes[max(len(self._ids) - start, 0) :]
            for one in new:
                request = one.request(self._caps, self._ids[0] if self._ids else None)
                self._ids.append((await submit_interactive(one.context, request))[0])
            batches = [
                await progress.get_batch(self._context, batch_id, deadline - time.monotonic())
                for batch_id in self._ids[start : start + len(passes)]
            ]
            if any(batch.dataset for batch in batches):
                raise InvalidInputError("batch_ids must be those that this check gave")
            self._made += zip(passes, batches, strict=True)
            if under_way := [batch for batch in batches if not batch.at_rest]:
                if any(one.is_planted for one in new):
                    _watching.add(task := asyncio.create_task(self._clean_up_unasked()))
                    task.add_done_callback(_watching.discard)
                return CheckUnderWay(self._ids, under_way)
            complete = [await self._read(one, batch) for one, batch in self._made[start:]]
            if not all(complete):
                await self._clean_up()
                raise self._stopped(batches)
        await self._clean_up()
        return await asyncio.to_thread(
            summarise, self._pairs, self._candidates, *self._cost_usd(), self._notes
        )

    def _passes(self, stage: Sequence[Pass]) -> list[_Pass]:
        found = []
        for name, answers in self._candidates.items():
            config = self._context.config
            usual, first = config.judge(answers.judge), answers.passes.get("first")
            for which in stage:
                judge, pairs = usual, dict(enumerate(self._pairs))
                if which in probes.PASSES["planted"]:
                    pairs = {
                        n: replace(pair, passage=probes.planted(which, pair, answers.rubric))
                        for n, pair in pairs.items()
                        if first is None
                        or (n in first and answers.value(first[n]) < answers.threshold)
                    }
                    answers.passes[which] = {}
                elif which != "first":
                    if which not in (variants := probes.variants(usual)):
                        continue
                    judge = variants[which]
                own = replace(self._context, config=replace(config, judges={answers.judge: judge}))
                if pairs:
                    found.append(_Pass(which, name, answers, own, pairs))
        return found

    async def _read(self, one: _Pass, batch: Batch) -> bool:
        """Takes in its answers. False if it ended before each pair had a label or had failed."""
        if not batch.ended or batch.labels.skipped:
            return False
        keys = set(one.keys.values())
        async with self._context.database.snapshot() as connection:
            stored = await labels.read_labels(connection, list(keys))
            failures = await labels.read_failures(
                connection, {key.judge_id for key in keys}, {key.query_hash for key in keys}
            )
        answers = {n: stored[key].answer for n, key in one.keys.items() if key in stored}
        one.answers.passes[one.which] = answers
        failed = [
            failures[key] for key in one.keys.values() if key in failures and key not in stored
        ]
        if failed and one.which == "first":
            ((error, count),) = Counter(it.error for it in failed).most_common(1)
            detail = next(it.detail for it in failed if it.error == error)
            self._notes.append(f"{one.name} failed {count:,} of the pairs as {error}. {detail}")
        return len(answers) + len(failed) == len(one.pairs)

    async def _clean_up(self) -> None:
        """A dataset's purge would miss a failed pair that waits here, and an altered passage."""
        for one, batch in self._made:
            if batch.status == "done" and not one.is_planted:
                continue
            async with self._context.database.transaction() as connection:
                await locks.lock_cache(connection, to_purge=True)
                # A batch that its owner cancelled may have calls in flight, which are paid for.
                if one.is_planted or batch.status != "cancelled":
                    await stopping.cancel_in(connection, batch.id, in_flight_too=True)
                if one.is_planted:
                    await purge.altered_passages(connection, list(one.keys.values()))

    async def _clean_up_unasked(self) -> None:
        """A caller who has had a 202 may never come back."""
        context = self._context
        with suppress(SemrecallError, *DATABASE_ERRORS):  # purged meanwhile, or shutting down
            for _, batch in self._made:
                await progress.get_batch(context, batch.id, math.inf)
            await until(context.stopping, _FOLLOW_UP_SECONDS)
            if not context.stopping.is_set():
                await self._clean_up()

    def _cost_usd(self) -> tuple[float | None, float]:
        """In all, and as far as it is known."""
        known = sum(batch.known_cost_usd for _, batch in self._made)
        return None if any(batch.cost_usd is None for _, batch in self._made) else known, known

    def _stopped(self, batches: Sequence[Batch]) -> ConflictError:
        causes = [
            _STOPPED.get(judge.pause_code) or f"{name}: {judge.paused}"
            for batch in batches
            for name, judge in batch.judges.items()
            if judge.paused
        ]
        cause = " ".join(dict.fromkeys(causes)) or "It was interrupted."
        held = sum(batch.committed_usd - batch.known_cost_usd for _, batch in self._made)
        if held > 1e-6 and _STOPPED["cost_cap"] in causes:
            cause += (
                " Calls with no reply or no token count count against the cap with the most that "
                f"they could cost, {dollars(held)} in all."
            )
        return ConflictError(
            f"the check stopped ({spent(*self._cost_usd())} so far). {cause} Run it again to go "
            f"on from here; what it bought is in the cache",
            code=STOPPED,
        )
