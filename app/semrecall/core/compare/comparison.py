"""Compares runs with a baseline on any measures: the recalls, the classic ones, or both."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from semrecall.core.arrays import Bools, Floats, Ints, defined, rows_by_tag
from semrecall.core.compare.differences import recall_differences
from semrecall.core.compare.measure_names import RECALLS, classic_among
from semrecall.core.compare.measures import ClassicMeasures, Grading, on_queries
from semrecall.core.compare.results import (
    Comparison,
    Comparisons,
    Difference,
    Differences,
    QueryDifference,
    TagDifferences,
)
from semrecall.core.compare.scores import Scores, recall_scores
from semrecall.core.compare.verdicts import BEATEN_TRUTH, Paired, differences, sentence
from semrecall.core.data.ids import query_note
from semrecall.core.data.qrels import Relevance
from semrecall.core.data.run import Run
from semrecall.core.data.scores import ScoreKind
from semrecall.core.errors import InvalidInputError
from semrecall.core.recall.evaluation import notes_on
from semrecall.core.recall.layout import lay_out
from semrecall.core.recall.measurement import Measurement, measure
from semrecall.core.recall.sampled import Samplings
from semrecall.core.recall.tolerant import DEFAULT_TOLERANCE, Tolerance
from semrecall.core.weights import Weights, aligned, weights_notes

WORSE_QUERIES = 100
WITHOUT_TRUTH = ("nDCG@10",)
"""What runs are compared on by default, if they have no recalls."""
_BY_IMPORTANCE = ("semantic_recall", "tolerant_recall", "recall")


@dataclass(frozen=True)
class ComparedRun:
    """A run, with what its recalls are scored against."""

    run: Run
    truth: Run | None = None
    relevance: Relevance | None = None
    query_ids: Collection[str] | None = None
    """If it belongs to a revision of its own, that revision's. It is compared only on these."""
    grading: Grading | None = None
    """Its own labels, if texts that it searched have changed since."""
    wordings: Mapping[str, bytes] = field(default_factory=dict)
    """For the queries among those texts, the hash of the text that it was given."""

    @cached_property
    def as_baseline(self) -> dict[object, Measurement]:
        """By its options, so that it is scored once for any number of comparisons."""
        return {}

    def reworded(self, other: "ComparedRun") -> set[str]:
        """The queries that share only their id with the other's."""
        return {query_id for query_id, _ in self.wordings.items() ^ other.wordings.items()}

    def hits_beside(self, other: "ComparedRun") -> Run:
        """Its hits for the queries that are the same for both."""
        return on_queries(self.run, set(self.run.query_ids) - self.reworded(other))


class _Graded(NamedTuple):
    """A run among those that have the same labels."""

    classic: ClassicMeasures
    position: int


@dataclass
class _Pair:
    """What is known so far of one run beside the baseline."""

    measures: dict[str, Paired] = field(default_factory=dict)
    lacking: set[str] = field(default_factory=set)
    """The queries for which only the run has hits."""
    notes: list[str] = field(default_factory=list)
    k: int | None = None
    tolerance: float | None = None
    score_kind: ScoreKind | None = None


def score_runs(
    runs: Sequence[ComparedRun],
    measures: Sequence[str],
    grading: Grading | None = None,
    k: int | None = None,
    tolerance: Tolerance = DEFAULT_TOLERANCE,
    weights: Weights | None = None,
    samplings: Samplings | None = None,
) -> list[dict[str, Scores]]:
    """For each run and measure, every query's figure with its bounds."""
    found: list[dict[str, Scores]] = [{} for _ in runs]
    if len(names := classic_among(measures)) < len(measures):
        _check_has_truth(runs[0], measures)
        measured = (_measure(one, one.run, k, tolerance, weights) for one in runs)
        found = [recall_scores(one, samplings) for one in measured]
    if names:
        graded = _classic(grading, runs, names)
        for one, (classic, at), scores in zip(runs, graded, found, strict=True):
            own = _shared(classic.query_ids, one)
            scores |= {name: classic.scores(at, name).of_queries(own) for name in names}
    return [{name: scores[name].weighted(weights) for name in measures} for scores in found]


