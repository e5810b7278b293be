"""Lines up several raters' labels by query and document, for their agreement."""

from collections.abc import Collection, Mapping

import numpy as np

from semrecall.core.data import scales
from semrecall.core.data.pairs import Pairs
from semrecall.core.data.qrels import Qrels
from semrecall.core.data.votes import MISSING, Rater, Votes
from semrecall.core.errors import InvalidInputError


def to_votes(
    labels: Mapping[str, Qrels],
    relevant_from: float | Mapping[str, float] | None,
    humans: Collection[str],
) -> Votes:
    given = relevant_from
    by_rater = given if isinstance(given, Mapping) else dict.fromkeys(labels, given)
    if unknown := [name for name in (*humans, *by_rater) if name not in labels]:
        raise InvalidInputError(f"no source is named {unknown[0]!r}; they are {', '.join(labels)}")
    qrels, cuts = dict(labels), {}
    for name, found in labels.items():
        if found.has_fractions:
            qrels[name], cuts[name] = found.as_verdicts(by_rater.get(name)), 1
        else:
            cuts[name] = _cut(name, found, by_rater.get(name))

    def rater(name: str) -> Rater:
        scale, is_human = qrels[name].scale, name in humans or qrels[name].kind == "human"
        if not qrels[name].scale_stated:
            alike = [qrels[other].grades for other in cuts if cuts[other] == cuts[name]]
            scale = scales.span(np.concatenate(alike))
        return Rater(name, "human" if is_human else "model", scale, cuts[name], not is_human)

    pairs = Pairs.concatenate([found.pairs for found in qrels.values()])
    if (firsts := pairs.firsts) is None:
        examples = "; ".join(f"{n!r} has {found.pairs.at(0)}" for n, found in [*qrels.items()][:2])
        raise InvalidInputError(f"no two sources labelled the same query and document: {examples}")
    distinct = np.flatnonzero(firsts == np.arange(len(firsts)))
    order, offsets = pairs.take(distinct).by_query()
    columns = np.empty(len(pairs), dtype=np.int64)
    columns[distinct[order]] = np.arange(len(distinct))
    rows = np.arange(len(qrels)).repeat(list(map(len, qrels.values())))
    table = np.full((len(qrels), len(distinct)), MISSING, dtype=np.int8)
    table[rows, columns[firsts]] = np.concatenate([found.grades for found in qrels.values()])
    return Votes(list(map(rater, qrels)), table, pairs.query_ids, offsets)


def _cut(name: str, qrels: Qrels, given: float | None) -> int:
    if not len(qrels):
        raise InvalidInputError(f"source {name!r} has no labels")
    cut = qrels.relevant_from if given is None else given
    if cut is not None and qrels.scale_stated and not qrels.scale[0] < cut <= qrels.scale[-1]:
        raise InvalidInputError(
            f"`relevant_from` is {cut:g}, which would make all or none of these grades relevant: "
            f"{[*qrels.scale]}"
        )
    if cut is not None and not qrels.scale_stated and qrels.grades.max(initial=1) < cut:
        raise InvalidInputError(
            f"source {name!r} has no grade above {qrels.grades.max()}, but `relevant_from` is "
            f"{cut:g}. If its labels are binary, give `relevant_from` for each source; if it is "
            "only strict, state the `scale`"
        )
    return int(qrels.threshold(cut))
