"""Checks a run against its truth, and lays both out as rectangular blocks of queries.

Queries of like depth share a block, so one deep query does not widen all the others.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from semrecall.core.arrays import Bools, Floats, Ints, spans
from semrecall.core.data.ids import EMPTY, EMPTY_ID, are_integers, as_texts
from semrecall.core.data.order import check_direction
from semrecall.core.data.pairs import ABSENT, Pairs, positions
from semrecall.core.data.qrels import Relevance
from semrecall.core.data.run import Run, check_not_shifted, check_rows
from semrecall.core.data.scores import ScoreKind, check_exact_scores
from semrecall.core.data.votes import UNDECIDED, Verdicts
from semrecall.core.errors import InvalidInputError

NOT_IN_TRUTH = -1
NO_HIT = -2
"""An empty slot, or a repeat."""

# Few enough for a block's temporary arrays to stay in the processor's cache.
_BLOCK_CELLS = 1 << 15


@dataclass(frozen=True)
class Block:
    """Queries × ranks, with NaN for no score. The truth is whole, and the run is cut to k."""

    rows: Ints
    """Each query's position in the truth."""
    depths: Ints
    """How many candidates each has."""
    truth_scores: Floats
    verdicts: Verdicts
    ranks: Ints
    """For each of the run's slots, its column in the truth, NOT_IN_TRUTH or NO_HIT."""
    run_scores: Floats


@dataclass(frozen=True)
class Layout:
    truth: Run
    """Without its empty slots, and with the kind that the scores of both sides now have."""
    k: int
    requested_k: int | None
    labelled: bool
    unknown_queries: list[str]
    unordered_queries: int
    notes: list[str]
    """From reading the inputs."""
    blocks: list[Block]

    @property
    def score_kind(self) -> ScoreKind | None:
        return self.truth.score_kind

    def join(self, parts: Iterable[NDArray[Any]]) -> NDArray[Any]:
        """The blocks' values for their queries, in the truth's order."""
        values = np.concatenate(list(parts))
        joined = np.empty_like(values)
        joined[np.concatenate([block.rows for block in self.blocks])] = values
        return joined

    def names(self, chosen: Bools) -> list[str]:
        return sorted(self.truth.query_ids[row] for row in np.flatnonzero(chosen).tolist())


def lay_out(
    truth: Run, run: Run, relevance: Relevance | None, k: int | None, *, may_miss_all: bool = False
) -> Layout:
    """A side that states no kind of scores takes the other's. The run's become the truth's."""
    if relevance and relevance.truth.doc_ids is not truth.doc_ids:
        raise InvalidInputError("the relevance belongs to another truth")
    theirs = positions(run.query_ids, truth.query_ids)
    exact = truth.where(~truth.empty).assuming(run.score_kind)
    if not may_miss_all:
        _check_belong_together(exact, run, theirs)
    run = run.assuming(kind := exact.score_kind)
    unordered = check_direction(run, either_way=not kind)
    cut = _choose_k(k, truth, run, theirs)

    verdicts = relevance.verdicts if relevance else np.full(len(truth.doc_ids), UNDECIDED, np.int8)
    verdicts = verdicts[~truth.empty] if truth.empty.any() else verdicts
    run_starts, run_lengths = run.offsets[theirs], np.append(run.lengths, 0)[theirs]
    widths = np.maximum(exact.lengths, np.minimum(run_lengths, cut))
    can_sort = _can_sort_ids(exact, run, widths)
    run_scores = run.converted(kind).scores

    def block(rows: Ints) -> Block:
        members = partial(_rectangle, exact.offsets[rows], exact.lengths[rows], None)
        hits = partial(_rectangle, run_starts[rows], run_lengths[rows], cut)
        scores = members(exact.scores, np.nan)
        if kind:
            check_exact_scores([exact.query_ids[row] for row in rows.tolist()], scores, kind)
        if can_sort:
            ranks = _ranks_by_sorting(
                exact, members(exact.doc_ids, EMPTY), hits(run.doc_ids, EMPTY)
            )
        else:
            ranks = _ranks_by_lookup(
                exact, rows, run, run_starts[rows], run_lengths[rows].clip(0, cut)
            )
        return Block(
            rows, exact.lengths[rows], scores, members(verdicts, 0), ranks, hits(run_scores, np.nan)
        )

    notes = [*run.notes, *(f"Truth: {note}" for note in truth.notes)]
    return Layout(
        truth=exact,
        k=cut,
        requested_k=None if k is None else int(k),
        labelled=relevance is not None,
        unknown_queries=sorted(set(run.query_ids).difference(truth.query_ids)),
        unordered_queries=unordered,
        notes=notes + (relevance.notes(cut) if relevance else []),
        blocks=list(map(block, _like_widths(widths))),
    )


def _check_belong_together(truth: Run, run: Run, theirs: Ints) -> None:
    if not truth.query_ids:
        raise InvalidInputError("the truth has no queries")
    if truth.numbered and run.numbered and len(run.query_ids) != len(truth.query_ids):
        raise InvalidInputError(
            f"{truth.name} has {len(truth.query_ids)} queries but {run.name} has "
            f"{len(run.query_ids)}"
        )
    check_rows(truth, run)
    if (theirs == ABSENT).all():
        raise _nothing_shared("query", sorted(truth.query_ids), sorted(run.query_ids))
    if not len(truth.doc_ids):
        raise InvalidInputError("the truth has no candidates")

    def lists() -> Iterator[tuple[Sequence[str], set[str]]]:
        for row in np.flatnonzero(theirs != ABSENT)[:100].tolist():
            yield run.ranking(theirs[row]).ids, set(truth.ranking(row).ids)

    check_not_shifted("the run", "the truth", lists())
    # The first query nearly always shows a shared id, and spares a search through all.
    if any(not members.isdisjoint(hits) for hits, members in lists()):
        return
    members, hits = as_texts(truth.doc_ids), [i for i in as_texts(run.doc_ids) if i != EMPTY_ID]
    if set(members).isdisjoint(hits):
        raise _nothing_shared("document", members, hits)


