"""The tables of runs beside a baseline."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import inf

from semrecall.core.bootstrap import Interval
from semrecall.core.compare.measure_names import classic_among
from semrecall.core.compare.results import Comparison, Difference, QueryDifference
from semrecall.core.compare.verdicts import p_text
from semrecall.core.recall.estimates import WIDEST_BOUNDS
from semrecall.core.wording import percent
from semrecall.render.table import NO_TAG, ROWS, Cell, Null, Table, first_of, number, settings, span

_CHANGE = "+.4f"
_SHORT_ROWS = 5
_TEXT_WIDTH = 60
_TITLES = {
    "recall": "Recall",
    "semantic_recall": "Semantic Recall",
    "tolerant_recall": "Tolerant Recall",
}
_TESTED = ["Difference", "Bounds", "95% interval", "p", "Better", "Worse"]

Compared = Comparison | Sequence[Comparison]


def comparison_tables(found: Compared, *basis: Table) -> list[Table]:
    """They end with each run's verdict."""
    compared = _as_list(found)
    return [*_figures(compared, ROWS), *basis, *(Table(one.verdict) for one in compared)]


def short_tables(found: Compared) -> list[Table]:
    compared = _as_list(found)
    return [*(Table(one.verdict) for one in compared), *_figures(compared, _SHORT_ROWS)]


def _as_list(found: Compared) -> Sequence[Comparison]:
    return [found] if isinstance(found, Comparison) else found


def _figures(compared: Sequence[Comparison], worst: int) -> Iterator[Table]:
    names = [
        name
        for name in compared[0].all_measures()
        if name in compared[0].measures or any(one.all_measures()[name].bounds for one in compared)
    ]
    yield _main(compared, names)
    if compared[0].by_tag:
        yield _by_tag(compared, names)
    yield from (_worse(one, names, worst) for one in compared if one.worse_queries)
    shared = [note for note in compared[0].notes if all(note in one.notes for one in compared)]
    own = (
        f"{one.run_name}: {note.removeprefix('Run: ').removeprefix(f'{one.run_name}: ')}"
        for one in compared
        for note in one.notes
        if note not in shared
    )
    yield Table(notes=[*shared, *own])


def _title(name: str) -> str:
    return _TITLES.get(name, name)


def _main(compared: Sequence[Comparison], names: Sequence[str]) -> Table:
    def side(name: str, mean: Cell, tested: list[Cell], judged: float | None) -> list[Cell]:
        return [name, mean, *tested, "" if judged is None else percent(judged)]

    first, rows = compared[0], list[list[Cell]]()
    for name in names:
        above = None
        for one in compared:
            found = one.all_measures()[name]
            old = _mean(found, found.baseline, found.baseline_bounds, found.baseline_reason)
            baseline = side(one.baseline_name, old, [""] * len(_TESTED), found.baseline_judged)
            # Runs of other revisions can share other queries with the baseline.
            rows += [[_title(name), *baseline]] * (baseline != above)
            new, above = _mean(found, found.run, found.run_bounds, found.run_reason), baseline
            rows.append([_title(name), *side(one.run_name, new, _tested(found), found.run_judged)])
    notes = [
        f"{_title(name)} is left out: {found.reason}."
        for name, found in first.all_measures().items()
        if name not in names
    ]
    if any(row[4] for row in rows):
        notes.append("Bounds: where the difference can end up once the missing labels are in.")
    if len(compared) > 1:
        notes.append(f"Each p is corrected for comparing {len(compared)} runs.")
    if any(
        found.better == found.worse == 0 and found.ci95
        for one in compared
        for found in map(one.all_measures().__getitem__, names)
    ):
        notes.append("Where no query differs, the interval is what other queries could still show.")
    scope = settings(first.k, first.queries, first.tolerance)
    having = min((first.measures[name].queries for name in classic_among(names)), default=inf)
    if having < first.queries:
        scope += f", of which {having:,} have labels so far"
    header = ["Measure", "Run", "Mean", *_TESTED, "Hits judged"]
    return _without_blanks(Table(f"Against {first.baseline_name}: {scope}", header, rows, notes), 2)


def _mean(of: Difference, mean: float | None, bounds: Interval | None, reason: str | None) -> Cell:
    # A reader would subtract two means, and so get the difference that is withheld.
    is_open = of.mean is None and bounds and bounds[1] - bounds[0] > WIDEST_BOUNDS
    return span(bounds, reason) if mean is None or is_open else f"{mean:.4f}"


def _tested(found: Difference) -> list[Cell]:
    is_open = found.bounds and found.bounds[0] < found.bounds[1]
    why = "labels are missing" if found.bounds else found.reason
    return [
        number(found.mean, why, _CHANGE),
        span(found.bounds, None, _CHANGE) if is_open else "",
        span(found.ci95, why if found.mean is None else "too few queries", _CHANGE),
        Null(why) if found.p is None else p_text(found.p),
        number(found.better, why, ",d"),
        number(found.worse, why, ",d"),
    ]


def _by_tag(compared: Sequence[Comparison], names: Sequence[str]) -> Table:
    rows = [
        [_title(name), one.run_name, tag, f"{found.queries:,}", *_tested(found)]
        for name in names
        for one in compared
        for group in one.by_tag or ()
        for tag, found in [(NO_TAG if group.tag is None else group.tag, group.all_measures()[name])]
    ]
    header = ["Measure", "Run", "Tag", "Queries", *_TESTED]
    notes = ["Each p is corrected for the number of tag values too."]
    return _without_blanks(Table("By tag", header, rows, notes), 3)


def _worse(one: Comparison, names: Sequence[str], most: int) -> Table:
    def cell(query: QueryDifference, name: str) -> Cell:
        value = query.measures[name] if name in query.measures else getattr(query, name)
        if value is not None:
            return f"{value:+.3f}"
        if name == "semantic_recall":
            return span(query.semantic_recall_bounds, "no semantic neighbor", "+.3f")
        return span(query.bounds.get(name), "it has no figure", "+.3f")

    def text(query: QueryDifference) -> str:
        words = " ".join((query.text or "").split())
        return words if len(words) <= _TEXT_WIDTH else words[: _TEXT_WIDTH - 1] + "…"

    rows = [
        [query.query_id, text(query), *(cell(query, name) for name in names)]
        for query in one.worse_queries[:most]
    ]
    where = f" in {one.run_name}" if one.runs_compared > 1 else ""
    title = f"Queries that got worse{where}{first_of(len(rows), one.worse_total)}"
    return _without_blanks(Table(title, ["Query", "Text", *map(_title, names)], rows), 2)


def _without_blanks(table: Table, text_columns: int) -> Table:
    """Leaves out the columns that say nothing. The first few are text."""
    kept = [column for column in range(len(table.header)) if any(r[column] for r in table.rows)]
    return replace(
        table,
        header=[table.header[column] for column in kept],
        rows=[[row[column] for column in kept] for row in table.rows],
        text_columns=range(sum(column < text_columns for column in kept)),
    )
