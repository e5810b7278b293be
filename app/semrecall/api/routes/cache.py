from dataclasses import asdict
from typing import Annotated

from fastapi import Query

from semrecall.api import examples
from semrecall.api.routing import PageWanted, Service, new_router
from semrecall.core.data.rubric import BINARY
from semrecall.core.data.text import text_hash
from semrecall.judges.fingerprint import keys_of
from semrecall.schemas.cache import CacheImport, CacheImportReport, CachePage
from semrecall.schemas.values import Text
from semrecall.services.labels import cache

router = new_router("/v1/cache", "cache")

# No configuration has this identity, so trying the example changes no verdict.
_IDENTITY = {"provider": "openai", "model": "example"}
_EXAMPLE = {
    "judge": {
        "fingerprint": keys_of(_IDENTITY, BINARY)[1],
        "identity": _IDENTITY,
        "rubric": asdict(BINARY),
    },
    "items": [
        {
            "query_hash": text_hash("Is there parking?").hex(),
            "passage_hash": text_hash("The car park has 40 spaces.").hex(),
            "grade": 1,
            "model": "example",
            "input_tokens": 180,
            "output_tokens": 6,
            "cost_usd": 0.00002,
            "created_at": "2026-05-04T09:30:00Z",
        }
    ],
}


@router.get("")
async def export_cache(
    service: Service,
    paging: PageWanted,
    judge: Annotated[
        Text | None,
        Query(
            description="Export only this judge's labels: its name, its model or the start of "
            "its fingerprint."
        ),
    ] = None,
) -> CachePage:
    """Export the cache of paid labels.

    Each page has the labels of one judge. Queries and passages appear only as hashes, but a judge's
    reason may quote them.
    """
    return await cache.export_page(service, judge, paging)


@router.post("")
async def import_cache(
    service: Service, body: Annotated[CacheImport, examples.body(_EXAMPLE)]
) -> CacheImportReport:
    """Import a page of another installation's cache.

    The labels serve a judge that has the same settings. None of yours is overwritten, so it is safe
    to repeat. Nothing proves who made the grades, so import only what you trust.
    """
    return await cache.import_page(service, body)