def compare_runs(
    baseline: ComparedRun,
    runs: Sequence[ComparedRun],
    measures: Sequence[str] = (),
    grading: Grading | None = None,
    *,
    k: int | None = None,
    tolerance: Tolerance = DEFAULT_TOLERANCE,
    per_query: bool = False,
    all_worse: bool = False,
    tags: Mapping[str, str] | None = None,
    texts: Mapping[str, str | None] | None = None,
    weights: Weights | None = None,
) -> Comparisons[Comparison]:
    """Paired by query. `tags` has each query's group, and `texts` its text."""
    pairs, names = [_Pair() for _ in runs], classic_among(measures)
    recalls_wanted = not measures or len(names) < len(measures)
    if recalls_wanted:
        _check_has_truth(baseline, measures)
    if baseline.truth is None and k is not None:
        raise InvalidInputError(
            f"`k` applies only to the recalls. A classic measure names its depth, as in nDCG@{k}"
        )
    if baseline.truth:
        try:
            pairs = list(_pair_recalls(baseline, runs, k, tolerance))
        except InvalidInputError as error:
            if recalls_wanted:
                raise
            pairs = [_Pair(notes=[f"The recalls are left out: {error}."]) for _ in runs]
    if names:
        old, *graded = _classic(grading, [baseline, *runs], names)
        for pair, run, new in zip(pairs, runs, graded, strict=True):
            _add_classic(pair, old, new, {*_shared(old.classic.query_ids, baseline, run)})
    shared = [_align(pair, baseline, run, weights) for pair, run in zip(pairs, runs, strict=True)]
    overall = differences([pair.measures for pair in pairs])
    by_tag = _by_tag(pairs, shared, measures, tags) if tags is not None else [None] * len(runs)

    results = Comparisons[Comparison]()
    for run, pair, found, groups in zip(runs, pairs, overall, by_tag, strict=True):
        changes = {name: paired.change for name, paired in pair.measures.items()}
        worse = _worst_first([changes[name] for name in measures or _BY_IMPORTANCE])
        listed = _by_query(changes, measures, worse[: None if all_worse else WORSE_QUERIES], texts)
        rows = np.flatnonzero((_any(changes) | bool(pair.k)) & per_query)
        every = _by_query(changes, measures, rows, texts)
        results.append(
            Comparison(
                **vars(_gathered(pair.measures, found, measures)),
                baseline_name=baseline.run.name,
                run_name=run.run.name,
                runs_compared=len(runs),
                verdict=sentence(baseline.run.name, run.run.name, found, measures),
                k=pair.k,
                tolerance=pair.tolerance,
                score_kind=pair.score_kind,
                by_tag=groups,
                worse_queries=listed,
                worse_total=len(worse),
                missing_from_baseline=sorted(pair.lacking),
                per_query={query.query_id: query for query in every} if per_query else None,
                notes=list(dict.fromkeys(pair.notes)),
            )
        )
    return results


def _check_has_truth(one: ComparedRun, measures: Sequence[str]) -> None:
    if one.truth is None:
        wanted = next((name for name in measures if name in RECALLS), "a recall")
        raise InvalidInputError(
            f"{wanted} needs the exact search's results as the truth. Without them, name a "
            f"classic measure, such as nDCG@10, or R@10 for the share of relevant documents found"
        )


def _classic(
    grading: Grading | None, runs: Sequence[ComparedRun], names: Sequence[str]
) -> list[_Graded]:
    if grading is None:
        raise InvalidInputError(f"{names[0]} needs relevance labels, and none are given")
    found: dict[int, _Graded] = {}
    for first in {id(one.grading): one for one in runs}.values():
        rows = [row for row, one in enumerate(runs) if one.grading is first.grading]
        beside = [one.hits_beside(first) for one in runs if one.grading is not first.grading]
        own = [runs[row].run for row in rows]
        classic = ClassicMeasures(first.grading or grading, own, names, beside)
        if left_out := [name for name in names if name not in classic.names]:
            raise InvalidInputError(f"{left_out[0]} cannot be used. {classic.notes[0]}")
        found |= {row: _Graded(classic, position) for position, row in enumerate(rows)}
    return [found[row] for row in range(len(runs))]


def _measure(
    one: ComparedRun,
    beside: Run,
    k: int | None,
    tolerance: Tolerance,
    weights: Weights | None = None,
) -> Measurement:
    assert one.truth
    truth = one.truth.assuming(beside.score_kind or one.run.score_kind)
    return measure(lay_out(truth, one.run, one.relevance, k), tolerance, weights)


