"""Labels, their imports and their exports as tables."""

from collections.abc import Sequence

from semrecall.core.wording import listing
from semrecall.render.table import Cell, Null, Table, counts, first_of, number
from semrecall.schemas.cache import CacheImportReport, Exported
from semrecall.schemas.labels import ImportReport, LabelledCandidate, SemanticNeighbors

_MOST_ROWS = 20


def imports_table(found: Sequence[ImportReport]) -> Table:
    counted = "imported changed unmatched"
    unmatched = any(report.unmatched for report in found)
    return Table(
        "",
        ["Source", *counted.title().split()],
        [[report.source, *counts(report, counted)] for report in found],
        [
            "Unmatched labels are for documents that are not candidates. They are kept, and "
            "count once those are."
        ]
        * unmatched,
    )


def cache_imports_table(found: Sequence[CacheImportReport]) -> Table:
    counted = "imported existing being_judged"
    unused = Null("no judge here has the same settings, so these labels are not used until one is")
    rows = [[r.fingerprint[:12], r.configured_as or unused, *counts(r, counted)] for r in found]
    header = ["Fingerprint", "Judge", "Imported", "Already here", "Being judged"]
    return Table("", header, rows, text_columns=(0, 1))


def labels_table(found: Sequence[LabelledCandidate]) -> Table:
    shown = found[:_MOST_ROWS]
    names = list(dict.fromkeys(name for item in shown for name in item.labels))

    def row(item: LabelledCandidate) -> list[Cell]:
        answers = (item.labels.get(name, {"grade": None}) for name in names)
        verdict = Null("undecided") if item.relevant is None else "yes" if item.relevant else "no"
        grades = (label.get("error") or number(label["grade"], None, "d") for label in answers)
        return [item.query_id, item.doc_id, str(item.rank), verdict, *grades]

    title = f"Labels{first_of(len(shown), len(found))}"
    header = ["Query", "Document", "Rank", "Relevant", *names]
    return Table(title, header, list(map(row, shown)), text_columns=(0, 1))


def neighbors_table(found: Sequence[SemanticNeighbors]) -> Table:
    rows = [[q.query_id, listing(q.neighbors), str(q.undecided)] for q in found[:_MOST_ROWS]]
    title = f"Queries{first_of(len(rows), len(found))}"
    return Table(title, ["Query", "Semantic neighbors", "Undecided"], rows, text_columns=(0, 1))


def exported_table(found: Sequence[Exported]) -> Table:
    rows = [[it.fingerprint[:12], it.model, it.rubric, f"{it.labels:,}"] for it in found]
    return Table("", ["Fingerprint", "Model", "Rubric", "Labels"], rows, text_columns=range(3))
