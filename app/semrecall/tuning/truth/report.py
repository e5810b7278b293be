"""Writes the exact neighbors and a rescored run, and reports on both."""

from pathlib import Path

from semrecall.client.display import Display
from semrecall.core.data.generated import generated_notes
from semrecall.core.data.run import Run
from semrecall.core.errors import InvalidInputError
from semrecall.core.tuning.results import TruthReport
from semrecall.formats.runs import run_format, save_run
from semrecall.tuning.truth.collection import Collection
from semrecall.tuning.truth.ids import row_number_notes
from semrecall.tuning.truth.neighbors import Neighbors, find_neighbors
from semrecall.tuning.truth.rescoring import rescore


def check_targets(
    output: Path | None, rescored: Path | None, run: str | None, *texts: Path | None
) -> None:
    """Before the search, which can take hours."""
    if output and output.resolve() in {Path(path).resolve() for path in (run, rescored) if path}:
        raise InvalidInputError(f"{output}: the truth would overwrite the run; name another file")
    for path in filter(None, (output, rescored)):
        if any(path.resolve() == text.resolve() for text in texts if text):
            raise InvalidInputError(f"{path} is one of the inputs; write to another file")
        if not path.parent.is_dir():
            raise InvalidInputError(f"{path}: there is no folder {path.parent}")
        if run_format(path) != "json" and path is rescored:
            raise InvalidInputError(
                f"{path}: name it .json. A TREC run is read in the order of its scores, so exact "
                "ones would re-rank it and make the index look better than it is"
            )


def find_truth(
    source: Collection | Neighbors,
    k: int | None,
    run: Run | None,
    *,
    output: Path | None,
    rescored: Path | None,
    dataset: str | None,
) -> tuple[TruthReport, Neighbors | None]:
    """It searches only if `output` or `dataset` wants the neighbors, and `source` lacks them."""
    collection = source.collection if isinstance(source, Neighbors) else source
    notes = [*source.notes] if isinstance(source, Neighbors) else []
    notes += generated_notes(collection.query_ids)
    notes += row_number_notes(collection.query_ids, collection.doc_ids)
    exact = rescore(collection, run) if run else None
    if exact and rescored:
        save_run(rescored, exact.run, "rescored")
    if exact and not exact.error:
        notes.append("The run has no scores of its own, so it has no score error.")
    found = None
    if output or dataset:
        found = (
            source if isinstance(source, Neighbors) else find_neighbors(source, k, Display(True))
        )
    if found and output:
        save_run(output, found.run(), "exact")
    report = TruthReport(
        queries=len(collection.queries),
        documents=len(collection.corpus),
        dimensions=collection.corpus.shape[1],
        metric=collection.metric,
        score_kind=collection.score_kind,
        k=found.rows.shape[1] if found else None,
        output=str(output) if output else None,
        dataset=dataset,
        rescored=str(rescored) if rescored else None,
        score_error=exact.error if exact else None,
        notes=notes,
    )
    return report, found
