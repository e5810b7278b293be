"""An agreement report as tables, whose length grows with the raters and not with their pairs."""

from statistics import fmean

from semrecall.core.agreement.results import Agreement, PairAgreement, Statistics, TagAgreement
from semrecall.render.table import NO_TAG, ROWS, Cell, Table, first_of, number, span

_MOST_PAIRS = 15
_PAIRS_A_TAG = 3
_PAIR = ("Source", "With", "Shared", "Agreement", "Kappa", "95% interval", "Alpha on grades")
_NO_VARIATION = "the labels compared are all alike"


def agreement_tables(report: Agreement) -> list[Table]:
    tables = [_raters(report), *_pairs(report.pairs)]
    if len(report.panel) > 1:
        tables.append(_panel(report))
    elif report.by_tag:
        tables.append(_pairs_by_tag(report.by_tag))
    worst = [
        [query.query_id, f"{query.n:,}", f"{query.agreement:.3f}", f"{query.disputed:,}"]
        for query in report.per_query[:ROWS]
        if query.disputed
    ]
    if worst:
        title = f"Queries with the least agreement{first_of(len(worst), report.per_query_total)}"
        tables.append(Table(title, ["Query", "Candidates", "Agreement", "Disputed"], worst))
    return tables


def _raters(report: Agreement) -> Table:
    people = {name for name, rater in report.judges.items() if rater.kind == "human"}
    others = report.judges.keys() - people
    pairs: dict[str, list[PairAgreement]] = {name: [] for name in report.judges}
    for pair in report.pairs:
        for name, other in ((pair.a, pair.b), (pair.b, pair.a)):
            if pair.kappa is not None and other in others:
                pairs[name].append(pair)

    def mean_kappa(name: str) -> Cell:
        if others == {name}:
            return ""
        kappas, shared = [p.kappa or 0 for p in pairs[name]], [p.n for p in pairs[name]]
        return number(fmean(kappas, shared) if kappas else None, "no pair has a kappa")

    def with_people(name: str) -> Cell:
        why = "it shares no candidate with people, or those labels are all alike"
        return "" if name in people else number(report.kappa_with_people[name], why)

    columns, notes = {}, []
    # With two raters, either would only repeat their one pair.
    if others and len(report.judges) > 2:
        columns["Mean kappa"] = mean_kappa
        notes.append("Mean kappa is with the other models, weighted by how many labels they share.")
        if people:
            columns["Kappa with people"] = with_people
            notes.append("Kappa with people is with their majority verdict on each candidate.")
    rows = [
        [
            name,
            rater.kind if rater.in_panel or name in people else f"{rater.kind}, not on the panel",
            f"{rater.labels:,}",
            number(rater.relevant_rate, "no labels"),
            *(cell(name) for cell in columns.values()),
        ]
        for name, rater in report.judges.items()
    ]
    title = f"Agreement; queries: {report.queries:,}, candidates: {report.candidates:,}"
    header = ["Source", "Kind", "Labels", "Relevant", *columns]
    return Table(title, header, rows, notes, text_columns=(0, 1))


def _pairs(pairs: list[PairAgreement]) -> list[Table]:
    def table(title: str, chosen: list[PairAgreement]) -> Table:
        return Table(title, _PAIR, [_pair(pair) for pair in chosen], text_columns=(0, 1))

    if not pairs:
        return [Table(notes=["Agreement needs two sources that labelled the same candidate."])]
    ranked = sorted((p for p in pairs if p.kappa is not None), key=lambda p: p.kappa or 0)
    if len(pairs) <= _MOST_PAIRS or len(ranked) < ROWS:
        chosen = sorted(pairs, key=lambda pair: pair.kappa is None)[:_MOST_PAIRS]
        return [table(f"Pairs{first_of(len(chosen), len(pairs))}", chosen)]
    half = ROWS // 2
    return [
        table(f"Pairs with the highest kappa{first_of(half, len(pairs))}", ranked[::-1][:half]),
        table(f"Pairs with the lowest kappa{first_of(half, len(pairs))}", ranked[:half]),
    ]


def _pairs_by_tag(groups: list[TagAgreement]) -> Table:
    """Without a panel to report on. Of each tag, the few pairs that share the most labels."""
    rows = [
        [NO_TAG if by.tag is None else by.tag, *_pair(pair)]
        for by in groups
        for pair in sorted(by.pairs, key=lambda pair: -pair.n)[:_PAIRS_A_TAG]
    ]
    title = f"Pairs by tag{first_of(len(rows), sum(len(by.pairs) for by in groups))}"
    return Table(title, ["Tag", *_PAIR], rows, text_columns=(0, 1, 2)) if rows else Table()


def _pair(pair: PairAgreement) -> list[Cell]:
    why = _NO_VARIATION
    return [
        pair.a,
        pair.b,
        f"{pair.n:,}",
        number(pair.agreement, why),
        number(pair.kappa, why),
        span(pair.kappa_ci95, why if pair.kappa is None else "too few queries"),
        number(pair.graded_alpha, why if pair.scale else "no shared scale of grades"),
    ]


def _panel(report: Agreement) -> Table:
    why = "the labels are too few, or all alike"

    def row(name: str, found: Statistics) -> list[Cell]:
        alpha = found.krippendorff_alpha
        return [
            name,
            f"{found.complete:,}",
            number(found.fleiss_kappa, why),
            number(alpha, why),
            span(found.krippendorff_alpha_ci95, why if alpha is None else "too few queries"),
            number(found.graded_alpha, why if alpha is None else "no shared scale of grades"),
        ]

    tagged = (row(NO_TAG if by.tag is None else by.tag, by) for by in report.by_tag or [])
    header = [
        "Queries",
        "Labelled by all",
        "Fleiss' kappa",
        "Alpha",
        "95% interval",
        "Alpha on grades",
    ]
    return Table(f"The panel of {len(report.panel)}", header, [row("All", report), *tagged])
