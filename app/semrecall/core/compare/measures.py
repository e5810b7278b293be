"""nDCG, AP and the other classic measures of some runs, on one set of labels."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, count
from typing import Any

import numpy as np

from semrecall.core.arrays import Bools, Floats, Ints, defined, ratio
from semrecall.core.compare.formulas import Formula, Graded, has_formula, places
from semrecall.core.compare.measure_names import (
    DEFAULT_MEASURES,
    RECALLS,
    THOUSANDTHS,
    find_measure,
)
from semrecall.core.compare.results import Measures
from semrecall.core.compare.scores import Scores
from semrecall.core.data.generated import generated_notes
from semrecall.core.data.ids import EMPTY_ID, as_texts, query_note
from semrecall.core.data.order import check_direction, untidy_notes
from semrecall.core.data.pairs import ABSENT, Pairs, positions
from semrecall.core.data.qrels import Qrels
from semrecall.core.data.run import Run, check_not_shifted, check_rows
from semrecall.core.errors import InvalidInputError
from semrecall.core.weights import Weights, aligned, weights_notes

_ByQuery = Mapping[str, Mapping[str, float]]
_NO_CUTOFF = 2**31
_MOST_HITS_PAIRED = 250_000
"""With qrels, bounds serve only for a remark. Narrowing them would double a large run's time."""
NO_GRADES = "no_grades"


@dataclass(frozen=True)
class Grading:
    """The labels that classic measures are taken on, and how to read them."""

    qrels: Qrels
    candidates: Pairs | None = None
    """All pairs of a dataset with judges. An unjudged hit is then unknown, and not just no gain."""
    relevant_from: float | None = None
    drop_self_hits: bool = False
    depth: int | None = None
    """How deep the runs are pooled, if that is deeper than the measures read."""


@dataclass(frozen=True)
class GradedRun:
    run: Run
    """Only the hits that count: those of the labels' queries, without empty slots or repeats."""
    hits: Graded
    sizes: Ints
    """How many hits each of the labels' queries has."""
    depth: int
    """Of its longest list, with empty slots: how many hits it was asked for."""
    missing: list[str]
    unknown: list[str]
    """The labels lack these queries of the run."""
    notes: list[str]


