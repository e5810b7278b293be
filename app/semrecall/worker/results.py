"""Stores many jobs' results at once, in the transaction that ends their jobs."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

from semrecall.core.data.answers import Failure, Grade, Remedy
from semrecall.store.cache import accepted_models, labels, pieces
from semrecall.store.cache.labels import LabelKey
from semrecall.store.lanes import LockedLane
from semrecall.store.postgres.signals import signal
from semrecall.store.queue import counters, pending
from semrecall.store.queue.counters import BatchJudge, Changes, Pause
from semrecall.store.queue.pending import PendingLabel
from semrecall.worker.job import JobRun

_log = logging.getLogger(__name__)


@dataclass
class Stored:
    completed: bool = False
    """Some batch has nothing more pending with this judge."""
    pauses: dict[BatchJudge, tuple[Pause, float | None]] = field(default_factory=dict)


async def store_results(lane: LockedLane, job_runs: Sequence[JobRun]) -> Stored:
    result = Stored()
    if not job_runs:
        return result
    changes = Changes()
    for job_run in job_runs:
        changes[job_run.job.payer].add(job_run.spent)
    piece_grades = {piece: grade for it in job_runs for piece, grade in it.piece_grades.items()}
    await pieces.save(lane, piece_grades)
    by_job = {job_run.job.id: job_run for job_run in job_runs}
    # As they are now: other batches may have joined since the jobs were picked, or left.
    ended = [
        (label, by_job[job.id].answers[label.key])
        for job in await pending.remove(lane, by_job)
        for label in job.labels
    ]
    answered = [(piece.passage, grade.model) for piece, grade in piece_grades.items()]
    answered += [(label.key, answer.model) for label, answer in ended if isinstance(answer, Grade)]
    rerouted = await _rerouted(lane, answered)
    in_pieces = {piece.passage for piece in piece_grades}
    grades: dict[LabelKey, Grade] = {}
    withheld: dict[LabelKey, Grade] = {}
    failures: dict[LabelKey, Failure] = {}
    returned: list[PendingLabel] = []
    for label, answer in ended:
        wanting = label.waiting
        for key in wanting:
            changes[key].owed -= 1
        if pause := rerouted.get(label.key):
            result.pauses |= dict.fromkeys(wanting, (pause, None))
            returned.append(label)
            if isinstance(answer, Grade) and label.key not in in_pieces:
                withheld[label.key] = answer
        elif isinstance(answer, Grade):
            grades[label.key] = answer
            changes[wanting[0]].judged += 1
            for key in wanting[1:]:
                changes[key].cached += 1
        elif answer and answer.remedy is Remedy.FAIL_PAIR:
            failures[label.key] = answer
            for key in wanting:
                changes[key].failed += 1
        else:
            returned.append(label)
            if answer:
                pause = Pause(answer.error, answer.detail)
                result.pauses |= dict.fromkeys(wanting, (pause, answer.retry_after))

    await labels.save_grades(lane.connection, grades)
    await accepted_models.withhold(lane, withheld)
    await labels.save_failures(lane.connection, failures)
    await pending.put_back(lane, returned)
    await pending.put_back(
        lane, [label for label, _ in ended if label.key in failures], failed=True
    )
    result.completed = await counters.apply(lane.connection, changes)
    for key, (pause, retry_in) in result.pauses.items():
        await counters.set_pause(lane.connection, key, pause, retry_in)
        await pending.withdraw(lane, key)
        _log.info("judge paused", extra={"batch_id": key.batch_id, "code": pause.code})
    if result.pauses:
        await signal(lane.connection, lane.entrypoint)
    return result


async def _rerouted(
    lane: LockedLane, answered: Sequence[tuple[LabelKey, str]]
) -> dict[LabelKey, Pause]:
    """The pairs that another model answered than the judge's others."""
    accepted = await accepted_models.read_accepted(lane, {key.judge_id for key, _ in answered})
    pauses = {}
    for key, model in answered:
        # A purge may have taken the judge.
        if (known := accepted.get(key.judge_id, [model])) == []:
            await accepted_models.accept(lane, key.judge_id, model)
            known.append(model)
        if model not in known:
            pauses[key] = model_changed(model, known)
    return pauses


def model_changed(model: str, accepted: Sequence[str]) -> Pause:
    reason = (
        f"The provider has answered with {model}, but this judge's labels are from "
        f"{' and '.join(accepted)}. Resume with `accept_model` to mix them, or raise the judge's "
        "`revision` to buy all its labels again. If the provider has gone back to the old model, "
        "just resume."
    )
    return Pause("model_changed", reason, model)
