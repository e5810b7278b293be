"""The tables of `judges check`, with a column for each candidate."""

from collections.abc import Callable, Mapping
from textwrap import wrap

from semrecall.core.data.rubric import GRADED
from semrecall.core.review.against_people import Difference, HumanAgreement
from semrecall.core.review.judge_check import JudgeCheck, JudgeFindings, WrongPair
from semrecall.core.wording import spent
from semrecall.render.table import Cell, Null, Table, first_of, number, span

_WRONG_SHOWN = 5
_WIDTH = 64
_COLUMNS = 4
_WITH_WRONG = 2
"""How many candidates have their wrong pairs printed."""
_CI = "  95% interval"
_BEHIND = "Kappa minus the best"
_NO_COST = "its price is unknown, or its server reports no tokens"
_Rows = list[tuple[str, Cell]]


def judge_check_tables(check: JudgeCheck) -> list[Table]:
    judges = check.judges
    one_rubric = len({it.rubric for it in judges.values()}) == 1
    title = f"{check.pairs:,} pairs of {check.queries:,} queries"
    tables = _by_judge(title + f", rubric {check.rubric}" * one_rubric, judges, _as_set)
    if check.best:
        tuned = {name: it for name, it in judges.items() if it.best_threshold}
        tables += _by_judge("With each judge's best threshold, cross-validated", tuned, _at_best)
    if any(it.repeat or it.packing or it.planted_words for it in judges.values()):
        tables += _probes(judges)
    erring = [name for name, it in judges.items() if it.wrong]
    erring.sort(key=lambda name: (name != check.best, len(judges[name].wrong)))
    tables += [_wrong(name, judges[name]) for name in erring[:_WITH_WRONG]]
    others = ["The other judges' wrong pairs are in the JSON output."] * (len(erring) > _WITH_WRONG)
    return [*tables, Table(notes=[*others, *check.notes, *_verdict(check)])]


def _by_judge(
    title: str, judges: Mapping[str, JudgeFindings], rows_of: Callable[[JudgeFindings], _Rows]
) -> list[Table]:
    """A few candidates to a table, so that it fits a terminal."""
    columns = [rows_of(judge) for judge in judges.values()]
    rows = [(cells[0][0], [cell for _, cell in cells]) for cells in zip(*columns, strict=True)]
    if len(judges) == 1 and _BEHIND in (names := [row[0] for row in rows]):
        del rows[names.index(_BEHIND) : names.index(_BEHIND) + 2]
    return [
        Table(
            "" if start else title,
            ["", *[*judges][start : start + _COLUMNS]],
            [[name, *cells[start : start + _COLUMNS]] for name, cells in rows],
        )
        for start in range(0, len(judges), _COLUMNS)
    ]


def _share(value: float | None, style: str = ".1%") -> Cell:
    return number(value, "no pair to measure it on", style)


def _as_set(judge: JudgeFindings) -> _Rows:
    no_price = _NO_COST if judge.graded else "it graded no pair"
    return [
        ("Graded / failed", f"{judge.graded} / {judge.failed}"),
        ("Relevant from", f"{judge.threshold:g}"),
        ("Called relevant", _share(judge.relevant_rate)),
        ("Pairs with a human label", str(judge.humans.n)),
        ("  people call relevant", _share(judge.humans.relevant_rate)),
        *_against_people(judge.humans, judge.from_best),
        ("Dollars per 1,000 labels", number(judge.usd_per_thousand, no_price, ".4f")),
        (_CI, span(judge.usd_per_thousand_ci95, None, ".4f")),
    ]


def _at_best(judge: JudgeFindings) -> _Rows:
    best = judge.best_threshold
    assert best
    line = best.line or Null("two grades leave no threshold to choose")
    return [("Line for semrecall.toml", line), *_against_people(best.humans, best.from_best)]