class ClassicMeasures:
    """As `trec_eval -c`: a judged query that a run lacks scores 0. Runs go by their position.

    The runs `beside` are not scored, but labels for their hits could move the others' figures.
    """

    def __init__(
        self,
        grading: Grading,
        runs: Sequence[Run],
        names: Sequence[str],
        beside: Sequence[Run] = (),
    ) -> None:
        self._beside = beside
        self._grading, qrels = grading, grading.qrels
        self.unjudged_are_unknown = grading.candidates is not None
        if not len(qrels) and not self.unjudged_are_unknown:
            raise InvalidInputError(f"{qrels.name!r} has no labels")
        self._wanted, self.notes = _choose(names, qrels, grading.relevant_from)
        self.names, self.query_ids = list(self._wanted), qrels.query_ids
        self._grades, self._top_grade = qrels.grades.astype(np.float64), qrels.scale[-1]
        if qrels.has_fractions:
            self._grades = np.floor(self._grades * THOUSANDTHS + 1e-3)
            self._top_grade = self._grades.max()
        self.labelled = self._per_query(qrels.pairs.queries) > 0
        self.runs = list(map(self._grade, runs))
        self._formulas: dict[str, Formula] = {}
        self._kept: dict[tuple[int, str], Scores] = {}
        self._cuts: dict[tuple[int, int], Graded] = {}
        self._other_ranks: dict[tuple[int, int], tuple[Ints, Ints]] = {}
        if qrels.undecided:
            self.notes.append(
                "Candidates with no grade yet, which count as not relevant and may be other runs' "
                f"hits: {qrels.undecided:,}."
            )
        self.notes += generated_notes(self.query_ids)

    def cutoff(self, name: str) -> int:
        return int(self._wanted[name][0].params.get("cutoff", _NO_CUTOFF))

    def is_count(self, name: str) -> bool:
        return _is_count(self._wanted[name][0])

    def notes_on(self, run: int, among: Collection[str] | None = None) -> list[str]:
        """`among` has the queries that are scored, if not all are."""
        graded = self.runs[run]
        unlabelled = self.query_names(~self.labelled & (graded.sizes > 0))
        missing, unlabelled = (
            [query_id for query_id in found if among is None or query_id in among]
            for found in (graded.missing, unlabelled)
        )
        return [
            *query_note("Judged queries without hits in the run, which score 0", missing),
            *query_note("Queries without labels, which are ignored", graded.unknown),
            *query_note("Queries with no label yet, which count only in the bounds", unlabelled),
            *graded.notes,
        ]

    def hits_judged(self, run: int, depth: int = _NO_CUTOFF) -> Ints:
        """Two rows: how many of each query's hits have a label, and how many it has."""
        hits = self._cut(run, depth)
        judged = self._per_query(hits.queries[~np.isnan(hits.grades)])
        return np.stack([judged, np.minimum(self.runs[run].sizes, depth)])

    def scores(self, run: int, name: str) -> Scores:
        """With qrels trec_eval's rule stands, so their bounds are the figures themselves."""
        found = self._open_scores(run, name)
        return found if self.unjudged_are_unknown else found.settled()

    def difference(self, baseline: int, run: int, name: str) -> Scores:
        """With qrels too, its bounds say what labels for the unjudged hits could change."""
        apart = self._open_scores(run, name).minus(self._open_scores(baseline, name))
        if not has_formula(self._wanted[name][0]) or not (apart.low < apart.high).any():
            return apart
        if not self.unjudged_are_unknown and len(self.runs[run].hits.ranks) > _MOST_HITS_PAIRED:
            return apart
        sides, depth = (baseline, run), self.cutoff(name)
        old, new = (self._cut(side, depth) for side in sides)
        in_new, in_old = (
            np.where(other < depth, other, _NO_CUTOFF)[self.runs[side].hits.ranks < depth]
            for side, other in zip(sides, self._ranks_in_each_other(*sides), strict=True)
        )
        low, high = self._formula(name).difference_bounds(old, new, in_new, in_old)
        # Clipped, so that rounding never leaves the figure outside its bounds or keeps them open.
        low, high = (np.where(abs(e - apart.value) < 1e-12, apart.value, e) for e in (low, high))
        return replace(apart, low=np.maximum(apart.low, low), high=np.minimum(apart.high, high))

    def _open_scores(self, run: int, name: str) -> Scores:
        if (run, name) not in self._kept:
            measure, formula = self._wanted[name][0], self._formula(name)
            hits, unjudged = self._cut(run, self.cutoff(name)), formula.unjudged
            if has_formula(measure):
                value, low, high = formula.figures(hits)
            elif measure.NAME == "Judged":
                judged, read = self.hits_judged(run, self.cutoff(name))
                value = low = high = np.nan_to_num(ratio(judged, read))
            elif measure.NAME == "NumQ":
                value = low = high = np.ones(len(self.query_ids))
            elif measure.NAME == "NumRel":
                value = low = self._per_query(self._ideal.queries).astype(np.float64)
                high = value + unjudged
            else:
                value = self._from_trec_eval[run][name]
                low, high = np.zeros(len(value)), np.ones(len(value))
                if _is_count(measure):
                    of_relevant = "rel" in measure.params
                    low, high = value, value + unjudged * (of_relevant | ~self.labelled)
            low, high = (np.where(unjudged > 0, end, value) for end in (low, high))
            may_count = self.labelled | (unjudged > 0) & self.unjudged_are_unknown
            self._kept[run, name] = Scores(
                self.query_ids,
                np.where(self.labelled, value, np.nan),
                np.where(may_count, low, np.nan),
                np.where(may_count, high, np.nan),
                possible=(0, max(1, high.max(initial=0)) if _is_count(measure) else 1),
            )
        return self._kept[run, name]

    def _formula(self, name: str) -> Formula:
        if name not in self._formulas:
            depth = self.cutoff(name)
            if self.unjudged_are_unknown:
                # Labels that are bought for a deeper measure move this one's divisor too.
                depth = max(*map(self.cutoff, self.names), self._grading.depth or 0)
            cuts = (self._cut(run, depth) for run in range(len(self.runs)))
            # A document that several runs found counts for each, which only loosens the bounds.
            unjudged = np.sum([self._per_query(c.queries[np.isnan(c.grades)]) for c in cuts], 0)
            for other in self._beside:
                top = hits_that_count(other, self._grading.drop_self_hits).top(depth)
                queries = positions(self.query_ids, top.query_ids).repeat(top.lengths)
                lacking = self._grading.qrels.pairs.rows_of(top.pairs) == ABSENT
                unjudged += self._per_query(queries[lacking & (queries != ABSENT)])
            unjudged *= not self._grading.qrels.only_relevant
            measure = self._wanted[name][0]
            self._formulas[name] = Formula(measure, self._ideal, unjudged, self._top_grade)
        return self._formulas[name]

    @cached_property
    def _ideal(self) -> Graded:
        queries = self._grading.qrels.pairs.queries
        rows = np.flatnonzero(self._grades > 0)
        rows = rows[np.lexsort([-self._grades[rows], queries[rows]])]
        return Graded(queries[rows], places(queries[rows]), self._grades[rows])

    def _cut(self, run: int, depth: int) -> Graded:
        hits = self.runs[run].hits
        if depth >= self.runs[run].depth:
            return hits
        if (run, depth) not in self._cuts:
            self._cuts[run, depth] = hits.where(hits.ranks < depth)
        return self._cuts[run, depth]

    def _ranks_in_each_other(self, one: int, other: int) -> tuple[Ints, Ints]:
        if (one, other) not in self._other_ranks:
            ours, theirs = self.runs[one], self.runs[other]
            rows = theirs.run.pairs.rows_of(ours.run.pairs)
            in_ours = np.full(len(theirs.hits.ranks) + 1, _NO_CUTOFF)
            in_ours[rows] = ours.hits.ranks
            in_theirs = np.append(theirs.hits.ranks, _NO_CUTOFF)[rows]
            self._other_ranks[one, other] = in_theirs, in_ours[:-1]
        return self._other_ranks[one, other]

    def _per_query(self, queries: Ints) -> Ints:
        return np.bincount(queries, minlength=len(self.query_ids))

    def query_names(self, chosen: Bools) -> list[str]:
        return sorted(self.query_ids[row] for row in np.flatnonzero(chosen).tolist())

    def _grade(self, given: Run) -> GradedRun:
        qrels = self._grading.qrels
        check_rows(given, qrels)
        notes = untidy_notes(check_direction(given))
        if qrels.has_fractions:
            _check_not_swapped(qrels, given)
        ours = positions(self.query_ids, given.query_ids)
        known = np.append(self.labelled | self.unjudged_are_unknown, False)[ours]
        run = hits_that_count(given, self._grading.drop_self_hits)
        run = run.where(known.repeat(run.lengths))
        rows = qrels.pairs.rows_of(run.pairs)
        self._check_ids(given, run, rows)
        hits = Graded(ours.repeat(run.lengths), run.ranks(), np.append(self._grades, np.nan)[rows])
        sizes = self._per_query(hits.queries)
        missing = self.query_names(self.labelled & (sizes == 0))
        unknown = sorted(given.query_ids[row] for row in np.flatnonzero(~known).tolist())
        firsts = np.flatnonzero((hits.ranks == 0) & ~(hits.grades > 0))
        leaders = zip(hits.queries[firsts].tolist(), as_texts(run.doc_ids[firsts]), strict=True)
        notes += query_note(
            "Queries whose first hit has the query's own id, which `drop_self_hits` would drop",
            sorted(doc_id for query, doc_id in leaders if self.query_ids[query] == doc_id),
        )
        depth = int(given.lengths.max())
        return GradedRun(run, hits, sizes, depth, missing, unknown, notes + given.notes)

    def _check_ids(self, given: Run, run: Run, rows: Ints) -> None:
        listed, (order, starts) = self._listed

        def lists() -> Iterator[tuple[str, Sequence[str], set[str]]]:
            theirs = positions(listed.query_ids, run.query_ids)
            for row in np.flatnonzero(run.lengths).tolist():
                own = order[starts[theirs[row]] : starts[theirs[row] + 1]]
                if len(own):
                    yield run.query_ids[row], run.ranking(row).ids, {*as_texts(listed.doc_ids[own])}

        if (first := next(lists(), None)) is None:
            raise InvalidInputError(
                f"{given.name} has hits for no query of the qrels: their ids look like "
                f"{min(self.query_ids, default=None)!r}, and the run's like "
                f"{min(given.query_ids, default=None)!r}"
            )
        check_not_shifted(given.name, "the labels", (found[1:] for found in lists()))
        if (rows == ABSENT).all() and (listed.rows_of(run.pairs) == ABSENT).all():
            raise InvalidInputError(
                f"the qrels list none of the hits of {given.name}: for query {first[0]!r} their "
                f"ids look like {min(first[2])!r}, and the run's like {min(first[1])!r}"
            )

    @cached_property
    def _listed(self) -> tuple[Pairs, tuple[Ints, Ints]]:
        pairs = self._grading.candidates or self._grading.qrels.pairs
        return pairs, pairs.by_query()

    @cached_property
    def _from_trec_eval(self) -> list[dict[str, Floats]]:
        """Each run's figures on the measures that have no formula here."""
        wanted = {
            name: found
            for name, found in self._wanted.items()
            if not has_formula(found[0]) and found[0].NAME not in ("Judged", "NumQ", "NumRel")
        }
        judged = replace(self._grading.qrels, grades=self._grades.astype(np.int64)).to_dict()
        for grades in judged.values():
            if max(grades.values()) < 0:
                # trec_eval crashes on a query with only negative grades. No hit has this id.
                grades[EMPTY_ID] = 0

        def figures(run: Run) -> dict[str, Floats]:
            # Scores without ties, which the providers would each break in their own way.
            ranked = {
                query_id: dict(zip(found.ids[::-1], count(1.0), strict=False))
                for query_id, found in run.rankings().items()
                if found.ids and query_id in judged
            }
            values = _compute(list(wanted.values()), judged, ranked)
            return {
                name: np.array([values[measure].get(q, 0.0) for q in self.query_ids])
                for name, (measure, _) in wanted.items()
            }

        return [figures(graded.run) for graded in self.runs]


