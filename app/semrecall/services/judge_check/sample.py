"""The pairs that judges are checked on, and what people said of them."""

from collections.abc import Hashable, Sequence

import numpy as np

from semrecall.core.data.rubric import Rubric
from semrecall.core.data.text import EMPTY_HASH, canonical, derived_id, text_hash
from semrecall.core.errors import TOO_LARGE, InvalidInputError
from semrecall.core.review.judge_check import SamplePair
from semrecall.schemas.judge_check import DEFAULT_SAMPLE, CheckPair
from semrecall.services.context import Context
from semrecall.services.datasets import panels
from semrecall.services.labels import views
from semrecall.services.labels.loading import load_dataset
from semrecall.store.cache import texts

_PER_QUERY = 10
_SHORTEST_EXCERPT = 40


def pick(
    queries: Sequence[Hashable], labelled: Sequence[bool], size: int, notes: list[str]
) -> list[int]:
    """The positions of a seeded sample: those with a human label first, ten of a query in turn."""
    if size < (count := sum(labelled)):
        notes.append(
            f"The check uses {size:,} of the {count:,} pairs with a human label. To change that, "
            "set `sample`."
        )
    draw = np.random.default_rng(0)
    seen: dict[tuple[Hashable, bool], int] = {}
    turns: dict[Hashable, float] = {}
    keys = []
    for position in draw.permutation(len(queries)).tolist():
        group = queries[position], labelled[position]
        seen[group] = rank = seen.get(group, -1) + 1
        if group[0] not in turns:
            turns[group[0]] = draw.random()
        keys.append((not group[1], rank // _PER_QUERY, turns[group[0]], rank, position))
    return sorted(key[-1] for key in sorted(keys)[:size])


async def of_dataset(
    context: Context, name: str, size: int | None, notes: list[str]
) -> tuple[list[SamplePair], Rubric, list[str]]:
    """With its rubric, and those of its judges that are configured."""
    async with context.reading(name) as (connection, dataset):
        found = await load_dataset(connection, dataset, dataset.revision)
        hashes = [(r.query_hash, key) for r in found.lists for key in r.passage_hashes]
        usable = [
            n for n, (query, key) in enumerate(hashes) if query and key not in (None, EMPTY_HASH)
        ]
        by_human, relevant = found.consensus.by_human, found.consensus.relevant
        queries = [hashes[n][0] for n in usable]
        chosen = pick(queries, by_human[usable].tolist(), size or DEFAULT_SAMPLE, notes)
        columns = [usable[n] for n in chosen]
        bodies = await texts.read(connection, {key for n in columns for key in hashes[n] if key})
    pairs = []
    for n, (ranked, index) in zip(columns, views.locate(found, columns), strict=True):
        query, passage = (bodies[key or b""] for key in hashes[n])
        verdict = {0: False, 1: True}.get(int(relevant[n])) if by_human[n] else None
        pairs.append(SamplePair(ranked.query_id, ranked.doc_ids[index], query, passage, verdict))
    judges = (panels.find_configured(context.config, member) for member in found.raters.judges)
    return pairs, dataset.settings.rubric, list(filter(None, judges))


def of_request(
    posted: Sequence[CheckPair], lowest: float, size: int | None, most_bytes: int, notes: list[str]
) -> list[SamplePair]:
    pairs = []
    for number, pair in enumerate(posted, 1):
        query, passage = canonical(pair.query), canonical(pair.passage)
        if not query:
            raise InvalidInputError(f"pair {number}: its query has no text")
        if max(len(query.encode()), len(passage.encode())) > most_bytes:
            raise InvalidInputError(
                f"pair {number}: its text is over {most_bytes:,} bytes "
                f"(SEMRECALL_MAX_PASSAGE_BYTES)",
                code=TOO_LARGE,
            )
        query_id = pair.query_id or derived_id(text_hash(query))
        doc_id = pair.doc_id or derived_id(text_hash(passage))
        relevant = None if pair.grade is None else pair.grade >= lowest
        if passage:
            pairs.append(SamplePair(query_id, doc_id, query, passage, relevant, pair.grade))
    if empty := len(posted) - len(pairs):
        notes.append(f"Pairs that were left out because their passage is empty: {empty:,}.")
    labelled = [pair.relevant is not None for pair in pairs]
    return [pairs[n] for n in pick([p.query for p in pairs], labelled, size or len(pairs), notes)]


def lowest_relevant(
    posted: Sequence[CheckPair], stated: float | None, rubric: Rubric, notes: list[str]
) -> float:
    """The lowest of the people's grades that is relevant."""
    grades = {pair.grade for pair in posted if pair.grade is not None}
    if stated is not None or grades <= {0, 1}:
        return 1 if stated is None else stated
    if grades <= set(rubric.scale) and rubric.scale[-1] in grades:
        notes.append(
            f"People's grades count as relevant from {rubric.relevant_from}, as in rubric "
            f"{rubric.name}. To change that, give `relevant_from`."
        )
        return rubric.relevant_from
    raise InvalidInputError(
        f"the people's grades go from {min(grades):g} to {max(grades):g}, so say from which one a "
        f"passage is relevant with `relevant_from`"
    )


def without_examples(
    pairs: Sequence[SamplePair], rubrics: Sequence[Rubric], notes: list[str]
) -> list[SamplePair]:
    """A judge is told an example's grade. No candidate counts it, so that all have one sample."""
    shown: dict[str, list[str]] = {}
    for example in (example for rubric in rubrics for example in rubric.examples):
        shown.setdefault(_loosely(example.query), []).append(_loosely(example.passage))

    def is_example(pair: SamplePair) -> bool:
        queries = {pair.query, pair.query.partition("\nContext: ")[0]}
        for example in (it for query in queries for it in shown.get(_loosely(query), ())):
            # An example is often a passage without its title, or cut short.
            part, whole = sorted((example, _loosely(pair.passage)), key=len)
            if part == whole or (len(part) >= _SHORTEST_EXCERPT and part in whole):
                return True
        return False

    kept = [pair for pair in pairs if not is_example(pair)]
    if len(kept) < len(pairs):
        notes.append(
            "Pairs that were left out because a rubric has them as examples: "
            f"{len(pairs) - len(kept)}."
        )
    return kept


def _loosely(text: str) -> str:
    return " ".join(text.casefold().split()).rstrip(".…?")
