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
from semrecall.inputs.values import QueryIds, is_frame, to_groups, to_texts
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
    """Score a run by recall, Semantic Recall and Tolerant Recall. It needs no server or database.

    Args:
        truth: The results of an exact search. It may be FAISS's `(D, I)`, an array of ids,
            `{query: [ids]}`, `{query: [(id, score)]}`, `{query: [{"id": ..., "score": ...}]}`,
            `{query: {doc: score}}`, Chroma's result, a pandas or polars data frame, or a path.
        run: The results to score, in any of those forms.
        relevant: The labels, which only Semantic Recall needs: `{query: relevant ids}`,
            `{query: {doc: grade}}`, a data frame or a path. What they do not list is not relevant.
            Or an array of booleans or grades in the truth's shape, where NaN is undecided.
        relevant_from: The lowest grade that counts as relevant. Needed if a grade is above 1.
        scale: All valid grades. By default they are inferred from the labels.
        k: Score the top k. Needed if the run's lists and the truth's differ in length.
        tolerance: How much worse a hit may score than the neighbor that it replaces. 0.01 is 1%,
            and "auto" takes it from the gaps between the truth's scores.
        score_kind: What the scores mean, such as "similarity" or "l2". Tolerant Recall needs it.
        truth_score_kind: What the truth's scores mean, if that differs from `score_kind`.
        per_query: Add the figures of each query.
        analysis: Add the histogram of semantic neighbors, their scores and ranks, and Tolerant
            Recall at other tolerances.
        query_ids: The ids of an array's rows. By default they are "0", "1" and so on.
        doc_ids: The corpus's ids, in the order of its vectors. Integer hits are then row numbers.
        tags: A group for each query id, as in `{"q1": "billing"}`. It adds `by_tag`.
        weights: Each query's weight in the means: a dictionary by id, a list by row, a file of
            queries, or what `sample_queries` returns.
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
    texts: Mapping[Any, str | None] | None = None,
    weights: WeightsLike = None,
) -> Comparison | Comparisons[Comparison]:
    """Say whether `run` is better or worse than `baseline`. It needs no server or database.

    Name the arguments, since the first one is the truth: `compare(baseline=old, run=new,
    relevant=qrels, measures=["nDCG@10"])`. Those that are not listed here are as in `metrics`.

    Args:
        truth: The results of an exact search. Only the recalls need them.
        runs: Several runs, as a list or by name, instead of `run`. The result is then a list of
            comparisons, which prints as one table.
        measures: Classic measures such as "nDCG@10", or "recall", "semantic_recall" and
            "tolerant_recall". By default those three, or "nDCG@10" without a truth.
        drop_self_hits: Ignore each hit that has the same id as its query, as BEIR does.
        all_worse: List every query that got worse, not only the worst 100.
        texts: The queries' texts by id, to show in that list.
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
        texts=to_texts(texts, query_ids),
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
    """Score a run by nDCG and other classic measures, by the rules of trec_eval.

    It needs no server or database. The arguments that are not listed here are as in `metrics`.

    Args:
        qrels: The labels: `{query: {doc: grade}}`, `{query: relevant ids}`, a data frame or a path.
        measures: As ir-measures spells them, such as `["nDCG@10", "AP(rel=2)"]`.
        relevant_from: The lowest relevant grade for measures without a `(rel=N)`. By default 1.
        score_kind: What the run's scores mean. Needed if they are distances.
        drop_self_hits: Ignore each hit that has the same id as its query, as BEIR does.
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
    """Show how well judges and people agree with each other. It needs no server or database.

    Args:
        labels: Each judge's or person's labels, by name: `{query: {doc: grade}}`, a data frame or
            a path. A pair that one of them does not list counts as not labelled by that one.
        relevant_from: The lowest grade that counts as relevant: one for all, or one by name.
        scale: All valid grades. By default, those with the same `relevant_from` share a scale from
            0 to the highest grade among them.
        humans: The names of the people. They are compared with the rest, but are not on the panel.
        tags: A group for each query id, as in `{"q1": "billing"}`. It adds `by_tag`.
    """
    if not isinstance(labels, Mapping) or len(labels) < 2:
        raise InvalidInputError(
            "agreement needs a dictionary with the labels of two or more judges or people"
        )
    raters = to_raters({str(name): found for name, found in labels.items()}, scale)
    votes = to_votes(raters, relevant_from, [humans] if isinstance(humans, str) else humans)
    return agreeing.agreement(votes, tags=to_groups(tags, votes.query_ids))
