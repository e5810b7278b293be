"""An exact search and a tuning study as tables, and the winning setting as code."""

from itertools import compress

from semrecall.core.tuning.results import CostSaving, Pick, Setting, TruthReport, Tuning
from semrecall.core.wording import counted, percent, visible
from semrecall.render.runs import RECALL_NAMES
from semrecall.render.table import Cell, Null, Table, number, settings, span

FULL_NAMES = ("recall", "Semantic Recall", "Tolerant Recall")
_TOO_FEW = "too few queries to cross-validate"
_CHANGE = "+z.4f"
_LATENCY = "latency_ms"
_COSTS = {
    "bytes_read": ("Bytes read per query", "Bytes", ",.0f"),
    _LATENCY: ("Latency, ms", "Latency", ".3f"),
}
"""Each cost's long name, short name and format."""


def tuning_tables(tuning: Tuning) -> list[Table]:
    return [_picks(tuning), _savings(tuning), _settings(tuning), Table(notes=tuning.notes)]


def code_text(tuning: Tuning) -> str:
    """For the first of Semantic Recall, Tolerant Recall and recall that reaches the target."""
    picks = list(zip(FULL_NAMES, tuning.best, strict=True))
    for name, pick in (*picks[1:], picks[0]):
        if pick and pick.reached:
            title = f"For {percent(tuning.target)} {name}, in {tuning.language}:"
            return "\n".join([title, "", *map(visible, pick.code.splitlines())])
    return ""


def _cost(tuning: Tuning) -> tuple[str, str, str]:
    return _COSTS.get(tuning.cost, (tuning.cost.capitalize(), tuning.cost.capitalize(), ",.6g"))


def _picks(tuning: Tuning) -> Table:
    counts = list(tuning.frontier[0].counts)
    labels = [_cost(tuning)[0], *(name.replace("_", " ").capitalize() for name in counts)]
    labels += [] if tuning.cost == _LATENCY else [_COSTS[_LATENCY][0]]
    labels += [
        row
        for name in compress(FULL_NAMES, tuning.best)
        for row in (f"Held-out {name}", "  95% interval")
    ]
    columns = [
        _column(tuning, pick, counts) if pick else [Null(reason)] * len(labels)
        for pick, reason in zip(tuning.best, tuning.reasons, strict=True)
    ]
    scope = settings(tuning.k, tuning.queries.recall, tuning.tolerance)
    scope += f", {counted(tuning.trials, 'trial')}"
    return Table(
        f"{tuning.index} tuned for {percent(tuning.target)}: {scope}",
        ["Tuned for", *RECALL_NAMES],
        [list(row) for row in zip(labels, *columns, strict=True)],
        [
            "Each pick is the cheapest setting whose mean is at least two standard errors above "
            'the target. "Held-out" is what a setting picked this way scores on queries that '
            "were not used to pick it (five-fold cross-validation)."
        ],
    )


def _column(tuning: Tuning, pick: Pick, counts: list[str]) -> list[Cell]:
    cells: list[Cell] = [format(pick.cost, _cost(tuning)[2])]
    cells += [f"{pick.counts[name]:,.0f}" for name in counts]
    cells += [] if tuning.cost == _LATENCY else [f"{pick.latency_ms:.3f}"]
    why = (
        _TOO_FEW
        if pick.held_out.recall is None
        else "labels are missing for a setting that the cross-validation picked"
    )
    for mean, ends in compress(zip(pick.held_out, pick.held_out_ci95, strict=True), tuning.best):
        cells += [number(mean, why), span(ends, why if mean is None else _TOO_FEW)]
    return cells


def _savings(tuning: Tuning) -> Table:
    kinds = {
        "At the same target": tuning.savings.at_same_number,
        "At equal quality": tuning.savings.at_equal_quality,
    }
    rows = [
        [f"{kind}, {name}", *_saving(saving)]
        for kind, two in kinds.items()
        for name, saving, pick in zip(RECALL_NAMES[1:], two, [*tuning.best][1:], strict=True)
        if pick  # the table of picks says why there is none
    ]
    if not rows:
        return Table()
    target = percent(tuning.target)
    return Table(
        f"{_cost(tuning)[1]} saved against tuning for {target} recall",
        ["", "Saving", "Held out", "Held-out change in quality", "95% interval"],
        rows,
        [
            f"At the same target: tuned for {target} of that metric instead of {target} recall.",
            "At equal quality: tuned to score as well in that metric as the pick for recall "
            "does, with no safety margin.",
            "Held out: measured by cross-validation, whose picks may differ from those shown.",
        ],
    )


def _saving(found: CostSaving) -> list[Cell]:
    why = found.reason or _TOO_FEW
    return [
        number(found.saving, why, "z.1%"),
        number(found.held_out_saving, why, "z.1%"),
        number(found.held_out_difference, why, _CHANGE),
        span(found.held_out_difference_ci95, why, _CHANGE),
    ]


def _settings(tuning: Tuning) -> Table:
    names = [*RECALL_NAMES, *(f"Equal {name}" for name in RECALL_NAMES[1:])]
    rows = [
        [
            name if pick.reached else f"{name} (nearest)",
            _params(pick),
            format(pick.cost, _cost(tuning)[2]),
            *(number(mean, None) for mean in pick.in_sample),
        ]
        for name, pick in zip(names, (*tuning.best, *tuning.equal_quality), strict=True)
        if pick
    ]
    header = ["Tuned for", "Setting", _cost(tuning)[1], *RECALL_NAMES]
    title = "The picks, scored on the queries that were used to pick them" if rows else ""
    return Table(title, header, rows, text_columns=(0, 1))


def _params(setting: Setting) -> str:
    return " ".join(
        str(value) if name == "index" else f"{name}={value}"
        for name, value in setting.params.items()
    )


def truth_tables(report: TruthReport) -> list[Table]:
    title = (
        f"{report.queries:,} queries and {report.documents:,} documents of {report.dimensions:,} "
        f"dimensions, by {report.metric}"
    )
    kind = f"To use its scores, give `score_kind` {report.score_kind}."
    done = [
        report.output and f"The exact top {report.k} is in {report.output}. {kind}",
        report.dataset and f"The exact top {report.k} is stored in the dataset {report.dataset}.",
        report.rescored and f"The run with exact scores is in {report.rescored}. {kind}",
    ]
    tables = [Table(title, notes=[*filter(None, done), *report.notes])]
    if error := report.score_error:
        figures = error.median, error.p95, error.max, error.too_close
        header = ["Median", "95th percentile", "Largest", "Hits scored too well"]
        title = "The relative error of the run's own scores"
        tables.append(
            Table(title, header, [[f"{figure:,.2%}" for figure in figures]], text_columns=())
        )
    return tables