def judged_share(hits_judged: Ints) -> float | None:
    judged, read = hits_judged.sum(axis=1).tolist()
    return judged / read if read else None


def hits_that_count(run: Run, drop_self_hits: bool) -> Run:
    """Without empty slots and repeats, so that the hits behind them move up."""
    run = run.top(None)
    if drop_self_hits:
        own = np.array(run.query_ids, object).repeat(run.lengths)
        run = run.where(np.array(as_texts(run.doc_ids), object) != own)
    return run


def on_queries(run: Run, query_ids: Collection[str]) -> Run:
    kept = np.array([query_id in query_ids for query_id in run.query_ids], np.bool_)
    if kept.all():
        return run
    offsets = np.append(0, run.lengths[kept].cumsum())
    run = run.where(kept.repeat(run.lengths))
    return replace(run, query_ids=list(compress(run.query_ids, kept)), offsets=offsets)


def classic_measures(
    grading: Grading,
    run: Run,
    names: Sequence[str] = DEFAULT_MEASURES,
    per_query: bool = False,
    weights: Weights | None = None,
) -> Measures:
    for name in set(names).intersection(RECALLS):
        raise InvalidInputError(
            f"{name} needs the exact search's results, so ask `metrics` or `compare` for it. The "
            f"share of all relevant documents that a run found is R, as in R@10"
        )
    classic = ClassicMeasures(grading, [run], names)
    graded, weighting = classic.runs[0], weights_notes(aligned(weights, classic.query_ids))
    scores = {name: classic.scores(0, name).weighted(weights) for name in classic.names}
    read = max(map(classic.cutoff, classic.names))
    result = Measures(
        measures={},
        ci95={},
        bounds={},
        queries=int(classic.labelled.sum()),
        judged_share=judged_share(classic.hits_judged(0)) or 0.0,
        judged_share_read=judged_share(classic.hits_judged(0, read)) or 0.0,
        missing_queries=graded.missing,
        unknown_queries=sorted({*run.query_ids}.difference(classic.query_names(classic.labelled))),
        per_query=_by_query(classic.query_ids, scores) if per_query else None,
        notes=list(dict.fromkeys(weighting + classic.notes + classic.notes_on(0))),
    )
    for name, found in scores.items():
        mean, bounds = found.estimate(), found.bounds()
        if mean.mean is None or bounds is None:
            raise InvalidInputError(
                f"there are no grades from {grading.qrels.name!r} yet. `judge_missing` buys them",
                code=NO_GRADES,
            )
        value, interval = mean.mean, mean.ci95
        if classic.is_count(name):
            value, low, high = (float(np.nansum(v)) for v in (found.value, found.low, found.high))
            bounds, interval = (low, high), None
        result.measures[name], result.ci95[name], result.bounds[name] = value, interval, bounds
    return result


