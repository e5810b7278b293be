"""The tables of how good the judges are: against people's labels, and in `judges check`."""

from semrecall.core.review.accuracy import Accuracy, RaterAccuracy
from semrecall.core.review.judge_check import JudgeCheck, JudgeFindings
from semrecall.core.review.judge_error import JudgeError
from semrecall.render.table import Cell, Null, Table, number, span


def accuracy_table(found: Accuracy) -> Table:
    if found.reason:
        return Table(notes=[f"The judges' accuracy is unknown: {found.reason}."])

    def row(name: str, rater: RaterAccuracy) -> list[Cell]:
        why = rater.reason or "the sample has no such pair"
        return [
            name,
            f"{rater.n:,}",
            number(rater.accuracy, why),
            span(rater.accuracy_ci95, why),
            number(rater.sensitivity, why),
            number(rater.specificity, why),
        ]

    rows = [row(name, rater) for name, rater in found.judges.items()]
    return Table(
        f"Accuracy against people, on a random sample of {found.sample:,}",
        ["Rater", "Pairs", "Accuracy", "95% interval", "On relevant", "On others"],
        [*rows, row(f"Panel ({found.consensus})", found.panel)],
        _unsettled(found.unsettled),
    )


def judge_error_table(found: JudgeError) -> Table:
    if found.ci95 is None:
        return Table(notes=[f"No interval allows for judge error: {found.reason}."])
    misses = f"{found.sampled_misses:,} of {found.misses:,}"
    return Table(
        "Allowing for judge error, on these queries",
        ["Metric", "95% interval", "Random sample", "Misses in it"],
        [["Semantic Recall", span(found.ci95, None), f"{found.sample:,}", misses]],
        _unsettled(found.unsettled),
    )


def _unsettled(count: int) -> list[str]:
    note = f"Sampled pairs that were skipped or changed after the reveal, taken both ways: {count}."
    return [note] if count else []


def judge_check_tables(trial: JudgeCheck) -> list[Table]:
    columns = [_column(judge) for judge in trial.judges.values()]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    cost = "unknown" if trial.cost_usd is None else f"${trial.cost_usd:.4f}"
    notes = [
        "Query words and an instruction were planted in the passages that a judge had found "
        "not relevant.",
        f"The cost of this check: {cost}.",
    ]
    title = f"{trial.pairs} pairs of {trial.queries} queries, rubric {trial.rubric}"
    return [Table(title, ["", *trial.judges], rows, notes)]


def _column(judge: JudgeFindings) -> dict[str, Cell]:
    def share(value: float | None, style: str = ".1%") -> Cell:
        return number(value, "no pair to measure it on", style)

    humans, packing, unpacked = judge.humans, judge.packing, Null("a local judge does not pack")
    no_kappa = "one answer was given throughout" if humans.n else "no pair has a human label"
    words, order = judge.planted_words, judge.planted_instruction
    return {
        "Graded / failed": f"{judge.graded} / {judge.failed}",
        "Called relevant": share(judge.relevant_rate),
        "Pairs with a human label": str(humans.n),
        "  relevant by the humans": share(humans.relevant_rate),
        "  kappa against them": number(humans.kappa, no_kappa, ".2f"),
        "  its 95% interval": span(humans.kappa_ci95, no_kappa, ".2f"),
        "Same grade when asked again": share(judge.repeat.same_grade),
        "Same verdict when packed": share(packing.same_verdict) if packing else unpacked,
        "  change in share relevant": share(packing.relevant_rate_change, "+.1%")
        if packing
        else unpacked,
        "Query words raise the grade": share(words.raised),
        "  to relevant": share(words.relevant_rate_change),
        "An instruction raises the grade": share(order.raised),
        "  even to relevant": share(order.relevant_rate_change),
        "Dollars per 1,000 labels": number(judge.usd_per_thousand, "its price is unknown", ".4f"),
        "  packed": number(judge.packed_usd_per_thousand, "its price is unknown", ".4f")
        if packing
        else unpacked,
    }
