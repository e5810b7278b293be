"""How the service's replies look as tables."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from semrecall.core.advice import reword
from semrecall.core.compare.results import Comparisons
from semrecall.core.result import Result
from semrecall.core.wording import counted, dollars, listing, percent, spent
from semrecall.render.agreement import agreement_tables
from semrecall.render.comparisons import comparison_tables
from semrecall.render.review import accuracy_table, judge_error_table
from semrecall.render.runs import classic_tables, metrics_tables
from semrecall.render.stored_runs import history_tables, pairs, pick_tables
from semrecall.render.table import Cell, Null, Table, first_of, number
from semrecall.schemas.batches import (
    Batch,
    BatchEstimate,
    JudgeEstimate,
    JudgeProgress,
    Spending,
    describe_caps,
    describe_replaced,
)
from semrecall.schemas.cache import CacheImportReport, Exported
from semrecall.schemas.datasets import DatasetSummary, JudgeSummary, PurgeReport
from semrecall.schemas.labels import ImportReport, LabelledCandidate, SemanticNeighbors
from semrecall.schemas.metrics import (
    Basis,
    DatasetAgreement,
    DatasetComparison,
    DatasetMeasures,
    DatasetMetrics,
    RunSummary,
)
from semrecall.schemas.runs import History, RunPicks
from semrecall.schemas.values import Listing

_NO_PRICE = "a judge's price is unknown"
_NO_TOKENS = "the server reports no tokens, so each call counts against the cap at its worst case"
_MOST_ROWS = 20


def reply_tables(reply: Result) -> list[Table]:
    match reply:
        case DatasetMetrics():
            notes = [reword(note, "python") for note in reply.notes]
            main, *rest = metrics_tables(replace(reply, notes=notes))
            return [main, judge_error_table(reply.judge_error), *rest, _basis(reply)]
        case DatasetComparison() | Comparisons():
            return comparison_tables(reply, _basis(reply[0] if isinstance(reply, list) else reply))
        case DatasetMeasures():
            return [*classic_tables(reply), _basis(reply)]
        case DatasetAgreement():
            accuracy = [accuracy_table(reply.accuracy)] if reply.accuracy else []
            return [*agreement_tables(reply), *accuracy, _basis(reply)]
        case RunPicks():
            return pick_tables(reply)
        case History():
            return history_tables(reply)
        case Batch():
            return [_batch(reply)]
        case BatchEstimate():
            return [_estimate(reply)]
        case DatasetSummary():
            return [_datasets([reply]), _raters(reply)]
        case PurgeReport():
            return [_purge(reply)]
        case Listing():
            return [_list(reply) if reply else Table(notes=["There are none."])]
    return [_list([reply])]


def _list(items: Sequence[object]) -> Table:
    by_kind: dict[type, Callable[[Any], Table]] = {
        Batch: _batches,
        CacheImportReport: _cache_imports,
        DatasetSummary: _datasets,
        Exported: _exported,
        ImportReport: _imports,
        LabelledCandidate: _labels,
        RunSummary: _runs,
        SemanticNeighbors: _neighbors,
    }
    return next(table for kind, table in by_kind.items() if isinstance(items[0], kind))(items)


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


def _counts(source: object, names: str) -> list[Cell]:
    return [f"{getattr(source, name):,}" for name in names.split()]


def _time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


def _batch(found: Batch) -> Table:
    counted = "total cached judged failed pending skipped"
    rows = [[name, *_counts(j, counted), _cost(j.cost_usd, j)] for name, j in found.judges.items()]
    if len(rows) > 1:
        rows.append(["All", *_counts(found.labels, counted), _batch_cost(found)])
    split = f" (the first of {len(found.ids)} parts)" if len(found.ids) > 1 else ""
    notes = {name: judge.paused or judge.held_back for name, judge in found.judges.items()}
    return Table(
        f"Batch {found.id}{split} of dataset {found.dataset}: {found.status}",
        ["Judge", *counted.title().split(), "Cost"],
        rows,
        [f"{name}: {note}" for name, note in notes.items() if note]
        + [
            f"{it.judge}: {it.labels:,} failed as {it.error}. {reword(it.detail, 'python')}"
            for it in found.failures or ()
        ],
    )


def _estimate(found: BatchEstimate) -> Table:
    counted = "total cached calls input_tokens output_tokens"
    notes = [f"In all: {spending(found)}. It pauses at {describe_caps(found)}."]
    if found.labels.skipped and not found.at_most:
        notes.append(
            "Labels not bought, as their text is empty or they are bought only on demand: "
            f"{found.labels.skipped:,}."
        )
    notes += (reword(note, "python") for note in found.notes)
    if found.replaced:
        notes.append(describe_replaced(found))
    if found.at_most:
        notes.append(
            "Labels are bought in rounds, and that is the first. All rounds together: at most "
            f"{spending(found.at_most)}."
        )
    return Table(
        "Estimate, without any tokens that a model spends on thinking",
        ["Judge", "Labels", "Cached", "Calls", "Tokens in", "Tokens out", "Cost"],
        [[name, *_counts(j, counted), _cost(j.cost_usd, j)] for name, j in found.judges.items()],
        notes,
    )


def _batches(found: Sequence[Batch]) -> Table:
    counted = "judged failed pending"
    rows = [
        [
            str(b.id),
            b.dataset or "",
            b.status,
            _time(b.created_at),
            *_counts(b.labels, counted),
            _batch_cost(b),
        ]
        for b in found
    ]
    header = ["Batch", "Dataset", "Status", "Created", *counted.title().split(), "Cost"]
    return Table("", header, rows, text_columns=range(4))


def _datasets(found: Sequence[DatasetSummary]) -> Table:
    counted = "revision queries candidates"
    rows = [
        [d.name, d.rubric.name, d.score_kind or "", listing(d.panel), *_counts(d, counted)]
        for d in found
    ]
    header = ["Dataset", "Rubric", "Scores", "Panel", *counted.title().split()]
    return Table("", header, rows, text_columns=range(4))


def _raters(found: DatasetSummary) -> Table:
    def least(judge: JudgeSummary) -> str:
        return str(judge.relevant_from) if judge.cutoff is None else f"a score of {judge.cutoff:g}"

    rows = [
        [name, f"{judge.provider}/{judge.model}, relevant from {least(judge)}"]
        for name, judge in found.judges.items()
    ]
    rows += (
        [name, f"{s.labels:,} {s.kind} labels on {list(s.scale)}, relevant from {s.relevant_from}"]
        for name, s in found.sources.items()
    )
    notes = [f"Deleted {_time(found.archived_at)}."] if found.archived_at else []
    notes += (f"{name}: {reword(j.note, 'python')}" for name, j in found.judges.items() if j.note)
    return Table("", ["Source", "Details"], rows, notes, (0, 1))


def _runs(found: Sequence[RunSummary]) -> Table:
    rows = [
        [r.name, pairs(r.params), pairs(r.cost), str(r.revision), str(r.version)] for r in found
    ]
    headings = ["Run", "Parameters", "Cost", "Revision", "Version"]
    return Table("", headings, rows, text_columns=range(3))


def _purge(found: PurgeReport) -> Table:
    rows = [
        ["Removed", *_counts(found.removed, "texts labels imported_labels")],
        ["Kept for other datasets", *_counts(found.kept, "texts labels"), ""],
    ]
    return Table("", ["", "Texts", "Judges' labels", "Imported labels"], rows)


def _imports(found: Sequence[ImportReport]) -> Table:
    counted = "imported changed unmatched"
    unmatched = any(report.unmatched for report in found)
    return Table(
        "",
        ["Source", *counted.title().split()],
        [[report.source, *_counts(report, counted)] for report in found],
        [
            "Unmatched labels are for documents that are not candidates. They are kept, and "
            "count once those are."
        ]
        * unmatched,
    )


def _cache_imports(found: Sequence[CacheImportReport]) -> Table:
    counted = "imported existing being_judged"
    unused = Null("no judge here has the same settings, so these labels are not used until one is")
    rows = [[r.fingerprint[:12], r.configured_as or unused, *_counts(r, counted)] for r in found]
    header = ["Fingerprint", "Judge", "Imported", "Already here", "Being judged"]
    return Table("", header, rows, text_columns=(0, 1))


def _labels(found: Sequence[LabelledCandidate]) -> Table:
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


def _neighbors(found: Sequence[SemanticNeighbors]) -> Table:
    rows = [[q.query_id, listing(q.neighbors), str(q.undecided)] for q in found[:_MOST_ROWS]]
    title = f"Queries{first_of(len(rows), len(found))}"
    return Table(title, ["Query", "Semantic neighbors", "Undecided"], rows, text_columns=(0, 1))


def _exported(found: Sequence[Exported]) -> Table:
    rows = [[it.fingerprint[:12], it.model, it.rubric, f"{it.labels:,}"] for it in found]
    return Table("", ["Fingerprint", "Model", "Rubric", "Labels"], rows, text_columns=range(3))


def _basis(found: Basis) -> Table:
    notes = [
        f"Dataset {found.dataset}, revision {found.revision}; consensus: {found.consensus}; "
        f"panel: {listing(found.panel) or 'empty'}."
    ]
    if found.consensus_note:
        notes.append(found.consensus_note)
    if found.tie_share is not None and found.human_share is not None:
        notes.append(
            f"Candidates that are relevant by a tied vote: {percent(found.tie_share)}. Decided by "
            f"people: {percent(found.human_share)}."
        )
    if found.unmatched:
        notes.append(
            f"Imported labels left out, as their documents are not candidates: {found.unmatched:,}."
        )
    if found.biased_subset and found.labelled_share:
        notes.append(
            f"The judges have labelled {percent(found.labelled_share)} of the candidates, and "
            "those are not a random sample. Agreement and rates on them may not hold for the "
            "rest."
        )
    return Table(notes=notes)