def _nothing_shared(what: str, truth: list[str], run: list[str]) -> InvalidInputError:
    sample = f"the run's like {run[0]!r}" if run else "the run has none"
    return InvalidInputError(
        f"the run shares no {what} id with the truth: the truth's look like {truth[0]!r}, and "
        f"{sample}"
    )


def _choose_k(k: int | None, truth: Run, run: Run, theirs: Ints) -> int:
    def depths(side: Run, rows: Ints | slice) -> tuple[int, int]:
        """The greatest, with empty slots and without."""
        empty = np.diff(np.flatnonzero(side.empty).searchsorted(side.offsets))
        return int(side.lengths[rows].max()), int((side.lengths - empty)[rows].max())

    ours = depths(truth, slice(None))
    if k is None:
        if set(ours).isdisjoint(found := depths(run, theirs[theirs != ABSENT])):
            raise InvalidInputError(
                f"give `k`, since the truth's longest list has length {ours[1]} and the run's has "
                f"{found[0]}"
            )
        return ours[1]
    if isinstance(k, bool) or not isinstance(k, int | np.integer) or k < 1:
        raise InvalidInputError(f"k is {k!r} but must be a whole number, 1 or more")
    return min(int(k), ours[1])


def _like_widths(widths: Ints) -> Iterator[Ints]:
    """Row numbers in small sets whose widths are within a factor of two."""
    powers = np.frexp(widths)[1]
    for power in np.unique(powers):
        rows = np.flatnonzero(powers == power)
        step = max(1, _BLOCK_CELLS // max(1, int(widths[rows].max())))
        yield from (rows[start : start + step] for start in range(0, len(rows), step))


def _rectangle(starts: Ints, lengths: Ints, cut: int | None, values: Any, fill: float) -> Any:
    """Some of the lists that `values` holds end to end, as rows."""
    longest = int(lengths.max())
    width = max(1, min(longest, cut or longest))
    if values is None or not longest:
        return np.full((len(starts), width), fill, np.float64 if values is None else values.dtype)
    if (lengths == longest).all() and (np.diff(starts) == longest).all():
        return values[starts[0] : starts[-1] + longest].reshape(-1, longest)[:, :width]
    table = values.take(starts[:, None] + np.arange(width), mode="clip")
    table[np.arange(width) >= lengths[:, None]] = fill
    return table


def _can_sort_ids(truth: Run, run: Run, widths: Ints) -> bool:
    """Whether they are integers that leave room for a column's number, as hashes do not."""
    room = 2 ** (62 - (2 * int(widths.max())).bit_length())
    return all(
        are_integers(ids) and -room < ids.min(initial=0) and ids.max(initial=0) < room
        for ids in (truth.doc_ids, run.doc_ids)
    )


def _ranks_by_sorting(truth: Run, members: Ints, hits: Ints) -> Ints:
    """Several times faster than a lookup.

    Sorting each row of both lists by id and then column puts a hit right after its twin in the
    truth, and a repeat right after the first hit.
    """
    keys, depth = np.concatenate([members, hits], axis=1), members.shape[1]
    queries, width = keys.shape
    bits = width.bit_length()
    if max(int(keys.max()), -int(keys.min())).bit_length() + bits < 32:
        keys = keys.astype(np.int32)
    keys <<= bits
    keys |= np.arange(width, dtype=keys.dtype)
    keys.sort(axis=1)

    ids, columns = keys >> bits, (keys & ((1 << bits) - 1)).ravel()
    follows = np.zeros(keys.shape, dtype=np.bool_)
    follows[:, 1:] = (ids[:, 1:] == ids[:, :-1]) & (ids[:, 1:] != EMPTY)
    at = np.flatnonzero(follows)
    rows, later, earlier = at // width, columns[at], columns[at - 1]
    if (later < depth).any():
        _check_no_repeat(truth)
    ranks = np.where(hits == EMPTY, NO_HIT, NOT_IN_TRUTH).ravel()
    ranks[rows * (width - depth) + later - depth] = np.where(earlier < depth, earlier, NO_HIT)
    return ranks.reshape(queries, -1)


def _ranks_by_lookup(truth: Run, rows: Ints, run: Run, starts: Ints, lengths: Ints) -> Ints:
    """`starts` and `lengths` are those of the run's lists for these rows of the truth."""
    query_ids, depths = [truth.query_ids[row] for row in rows.tolist()], truth.lengths[rows]
    listed, slots = spans(truth.offsets[rows], depths), spans(starts, lengths)
    members = Pairs(query_ids, np.arange(len(rows)).repeat(depths), truth.doc_ids[listed])
    hits = Pairs(query_ids, np.arange(len(rows)).repeat(lengths), run.doc_ids[slots])
    if members.firsts is not None:
        _check_no_repeat(truth)
    columns = listed - truth.offsets[rows].repeat(depths)
    ranks = np.append(columns, NOT_IN_TRUTH)[members.rows_of(hits)]
    ranks[run.empty[slots]] = ranks[hits.repeats()] = NO_HIT
    table: Ints = _rectangle(lengths.cumsum() - lengths, lengths, None, ranks, NO_HIT)
    return table


def _check_no_repeat(truth: Run) -> None:
    for row in truth.pairs.repeats()[:1].tolist():
        raise InvalidInputError(
            "query {!r}: the truth lists document {!r} more than once, which an exact search "
            "cannot do".format(*truth.pairs.at(row))
        )