def _pair_recalls(
    baseline: ComparedRun, runs: Sequence[ComparedRun], k: int | None, tolerance: Tolerance
) -> Iterator[_Pair]:
    kinds = next((one.run for one in (*runs, baseline) if one.run.score_kind), baseline.run)
    for one in runs:
        # A run goes first, so that what still fails afterwards is the baseline's fault.
        try:
            new = _measure(one, kinds, k, tolerance)
        except InvalidInputError as error:
            error.args = (f"with {one.run.name} as the run: {error}",) if runs[1:] else error.args
            raise
        one_truth = one.truth is baseline.truth
        if not one_truth and tolerance == "auto" and new.tolerance is not None:
            tolerance = new.tolerance
        try:
            options = kinds.score_kind, k, new.tolerance
            if (old := baseline.as_baseline.get(options)) is None:
                old = baseline.as_baseline[options] = _measure(baseline, kinds, k, tolerance)
        except InvalidInputError as error:
            raise InvalidInputError(f"with the baseline as the run: {error}") from None
        _check_depths(baseline.run, old.layout.k, one.run, new.layout.k)
        before, after = recall_scores(old), recall_scores(new)
        beaten = old.diagnostics.run_beats_truth or new.diagnostics.run_beats_truth
        caveat = BEATEN_TRUTH if beaten else None
        lacking = frozenset(old.diagnostics.missing_queries)
        no_hits = lacking.intersection(new.diagnostics.missing_queries)
        yield _Pair(
            {
                name: Paired(before[name], after[name], change, caveat=caveat, no_hits=no_hits)
                for name, change in recall_differences(old, new, one_truth).items()
            },
            {*lacking - no_hits},
            _notes(notes_on(old), notes_on(new)),
            new.layout.k,
            new.tolerance,
            new.layout.score_kind,
        )
        del new  # before the next run takes memory too


def _check_depths(baseline: Run, old_k: int, run: Run, new_k: int) -> None:
    old, new = min(old_k, int(baseline.lengths.max())), min(new_k, int(run.lengths.max()))
    if old < new or old_k != new_k:
        raise InvalidInputError(
            f"the baseline would be scored on its top {old} and the run on its top {new}, so "
            f"longer lists would look like better quality. Set `k` to {min(old, new)}, or search "
            "both to one depth"
        )


def _add_classic(pair: _Pair, baseline: _Graded, run: _Graded, shared: set[str]) -> None:
    classic, sides = run.classic, (baseline, run)
    old, new = (side.runs[at] for side, at in sides)
    pair.lacking |= {*classic.query_names((old.sizes == 0) & (new.sizes > 0))}
    no_hits = frozenset(classic.query_names((old.sizes == 0) & (new.sizes == 0)))
    pair.notes += classic.notes + _notes(*(side.notes_on(at, shared) for side, at in sides))
    for name in classic.names:
        before, after = (side.scores(at, name) for side, at in sides)
        if baseline.classic is classic:
            change = classic.difference(baseline.position, run.position, name)
        else:
            change = after.minus(before)
        cutoff = classic.cutoff(name)
        old_depth, new_depth = min(cutoff, old.depth), min(cutoff, new.depth)
        depths = f"{name} reads the baseline's top {old_depth} and the run's top {new_depth}"
        pair.measures[name] = Paired(
            before,
            after,
            change if classic.unjudged_are_unknown else change.settled(),
            if_judged=None if classic.unjudged_are_unknown else change,
            hits_judged=np.stack([side.hits_judged(at, cutoff) for side, at in sides]),
            caveat=f"{depths}, so depth alone can give a gain" if old_depth < new_depth else None,
            no_hits=no_hits,
        )
        if old_depth > new_depth:
            pair.notes.append(f"{depths}, so depth alone can give a loss.")


def _notes(old: list[str], new: list[str]) -> list[str]:
    return [
        *(note for note in new if note in old),
        *(f"Baseline: {note}" for note in old if note not in new),
        *(f"Run: {note}" for note in new if note not in old),
    ]


def _shared(query_ids: list[str], *sides: ComparedRun) -> list[str]:
    for own in (set(side.query_ids) for side in sides if side.query_ids is not None):
        query_ids = [query_id for query_id in query_ids if query_id in own]
    reworded = sides[0].reworded(sides[-1])
    return [query_id for query_id in query_ids if query_id not in reworded]


