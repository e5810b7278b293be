"""Batches and their estimates as tables."""

from collections.abc import Sequence

from semrecall.core.advice import reword
from semrecall.core.wording import counted, dollars, spent
from semrecall.render.table import Cell, Null, Table, counts, local_time
from semrecall.schemas.batches import (
    Batch,
    BatchEstimate,
    JudgeEstimate,
    JudgeProgress,
    Spending,
    describe_caps,
    describe_replaced,
)

_NO_PRICE = "a judge's price is unknown"
_NO_TOKENS = "the server reports no tokens, so each call counts against the cap at its worst case"


def spending(amount: Spending) -> str:
    return f"{counted(amount.calls, 'call')}, {dollars(amount.cost_usd)}"


def _cost(amount: float | None, *judges: JudgeProgress | JudgeEstimate) -> Cell:
    if amount is not None:
        return dollars(amount)
    return Null(_NO_PRICE if any(it.cap == "max_calls" for it in judges) else _NO_TOKENS)


def _batch_cost(found: Batch) -> Cell:
    if found.cost_usd is None and found.known_cost_usd:
        return spent(None, found.known_cost_usd)
    return _cost(found.cost_usd, *found.judges.values())


def status_of(found: Batch) -> str:
    """With the codes of its pauses, by which the manual lists what to do."""
    codes = dict.fromkeys(judge.pause_code for judge in found.judges.values() if judge.pause_code)
    return f"{found.status} ({', '.join(codes)})" if codes else found.status


def why_missing(found: Batch) -> str | None:
    """The cause alone, without the advice."""
    if found.reason:
        cause = found.reason.partition(". ")[0].removesuffix(".")
        return f"The judging is {status_of(found)}: {cause}."
    if found.labels.failed:
        codes = ", ".join(dict.fromkeys(it.error for it in found.failures or ()))
        return f"{counted(found.labels.failed, 'label')} failed{f' ({codes})' * bool(codes)}."
    return "The judging was cancelled." if found.status == "cancelled" else None


def batch_table(found: Batch) -> Table:
    counted = "total cached judged failed pending skipped"
    rows = [[name, *counts(j, counted), _cost(j.cost_usd, j)] for name, j in found.judges.items()]
    if len(rows) > 1:
        rows.append(["All", *counts(found.labels, counted), _batch_cost(found)])
    split = f" (the first of {len(found.ids)} parts)" if len(found.ids) > 1 else ""
    notes = {name: judge.paused or judge.held_back for name, judge in found.judges.items()}
    return Table(
        f"Batch {found.id}{split} of dataset {found.dataset}: {status_of(found)}",
        ["Judge", *counted.title().split(), "Cost"],
        rows,
        [f"{name}: {note}" for name, note in notes.items() if note]
        + [
            f"{it.judge}: {it.labels:,} failed as {it.error}. {reword(it.detail, 'python')}"
            for it in found.failures or ()
        ],
    )


def estimate_table(found: BatchEstimate) -> Table:
    counted = "total cached calls input_tokens output_tokens"
    limit = f"It pauses at {describe_caps(found)}."
    if found.refusal:
        limit = f"A real run would be refused, as {reword(found.refusal, 'python')}."
    notes = [f"In all: {spending(found)}. {limit}"]
    if found.labels.skipped and not found.at_most:
        notes.append(
            "Labels not bought, as their text is empty or they are bought only on demand: "
            f"{found.labels.skipped:,}."
        )
    notes += (reword(note, "python") for note in found.notes)
    if found.replaced:
        notes.append(describe_replaced(found))
    if found.at_most and found.at_most.calls > found.calls:
        notes.append(
            "Labels are bought in rounds, and that is the first. All rounds together: at most "
            f"{spending(found.at_most)}."
        )
    return Table(
        "Estimate, without any tokens that a model spends on thinking",
        ["Judge", "Labels", "Cached", "Calls", "Tokens in", "Tokens out", "Cost"],
        [[name, *counts(j, counted), _cost(j.cost_usd, j)] for name, j in found.judges.items()],
        notes,
    )


def batches_table(found: Sequence[Batch]) -> Table:
    counted = "judged failed pending"
    # Each comparison stores its texts by such a batch, which would bury those that buy.
    shown = [b for b in found if (b.strategy, b.status) != ("on_demand", "done")] or found
    hidden = len(found) - len(shown)
    notes = [f"Batches that only stored texts, which are left out: {hidden:,}."] if hidden else []
    rows = [
        [
            str(b.id),
            b.dataset or "",
            status_of(b),
            local_time(b.created_at),
            *counts(b.labels, counted),
            _batch_cost(b),
        ]
        for b in shown
    ]
    header = ["Batch", "Dataset", "Status", "Created", *counted.title().split(), "Cost"]
    return Table("", header, rows, notes, text_columns=range(4))