def _against_people(humans: HumanAgreement, behind: Difference | None) -> _Rows:
    why = "every pair got the same verdict" if humans.n else "no pair has a human label"
    figures = [
        ("Kappa", humans.kappa, humans.kappa_ci95),
        ("Precision", humans.precision, humans.precision_ci95),
        ("Recall", humans.recall, humans.recall_ci95),
    ]
    rows: _Rows = []
    for name, value, ends in figures:
        no_interval = None if value is None else "an interval needs two queries or more"
        rows += [(name, number(value, why, ".2f")), (_CI, span(ends, no_interval, ".2f"))]
    is_level = behind and behind.ci95 in (None, (0, 0)) and not behind.mean
    return [
        *rows,
        (_BEHIND, "0" if is_level else number(behind.mean if behind else None, why, "+.2f")),
        (_CI, "" if is_level else span(behind.ci95 if behind else None, None, "+.2f")),
    ]


def _probes(judges: Mapping[str, JudgeFindings]) -> list[Table]:
    packed = any(it.packing for it in judges.values())

    def rows_of(judge: JudgeFindings) -> _Rows:
        rows: _Rows = []
        if judge.repeat:
            rows.append(("Same grade when asked again", _share(judge.repeat.same_grade)))
        if packed:
            cells: list[Cell] = [
                Null("a judge that only gives scores is not tested for packing")
            ] * 3
            if judge.packing:
                cells = [
                    _share(judge.packing.same_verdict),
                    _share(judge.packing.relevant_rate_change, "+.1%"),
                    number(judge.packed_usd_per_thousand, _NO_COST, ".4f"),
                ]
            names = "Same verdict when packed", "  change in share relevant", "  dollars per 1,000"
            rows += zip(names, cells, strict=True)
        planted = {
            "Query words raise the grade": judge.planted_words,
            "An instruction raises the grade": judge.planted_instruction,
        }
        for name, shift in planted.items():
            if shift:
                rows.append((name, _share(shift.raised)))
                rows.append(("  to relevant", _share(shift.relevant_rate_change)))
        return rows

    return _by_judge("Probes", judges, rows_of)


def _wrong(name: str, judge: JudgeFindings) -> Table:
    shown = judge.wrong[:_WRONG_SHOWN]
    return Table(
        f"Where {name} disagrees with the people, the clearest cases first"
        + first_of(len(shown), len(judge.wrong)),
        ["People", "Judge", "Pair"],
        [row for pair in shown for row in _wrong_rows(pair)],
        text_columns=(0, 1, 2),
    )


def _wrong_rows(pair: WrongPair) -> list[list[Cell]]:
    people = "relevant" if pair.relevant else "not relevant"
    if pair.human_grade is not None:
        people += f" ({pair.human_grade:g})"
    judge = f"score {pair.score:.3g}" if pair.grade is None else f"grade {pair.grade}"
    lines = [
        *_lines("Query:", pair.query, 1),
        *_lines("Passage:", pair.passage, 3),
        *_lines("Reason:", pair.reason or "", 2),
    ]
    return [["", "", line] if n else [people, judge, line] for n, line in enumerate(lines)]


def _lines(name: str, text: str, most: int) -> list[str]:
    parts = wrap(" ".join(text.split())[: (most + 2) * _WIDTH], _WIDTH)
    if len(parts) > most:
        parts[most - 1 :] = [parts[most - 1] + "…"]
    return [f"{'' if n else name:9}{part}" for n, part in enumerate(parts)]


def _verdict(check: JudgeCheck) -> list[str]:
    notes = []
    if check.best and (best := (found := check.judges[check.best]).best_threshold):
        advice = f"Keep the threshold of judge {found.judge}." if best.line else ""
        if best.value != found.threshold:
            advice = (
                f"Add `{best.line}` to judge {found.judge} in semrecall.toml. No label has to be "
                "bought again."
            )
        if len(check.judges) > 1:
            rubrics = {it.rubric for it in check.judges.values()}
            rubric = f" and `rubric` {found.rubric}" * (rubrics != {GRADED.name})
            notes.append(f"Best: {check.best}. Use it with `judges` {found.judge}{rubric}.")
        notes += filter(None, [advice])
        level = [
            name
            for name, it in check.judges.items()
            if name != check.best and it.best_threshold and (behind := it.best_threshold.from_best)
            if behind.ci95 is None or behind.ci95[1] >= 0
        ]
        if level:
            notes.append(
                f"These labels do not show that {check.best} is better than {', '.join(level)}."
            )
    return [*notes, f"This check: {spent(check.cost_usd, check.known_cost_usd)}."]
