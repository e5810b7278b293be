"""The pairs on which a judge is tried: a few of each of many queries, picked by a fixed seed."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from semrecall.core.data.candidates import CandidateList
from semrecall.core.data.rubric import Rubric
from semrecall.core.data.text import EMPTY_HASH
from semrecall.core.data.votes import UNDECIDED, Verdicts
from semrecall.core.errors import InvalidInputError
from semrecall.schemas.batches import BatchRequest
from semrecall.services.batches.intake import take_in
from semrecall.services.context import Context
from semrecall.services.labels.loading import load_dataset
from semrecall.store.cache import texts
from semrecall.store.datasets.datasets import DatasetSettings

PER_QUERY = 10


@dataclass(frozen=True)
class PairSample:
    rubric: Rubric
    queries: list[tuple[str, list[str]]]
    """Each with its passages, as a judge sees them."""
    humans: Verdicts
    """For all the passages in turn."""


_Picked = list[tuple[bytes, list[bytes], list[int]]]


async def from_dataset(context: Context, name: str, size: int, rubric: Rubric | None) -> PairSample:
    async with context.reading(name) as (connection, dataset):
        labelled = await load_dataset(connection, dataset, dataset.revision)
        humans = np.where(labelled.consensus.by_human, labelled.consensus.relevant, UNDECIDED)
        picked = _pick(labelled.lists, np.split(humans, labelled.votes.offsets[1:-1]), size)
        bodies = await texts.read(connection, {h for q, keys, _ in picked for h in (q, *keys)})
    return _sample(rubric or dataset.settings.rubric, picked, bodies)


def from_batch(
    request: BatchRequest, relevant: Mapping[str, Mapping[str, bool]], size: int, rubric: Rubric
) -> PairSample:
    """`relevant` holds human verdicts, by query id and document id."""
    intake = take_in(
        request.queries, DatasetSettings(rubric, None, request.judged_fields, True), True
    )
    # Labels that list only what is relevant, as Cranfield's do, imply the rest.
    listed = [verdict for docs in relevant.values() for verdict in docs.values()]
    unlisted = 0 if all(listed) else UNDECIDED
    humans = [
        np.array([docs.get(doc, unlisted) if docs else UNDECIDED for doc in r.doc_ids], np.int8)
        for r in intake.lists
        for docs in [relevant.get(r.query_id)]
    ]
    return _sample(rubric, _pick(intake.lists, humans, size), intake.texts)


def _pick(lists: Sequence[CandidateList], humans: Sequence[Verdicts], size: int) -> _Picked:
    """Pairs with a human label come first."""
    draw = random.Random(0)
    pools: list[tuple[bytes, list[tuple[bytes, int]]]] = []
    for ranked, verdicts in sorted(zip(lists, humans, strict=True), key=lambda x: x[0].query_id):
        known = dict(zip(ranked.passage_hashes, verdicts.tolist(), strict=True))
        pairs = [(key, verdict) for key, verdict in known.items() if key and key != EMPTY_HASH]
        draw.shuffle(pairs)
        if ranked.query_hash and pairs:
            pools.append((ranked.query_hash, sorted(pairs, key=lambda pair: pair[1] == UNDECIDED)))
    if not pools:
        raise InvalidInputError("there is no pair with texts to check a judge on")
    draw.shuffle(pools)
    pools.sort(key=lambda pool: pool[1][0][1] == UNDECIDED)
    picked: _Picked = []
    for number, (query, pairs) in enumerate(pools):
        if taken := pairs[: min(size, max(PER_QUERY, -(-size // (len(pools) - number))))]:
            picked.append((query, [key for key, _ in taken], [verdict for _, verdict in taken]))
            size -= len(taken)
    return picked


def _sample(rubric: Rubric, picked: _Picked, bodies: Mapping[bytes, str]) -> PairSample:
    queries = [(bodies[query], [bodies[key] for key in keys]) for query, keys, _ in picked]
    humans = np.array([verdict for _, _, verdicts in picked for verdict in verdicts], np.int8)
    return PairSample(rubric, queries, humans)
