"""nDCG, AP and the other classic measures, from ir-measures."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count, pairwise
from typing import Any

import numpy as np

from semrecall.core.bootstrap import mean_interval
from semrecall.core.compare.measure_names import DEFAULT_MEASURES, find_measure
from semrecall.core.compare.results import Measures
from semrecall.core.data.ids import EMPTY_ID, as_texts, query_note
from semrecall.core.data.order import check_direction, untidy_notes
from semrecall.core.data.qrels import Qrels
from semrecall.core.data.run import Run, check_not_shifted, check_rows
from semrecall.core.errors import InvalidInputError

_ByQuery = Mapping[str, Mapping[str, float]]

# trec_eval takes only whole grades, and nDCG does not change if all are multiplied.
_THOUSANDTHS = 1000


def classic_measures(
    qrels: Qrels,
    run: Run,
    measures: Sequence[str] = DEFAULT_MEASURES,
    *,
    relevant_from: float | None = None,
    per_query: bool = False,
    drop_self_hits: bool = False,
) -> Measures:
    """As `trec_eval -c`: a judged query that the run lacks scores 0."""
    check_rows(run, qrels)
    wanted, notes = _choose(measures, qrels, relevant_from)
    notes += untidy_notes(check_direction(run))
    if qrels.has_fractions:
        _check_not_swapped(qrels, run)
        qrels = replace(qrels, grades=np.floor(qrels.grades * _THOUSANDTHS + 1e-3).astype(np.int64))
    judged = dict(sorted(qrels.to_dict().items()))
    ranked, led_by_self = _rank(run, judged, drop_self_hits)
    listed = sum(sum(map(judged[q].__contains__, hits)) for q, hits in ranked.items())
    lists = (([*ranked[q]][::-1], judged[q]) for q in judged if q in ranked)
    check_not_shifted("the run", "the labels", lists)
    _check(judged, run, ranked, listed)
    for grades in judged.values() if qrels.grades.min() < 0 else ():
        if max(grades.values()) < 0:
            # trec_eval crashes on a query with only negative grades. No hit has this id.
            grades[EMPTY_ID] = 0

    by_measure = _compute(list(wanted.values()), judged, ranked)
    values = {name: by_measure[m] for name, (m, _) in wanted.items()}
    columns = {name: np.sort([*found.values()]) for name, found in values.items()}
    sums = {name for name, (m, _) in wanted.items() if _is_count(m)}
    missing, unknown = sorted(judged.keys() - ranked.keys()), sorted({*run.query_ids} - {*judged})
    notes += query_note("Judged queries without hits in the run, which score 0", missing)
    notes += query_note("Queries without labels, which are ignored", unknown)
    notes += query_note(
        "Queries whose first hit has the query's own id, which `drop_self_hits` would drop",
        led_by_self,
    )
    if qrels.undecided:
        notes.append(
            f"{qrels.undecided:,} candidates have no grade yet, and count as not relevant."
        )
    return Measures(
        measures={n: float(v.sum() if n in sums else v.mean()) for n, v in columns.items()},
        ci95={n: None if n in sums else mean_interval(v) for n, v in columns.items()},
        queries=len(judged),
        judged_share=listed / sum(map(len, ranked.values())),
        missing_queries=missing,
        unknown_queries=unknown,
        per_query={q: {n: values[n][q] for n in values} for q in judged} if per_query else None,
        notes=list(dict.fromkeys(notes + run.notes)),
    )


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
    if not names:
        raise InvalidInputError("name at least one measure, such as nDCG@10")
    unit = _THOUSANDTHS if qrels.has_fractions else 1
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
            f"{', '.join(from_one)}. To count from 2, as TREC DL does, write AP(rel=2)."
        ]
    return wanted, []


def _is_count(measure: Any) -> bool:
    return bool(measure.NAME.startswith("Num"))


def _rank(run: Run, judged: _ByQuery, drop_self_hits: bool) -> tuple[_ByQuery, list[str]]:
    """The run's order as scores without ties, which the providers would each break in their way.

    With it come the queries that find themselves first.
    """
    ranked, led_by_self, doc_ids = {}, [], as_texts(run.doc_ids)
    for query_id, (start, end) in zip(run.query_ids, pairwise(run.offsets.tolist()), strict=True):
        if query_id not in judged:
            continue
        # Backwards, so that a repeated hit keeps its best place.
        hits = dict(zip(reversed(doc_ids[start:end]), count(1.0), strict=False))
        hits.pop(EMPTY_ID, None)
        if drop_self_hits:
            hits.pop(query_id, None)
        elif hits and doc_ids[start] == query_id and judged[query_id].get(query_id, 0) <= 0:
            led_by_self.append(query_id)
        if hits:
            ranked[query_id] = hits
    return ranked, sorted(led_by_self)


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


def _check(qrels: _ByQuery, run: Run, ranked: _ByQuery, listed: int) -> None:
    if not qrels:
        raise InvalidInputError("the qrels have no labels")
    if not ranked:
        raise InvalidInputError(
            f"the run has hits for no query of the qrels: their ids look like {min(qrels)!r}, "
            f"and the run's like {min(run.query_ids, default=None)!r}"
        )
    if not listed:
        query_id = min(ranked)
        raise InvalidInputError(
            f"the qrels list none of the run's hits: for query {query_id!r} their ids look like "
            f"{min(qrels[query_id])!r}, and the run's like {min(ranked[query_id])!r}"
        )
