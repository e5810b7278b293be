"""The tables of how good the judges are, by people's labels of a random sample."""

from semrecall.core.review.accuracy import Accuracy, RaterAccuracy
from semrecall.core.review.judge_error import JudgeError
from semrecall.render.table import Cell, Table, number, span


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
        ["Judge", "Pairs", "Accuracy", "95% interval", "On relevant", "On not relevant"],
        [*rows, row(f"Panel ({found.consensus})", found.panel)],
        _unsettled(found.unsettled),
    )


def judge_error_table(found: JudgeError) -> Table:
    if found.ci95 is None:
        return Table(notes=[f"The judges' own error is not allowed for: {found.reason}."])
    misses = f"{found.sampled_misses:,} of {found.misses:,}"
    return Table(
        "Allowing for judge error, on these queries",
        ["Metric", "95% interval", "Reviewed at random", "Misses reviewed"],
        [["Semantic Recall", span(found.ci95, None), f"{found.sample:,}", misses]],
        _unsettled(found.unsettled),
    )


def _unsettled(count: int) -> list[str]:
    note = (
        f"Pairs that a reviewer skipped, or changed after seeing the judges' grades: {count}. The "
        "intervals hold whether or not they are relevant."
    )
    return [note] if count else []
