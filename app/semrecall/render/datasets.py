"""Datasets, and what a purge removed, as tables."""

from collections.abc import Sequence

from semrecall.core.advice import reword
from semrecall.core.wording import listing
from semrecall.render.table import Table, counts, local_time
from semrecall.schemas.datasets import DatasetSummary, JudgeSummary, PurgeReport


def dataset_tables(found: DatasetSummary) -> list[Table]:
    return [datasets_table([found]), _raters(found)]


def datasets_table(found: Sequence[DatasetSummary]) -> Table:
    counted = "revision queries candidates"
    rows = [
        [d.name, d.rubric.name, d.score_kind or "", listing(d.panel), *counts(d, counted)]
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
    notes = [f"Deleted {local_time(found.archived_at)}."] if found.archived_at else []
    notes += [f"Consensus: {found.consensus}."] * (found.consensus != "majority")
    notes += (f"{name}: {reword(j.note, 'python')}" for name, j in found.judges.items() if j.note)
    return Table("", ["Source", "Details"], rows, notes, (0, 1))


def purge_table(found: PurgeReport) -> Table:
    rows = [
        ["Removed", *counts(found.removed, "texts labels imported_labels")],
        ["Kept for other datasets", *counts(found.kept, "texts labels"), ""],
    ]
    return Table("", ["", "Texts", "Judges' labels", "Imported labels"], rows)