def _by_query(query_ids: list[str], scores: Mapping[str, Scores]) -> dict[str, dict[str, float]]:
    rows = zip(*(found.value.tolist() for found in scores.values()), strict=True)
    return {
        query_id: dict(zip(scores, row, strict=True))
        for query_id, row in sorted(zip(query_ids, rows, strict=True))
        if defined(row[0]) is not None
    }


def _check_not_swapped(qrels: Qrels, run: Run) -> None:
    """A run's rounded scores can pass for ratings."""
    if run.scores is not None and not run.score_kind and np.isin(run.scores, range(-2, 5)).all():
        raise InvalidInputError(
            f"{qrels.name} has fractions, and the scores of {run.name} look like grades; they may "
            f"be swapped. If they are not, state the run's `score_kind`"
        )


def _choose(
    names: Sequence[str], qrels: Qrels, relevant_from: float | None
) -> tuple[dict[str, tuple[Any, Any]], list[str]]:
    """Each measure with its provider, and a note on those that do not say what is relevant."""
    unit = THOUSANDTHS if qrels.has_fractions else 1
    wanted = {name: find_measure(name, unit) for name in names}
    binary = [n for n, (m, _) in wanted.items() if "rel" in m.SUPPORTED_PARAMS.keys() - m.params]
    from_one = [name for name in binary if not _is_count(wanted[name][0])]
    if relevant_from is not None:
        rel = round(qrels.threshold(relevant_from) * unit)
        return wanted | {name: find_measure(str(wanted[name][0](rel=rel))) for name in from_one}, []
    if qrels.has_fractions and from_one:
        advice = "say from which rating a document is relevant, as in AP(rel=0.5)"
        if tuple(names) != DEFAULT_MEASURES:
            raise InvalidInputError(f"the ratings are fractions, so for {from_one[0]} {advice}")
        note = (
            f"The ratings are fractions, and count as gains. For {', '.join(from_one)}, {advice}."
        )
        return {name: wanted[name] for name in names if name not in from_one}, [note]
    if (top := qrels.grades.max(initial=0)) > 1 and from_one:
        return wanted, [
            f"Grades go up to {top}, and these count every grade from 1 as relevant: "
            f"{', '.join(from_one)}. To count from 2, as TREC DL does, write "
            f"{wanted[from_one[0]][0](rel=2)}."
        ]
    return wanted, []


def _is_count(measure: Any) -> bool:
    return bool(measure.NAME.startswith("Num"))


def _compute(
    wanted: Sequence[tuple[Any, Any]], qrels: _ByQuery, run: _ByQuery
) -> dict[Any, dict[str, float]]:
    # In one call, ir-measures lets one measure's gains or judged_only leak into another's.
    calls: dict[tuple[Any, ...], set[Any]] = {}
    for measure, provider in wanted:
        settings = (str(measure.params.get(key)) for key in ("gains", "judged_only"))
        calls.setdefault((provider, *settings), set()).add(measure)
    values: dict[Any, dict[str, float]] = {measure: {} for measure, _ in wanted}
    for (provider, *_), together in calls.items():
        # Hashing a measure builds its name anew each time, which costs more than computing it.
        columns = {id(measure): values[measure] for measure in together}
        for found in provider.iter_calc(together, qrels, run):
            columns[id(found.measure)][found.query_id] = float(found.value)
    return values
