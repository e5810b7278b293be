"""Results on a dataset as tables, each with what it rests on."""

from dataclasses import replace

from semrecall.core.advice import reword
from semrecall.core.compare.results import Comparisons
from semrecall.core.wording import listing, percent
from semrecall.render.agreement import agreement_tables
from semrecall.render.comparisons import comparison_tables
from semrecall.render.review import accuracy_table, judge_error_table
from semrecall.render.runs import classic_tables, metrics_tables
from semrecall.render.table import Table
from semrecall.schemas.metrics import (
    Basis,
    DatasetAgreement,
    DatasetComparison,
    DatasetMeasures,
    DatasetMetrics,
)


def dataset_metrics_tables(reply: DatasetMetrics) -> list[Table]:
    notes = [reword(note, "python") for note in reply.notes]
    main, *rest = metrics_tables(replace(reply, notes=notes))
    return [main, judge_error_table(reply.judge_error), *rest, _basis(reply)]


def dataset_comparison_tables(
    reply: DatasetComparison | Comparisons[DatasetComparison],
) -> list[Table]:
    return comparison_tables(reply, _basis(reply[0] if isinstance(reply, list) else reply))


def dataset_measures_tables(reply: DatasetMeasures) -> list[Table]:
    return [*classic_tables(reply), _basis(reply)]


def dataset_agreement_tables(reply: DatasetAgreement) -> list[Table]:
    accuracy = [accuracy_table(reply.accuracy)] if reply.accuracy else []
    return [*agreement_tables(reply), *accuracy, _basis(reply)]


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