def _align(
    pair: _Pair, baseline: ComparedRun, run: ComparedRun, weights: Weights | None
) -> list[str]:
    """Puts all the pair's measures on one list of queries, and returns that."""
    every = chain.from_iterable(paired.change.query_ids for paired in pair.measures.values())
    if not (query_ids := _shared(list(dict.fromkeys(every)), baseline, run)):
        raise InvalidInputError("the baseline and the run share no query with the same id and text")
    if baseline.query_ids is not None and run.query_ids is not None:
        old, new = set(baseline.query_ids), set(run.query_ids)
        for which, left_out in {
            "that only the baseline has": old - new,
            "that only the run has": new - old,
            "that were reworded": baseline.reworded(run) & old & new,
        }.items():
            pair.notes += query_note(f"Queries {which}, which are left out", sorted(left_out))
    pair.lacking.intersection_update(query_ids)
    lacking = pair.lacking and (
        f"the baseline has no hits for {len(pair.lacking)} of the run's queries, such as "
        f"{min(pair.lacking)!r}, and their gains could hide a drop"
    )
    for name, paired in pair.measures.items():
        caveat = paired.caveat or lacking or None
        pair.measures[name] = replace(paired.of_queries(query_ids).weighted(weights), caveat=caveat)
    pair.notes += weights_notes(aligned(weights, query_ids))
    return query_ids


def _by_tag(
    pairs: Sequence[_Pair],
    shared: Sequence[list[str]],
    measures: Sequence[str],
    tags: Mapping[str, str],
) -> Sequence[list[TagDifferences] | None]:
    groups = [
        (number, tag, {name: p.of_queries(own) for name, p in pair.measures.items()})
        for number, (pair, query_ids) in enumerate(zip(pairs, shared, strict=True))
        for tag, rows in rows_by_tag(query_ids, tags).items()
        for own in [[query_ids[row] for row in rows.tolist()]]
    ]
    found: list[list[TagDifferences]] = [[] for _ in pairs]
    tested = differences([paired for *_, paired in groups])
    for (number, tag, paired), results in zip(groups, tested, strict=True):
        found[number].append(TagDifferences(**vars(_gathered(paired, results, measures)), tag=tag))
    return found


def _any(changes: Mapping[str, Scores]) -> Bools:
    """The queries that can count in some measure."""
    return np.asarray(~np.all([np.isnan(change.low) for change in changes.values()], axis=0))


def _gathered(
    paired: Mapping[str, Paired], found: Mapping[str, Difference], measures: Sequence[str]
) -> Differences:
    counted = {name: paired[name].change for name in (["recall"] if "recall" in paired else paired)}
    return Differences(
        queries=int(_any(counted).sum()),
        recall=found.get("recall"),
        semantic_recall=found.get("semantic_recall"),
        tolerant_recall=found.get("tolerant_recall"),
        measures={name: found[name] for name in measures},
    )


def _worst_first(changes: Sequence[Scores]) -> Ints:
    """The queries that surely lost in any measure, by their loss in the first, the second, ..."""
    losses = np.nan_to_num([np.where(np.isnan(c.value), np.nan, c.high) for c in changes[::-1]])
    worse = np.flatnonzero((losses < 0).any(axis=0))
    ids = np.array([changes[0].query_ids[row] for row in worse.tolist()], dtype=object)
    worse = worse[np.argsort(ids)]
    return worse[np.lexsort(losses[:, worse])]


def _by_query(
    changes: Mapping[str, Scores],
    measures: Sequence[str],
    rows: Ints,
    texts: Mapping[str, str | None] | None,
) -> list[QueryDifference]:
    def shown(change: Scores) -> Floats:
        """Semantic Recall has no figure while its verdicts are open."""
        hidden = (change.undecided is not None) & (change.low != change.high)
        return np.where(hidden, np.nan, change.value)

    query_ids = next(iter(changes.values())).query_ids
    columns = {
        name: np.stack([shown(change), change.low, change.high], axis=1)[rows].tolist()
        for name, change in changes.items()
    }
    found = []
    for at, row in enumerate(rows.tolist()):
        cells = {name: column[at] for name, column in columns.items()}
        values = {name: defined(value) for name, (value, _, _) in cells.items()}
        bounds = {name: (lo, hi) if lo <= hi else None for name, (_, lo, hi) in cells.items()}
        found.append(
            QueryDifference(
                query_id=query_ids[row],
                text=texts.get(query_ids[row]) if texts else None,
                recall=values.get("recall"),
                semantic_recall=values.get("semantic_recall"),
                semantic_recall_bounds=bounds.get("semantic_recall"),
                tolerant_recall=values.get("tolerant_recall"),
                measures={name: values[name] for name in measures},
                bounds={name: bounds[name] for name in measures},
            )
        )
    return found
