"""The public functions that need no server: `metrics`, `compare`, `evaluate` and `agreement`."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any, overload

from semrecall.core.agreement import report as agreeing
from semrecall.core.agreement.results import Agreement
from semrecall.core.compare.comparison import WITHOUT_TRUTH, ComparedRun, compare_runs
from semrecall.core.compare.measure_names import DEFAULT_MEASURES, classic_among, measure_names
from semrecall.core.compare.measures import Grading, classic_measures
from semrecall.core.compare.results import Comparison, Comparisons, Measures
from semrecall.core.data.ids import query_note
from semrecall.core.data.order import checked_truth
from semrecall.core.data.run import Run
from semrecall.core.data.scores import ScoreKind
from semrecall.core.errors import InvalidInputError
from semrecall.core.recall.evaluation import evaluate_recalls
from semrecall.core.recall.results import Metrics
from semrecall.core.recall.tolerant import DEFAULT_TOLERANCE, Tolerance
from semrecall.inputs.labels import QrelsLike, Scale, is_aligned, to_qrels, to_raters, to_relevance
from semrecall.inputs.raters import to_votes
from semrecall.inputs.runs import RunLike, Runs, named_runs, to_run
from semrecall.inputs.values import QueryIds, is_frame, to_groups
from semrecall.inputs.weights import WeightsLike, to_weights


def metrics(
    truth: RunLike,
    run: RunLike,
    relevant: QrelsLike | None = None,
    *,
    relevant_from: float | None = None,
    scale: Scale = None,
    k: int | None = None,
    tolerance: Tolerance = DEFAULT_TOLERANCE,
    score_kind: ScoreKind | None = None,
    truth_score_kind: ScoreKind | None = None,
    per_query: bool = False,
    analysis: bool = False,
    query_ids: QueryIds = None,
    doc_ids: QueryIds = None,
    tags: Mapping[Any, Any] | None = None,
    weights: WeightsLike = None,
) -> Metrics:
    """Recall, Semantic Recall and Tolerant Recall of an index's `run` against the exact `truth`.

    Each may be FAISS's `(D, I)`, an array of ids, a dictionary by query id, a data frame or a
    file. `relevant` is a boolean array aligned with the truth, each query's relevant ids, or
    graded qrels with `relevant_from`. Tolerant Recall needs scores and their `score_kind`, and
    `truth_score_kind` if the truth's are of another. `query_ids` names the rows of arrays,
    `doc_ids` the rows of the corpus that their hits are, and `tags` maps query ids to groups.
    `weights` has each query's weight in the means: by id, by row, or in a file of queries.
    """
    rows = query_ids, doc_ids
    exact = _to_truth(truth, relevant, truth_score_kind, score_kind, *rows)
    groups = to_groups(tags, exact.query_ids)
    result = evaluate_recalls(
        exact,
        to_run(run, "run", score_kind, *rows, fallback_kind=exact.score_kind),
        to_relevance(exact, relevant, relevant_from, scale, query_ids),
        k=k,
        tolerance=tolerance,
        per_query=per_query,
        analysis=analysis,
        tags=groups,
        weights=to_weights(weights, query_ids),
    )
    if groups:
        stray = sorted(groups.keys() - set(exact.query_ids))
        result.notes.extend(query_note("Keys of `tags` that are not queries of the truth", stray))
    return result


@overload
def compare(
    truth: RunLike | None = ..., baseline: RunLike = ..., *, runs: Runs, **options: Any
) -> Comparisons[Comparison]: ...
@overload
def compare(*inputs: RunLike | QrelsLike | None, **options: Any) -> Comparison: ...
def compare(  # type: ignore[misc]
    truth: RunLike | None = None,
    baseline: RunLike | None = None,
    run: RunLike | None = None,
    relevant: QrelsLike | None = None,
    *,
    runs: Runs | None = None,
    measures: str | Iterable[object] | None = None,
    relevant_from: float | None = None,
    scale: Scale = None,
    k: int | None = None,
    tolerance: Tolerance = DEFAULT_TOLERANCE,
    score_kind: ScoreKind | None = None,
    truth_score_kind: ScoreKind | None = None,
    drop_self_hits: bool = False,
    per_query: bool = False,
    all_worse: bool = False,
    query_ids: QueryIds = None,
    doc_ids: QueryIds = None,
    tags: Mapping[Any, Any] | None = None,
    texts: Mapping[str, str | None] | None = None,
    weights: WeightsLike = None,
) -> Comparison | Comparisons[Comparison]:
    """How `run` differs from `baseline`, paired by query: a `Comparison`. Inputs as for `metrics`.

    `measures` names recalls or classic measures, such as `"nDCG@10"`. Only the recalls need a
    `truth`. In place of `run`, `runs` takes several by name, and gives a list of comparisons.
    `all_worse` lists every query that got worse, and `texts` has the queries' texts for that list.
    """
    rows, given = (query_ids, doc_ids), named_runs(baseline, run, runs)
    default = WITHOUT_TRUTH if truth is None else ()
    names = list(default) if measures is None else measure_names(measures)
    exact = relevance = grading = None
    if relevant is not None and classic_among(names):
        if is_aligned(relevant):
            raise InvalidInputError(
                "relevant: the classic measures need labels by id, as in {query: {doc: grade}}"
            )
        relevant = to_qrels(relevant, "relevant", scale, query_ids)
        grading = Grading(relevant, None, relevant_from, drop_self_hits)
    if truth is not None:
        exact = _to_truth(truth, relevant, truth_score_kind, score_kind, *rows)
    kind = exact.score_kind if exact else None
    read = [
        replace(to_run(data, name, score_kind, *rows, fallback_kind=kind), name=name)
        for name, data in given
    ]
    if exact:
        relevance = to_relevance(exact, relevant, relevant_from, scale, query_ids)
    old, *new = (ComparedRun(one, exact, relevance) for one in read)
    found = compare_runs(
        old,
        new,
        names,
        grading,
        k=k,
        tolerance=tolerance,
        per_query=per_query,
        all_worse=all_worse,
        tags=to_groups(tags, (exact or read[0]).query_ids),
        texts=texts,
        weights=to_weights(weights, query_ids),
    )
    return found[0] if runs is None else found


def _to_truth(
    truth: RunLike,
    relevant: QrelsLike | None,
    own_kind: ScoreKind | None,
    run_kind: ScoreKind | None,
    *rows: QueryIds,
) -> Run:
    if is_frame(truth) and is_aligned(relevant):
        raise InvalidInputError(
            "relevant: an array cannot be lined up with a data frame, whose rows get sorted. "
            "Pass a frame with a `relevant` column"
        )
    return checked_truth(lambda: to_run(truth, "truth", own_kind, *rows, fallback_kind=run_kind))


def evaluate(
    qrels: QrelsLike,
    run: RunLike,
    measures: str | Iterable[object] = DEFAULT_MEASURES,
    *,
    relevant_from: float | None = None,
    scale: Scale = None,
    score_kind: ScoreKind | None = None,
    drop_self_hits: bool = False,
    per_query: bool = False,
    query_ids: QueryIds = None,
    doc_ids: QueryIds = None,
    weights: WeightsLike = None,
) -> Measures:
    """Classic measures, such as `["nDCG@10", "AP(rel=2)"]`, by trec_eval's rules.

    `qrels` is `{query: {doc: grade}}`, each query's relevant ids, a data frame or a file, and
    `run` is as for `metrics`. Distances need their `score_kind`. `drop_self_hits` drops a hit
    whose id is its query's, as BEIR does. `relevant_from` is the `rel` of measures that state none.
    """
    return classic_measures(
        Grading(to_qrels(qrels, "qrels", scale, query_ids), None, relevant_from, drop_self_hits),
        to_run(run, "run", score_kind, query_ids, doc_ids),
        measure_names(measures),
        per_query,
        to_weights(weights, query_ids),
    )


def agreement(
    labels: Mapping[str, QrelsLike],
    *,
    relevant_from: float | Mapping[str, float] | None = None,
    scale: Scale = None,
    humans: Collection[str] = (),
    tags: Mapping[Any, Any] | None = None,
) -> Agreement:
    """How far raters agree, from each one's qrels by name: a dictionary, a data frame or a file.

    A pair that a rater does not list is one that it did not label. Raters with the same
    `relevant_from` share a scale, by default from 0 to the highest grade among them.
    Those named in `humans` are compared with the others but stay out of the panel.
    """
    if not isinstance(labels, Mapping) or len(labels) < 2:
        raise InvalidInputError(
            "agreement needs a dictionary with the labels of two or more judges or people"
        )
    raters = to_raters({str(name): found for name, found in labels.items()}, scale)
    votes = to_votes(raters, relevant_from, [humans] if isinstance(humans, str) else humans)
    return agreeing.agreement(votes, tags=to_groups(tags, votes.query_ids))
