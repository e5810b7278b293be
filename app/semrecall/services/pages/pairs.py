"""Candidates with their texts beside every rater's answer."""

from collections.abc import Sequence
from dataclasses import dataclass

from semrecall.schemas.labels import LabelledCandidate
from semrecall.services.labels import views
from semrecall.services.labels.loading import Labelled
from semrecall.store.cache import texts
from semrecall.store.postgres.database import Connection


@dataclass(frozen=True)
class Pair:
    item: LabelledCandidate
    query: str | None
    passage: str | None
    score: float | None
    by_human: bool


async def read_pairs(
    connection: Connection, labelled: Labelled, columns: Sequence[int]
) -> list[Pair]:
    """Those in these columns of the votes."""
    failures = await views.read_failures(connection, labelled)
    described = await views.describe(connection, labelled, columns, failures, details=False)
    places = list(views.locate(labelled, columns))
    hashes = [ranked.passage_hashes[index] for ranked, index in places]
    bodies = await texts.read(connection, set(filter(None, hashes)))
    return [
        Pair(
            item,
            ranked.text,
            bodies.get(key) if key else None,
            ranked.scores[index] if ranked.scores else None,
            bool(labelled.consensus.by_human[column]),
        )
        for item, (ranked, index), key, column in zip(
            described, places, hashes, columns, strict=True
        )
    ]
