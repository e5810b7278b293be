"""Takes in the texts of runs' hits for a dataset of exact results."""

import asyncio
from dataclasses import replace

from semrecall.core.data.run import Ranking
from semrecall.core.errors import ConflictError
from semrecall.schemas.runs import HitTexts, HitTextsRequest
from semrecall.services.batches.intake import take_in
from semrecall.services.context import Context
from semrecall.services.labels.hit_texts import as_searched, by_query, first_change
from semrecall.store.cache import texts
from semrecall.store.datasets import candidates, datasets
from semrecall.store.postgres import locks


async def add_hit_texts(context: Context, name: str, request: HitTextsRequest) -> HitTexts:
    """The dataset's own revision stays as it is. Queries that it lacks are left out."""
    async with context.database.transaction(name) as connection:
        await locks.lock_cache(connection)
        await locks.lock_dataset(connection, name)
        dataset = await datasets.get(connection, name)
        if dataset.settings.pool:
            raise ConflictError(
                f"dataset {name!r} is a pool, so add these hits to it with a batch instead"
            )
        settings = replace(dataset.settings, pool=True)
        intake = await asyncio.to_thread(take_in, request.queries, settings, False)
        query_ids = [ranked.query_id for ranked in intake.lists]
        exact = await candidates.read(connection, dataset, dataset.revision, query_ids=query_ids)
        own = by_query(exact.values())
        given = [ranked for ranked in intake.lists if ranked.query_id in own]
        hits = {ranked.query_id: Ranking(ranked.doc_ids) for ranked in given}
        for query_id, changed in as_searched(hits, by_query(given), own).items():
            raise ConflictError(
                f"{first_change(changed, own[query_id])} has a different text in dataset "
                f"{name!r}, so the dataset's exact results are out of date. Search and store "
                "those again",
                code="text_changed",
            )
        pool = await datasets.find(connection, dataset.hits_name)
        pool = pool or await datasets.create(connection, dataset.hits_name, settings)
        stored = await candidates.read(
            connection, pool, pool.revision, query_ids=query_ids, with_fields=True
        )
        before = by_query(stored.values())
        used = {h for ranked in given for h in (ranked.query_hash, *ranked.passage_hashes)}
        await texts.save(connection, {h: text for h, text in intake.texts.items() if h in used})
        lists = [before.get(ranked.query_id, ranked).pooled_with(ranked) for ranked in given]
        if await candidates.put(connection, pool, lists, drop_others=False):
            pool = await datasets.add_revision(connection, pool)
    return HitTexts(pool.revision)
