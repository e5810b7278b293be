"""A pick among stored runs, and their history, as tables."""

from collections.abc import Mapping, Sequence

from semrecall.core.advice import reword
from semrecall.render.table import Cell, Null, Table, number, span
from semrecall.schemas.metrics import RunSummary
from semrecall.schemas.runs import Contender, History, PickedRun, RunPicks, ScoredVersion

_STYLE = ".4f"
_TOO_FEW = "too few queries to cross-validate"
_OPEN = (
    "? Missing labels will decide whether it meets the target, or whether enough queries have a "
    "semantic neighbor to tell."
)
_MARKS = {"meets": " *", "undecided": " ?"}


def runs_table(found: Sequence[RunSummary]) -> Table:
    rows = [
        [r.name, pairs(r.params), pairs(r.cost), str(r.revision), str(r.version)] for r in found
    ]
    headings = ["Run", "Parameters", "Cost", "Revision", "Version"]
    return Table("", headings, rows, text_columns=range(3))


def pairs(values: Mapping[str, object]) -> str:
    return " ".join(f"{name}={value}" for name, value in values.items())


def history_tables(history: History) -> list[Table]:
    if not history.runs:
        return [Table(notes=[f"Dataset {history.dataset} has no stored runs."])]
    has_k = any(run.k for run in history.runs)
    rows: list[list[Cell]] = [
        [
            f"{run.name}@{run.version}",
            f"{run.created_at:%Y-%m-%d %H:%M}",
            " ".join(f"{name}={_cost(cost)}" for name, cost in run.cost.items()),
            str(run.revision),
            *[str(run.k or "")] * has_k,
            *(_figure(run, name) for name in history.measures),
        ]
        for run in history.runs
    ]
    header = ["Run", "Stored (UTC)", "Cost", "Revision", *["k"] * has_k, *history.measures]
    notes = [
        f"{run.name}@{run.version} lacks {run.missing_queries:,} of the queries, which score 0."
        for run in history.runs
        if run.missing_queries
    ]
    title = f"Stored runs of dataset {history.dataset}"
    return [
        Table(
            title,
            header,
            rows,
            [*notes, *_legend(history.runs), *_reworded(history.notes)],
            (0, 1, 2),
        )
    ]


def pick_tables(picks: RunPicks) -> list[Table]:
    names, scope = list(picks.best), f", k = {picks.k}" if picks.k else ""
    is_open = any("undecided" in run.outcomes.values() for run in picks.runs)
    runs = {run.name: run for run in picks.runs}
    chosen = Table(
        f"The cheapest of {picks.trials:,} runs for a target of {picks.target:g}: dataset "
        f"{picks.dataset}, revision {picks.revision}{scope}",
        ["Measure", "Run", "Parameters", picks.cost, "Mean", "Held out", "95% interval"],
        [
            [
                name,
                *(_picked(best, runs[best.run], name) if best else [Null(picks.reasons[name])] * 6),
            ]
            for name, best in picks.best.items()
        ],
        text_columns=(0, 1, 2),
    )
    every = Table(
        "All runs",
        ["Run", picks.cost, *names],
        [
            [
                run.name,
                _cost(run.cost[picks.cost]) if picks.cost in run.cost else Null(run.reason),
                *(_marked(run, name) for name in names),
            ]
            for run in picks.runs
        ],
        [
            '* Meets the target: its mean is at least two standard errors above it. "Held out" '
            "is what a run picked this way scores on queries that were not used to pick it "
            "(five-fold cross-validation).",
            *[_OPEN] * is_open,
            *_legend(picks.runs),
            *_reworded(picks.notes),
        ],
    )
    return [chosen, every]


def _legend(runs: Sequence[ScoredVersion]) -> list[str]:
    estimated = any(found.estimated for run in runs for found in run.measures.values())
    return ["~ Estimated from a random sample of the labels."] * estimated


def _cost(amount: float) -> str:
    return f"{amount:,.0f}" if abs(amount) >= 1000 else f"{amount:.4g}"


def _reworded(notes: list[str]) -> list[str]:
    return [reword(note, "python") for note in notes]


def _picked(best: PickedRun, run: Contender, name: str) -> list[Cell]:
    mean = number(best.in_sample[name], None, _STYLE)
    return [
        best.run if best.reached else f"none (nearest: {best.run})",
        pairs(best.params),
        _cost(best.cost),
        _figure(run, name) if run.measures[name].estimated else mean,
        number(best.held_out[name], _TOO_FEW, _STYLE),
        span(best.held_out_ci95[name], _TOO_FEW, _STYLE),
    ]


def _marked(run: Contender, name: str) -> Cell:
    cell = _figure(run, name)
    return cell if isinstance(cell, Null) else cell + _MARKS.get(run.outcomes[name] or "", "  ")


def _figure(run: ScoredVersion, name: str) -> Cell:
    """The bounds, while missing labels leave a visible gap."""
    if (found := run.measures.get(name)) is None:
        return Null(run.reason)
    if found.estimated:
        return f"~{found.mean:{_STYLE}}"
    if found.bounds and (found.mean is None or found.bounds[1] - found.bounds[0] >= 5e-5):
        return span(found.bounds, None, _STYLE)
    return number(found.mean, found.reason, _STYLE)
