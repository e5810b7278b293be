"""The FastAPI application."""

from functools import cache
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline

from semrecall.api.assembly import ROUTES, declared_in, equip
from semrecall.api.middleware import under_prefix
from semrecall.api.reference import add_descriptions
from semrecall.api.routes import operations
from semrecall.services.context import Context
from semrecall.web.rendering import STATIC
from semrecall.web.routes import datasets as dataset_pages
from semrecall.web.routes import home, sign_in
from semrecall.web.routes import review as review_page

_DESCRIPTION = """
Post queries with their top-k candidates. LLM judges label each pair once, and you read semantic
neighbors, agreement, and the recall, Semantic Recall and Tolerant Recall of your index.

The examples build on each other: start with `POST /v1/batches`.

- Bodies are JSON, and may be gzipped. An unknown field is an error, except in `POST /v1/judge`.
- A `run` or a `truth` maps each query id to its hits, best first: `["d7", "d2"]`, or
  `[{"id": "d7", "score": 0.83}]`, or `{"ids": ["d7"], "scores": [0.83]}`, which is read fastest.
  It may also be `{"d7": 0.83}`, which is sorted by score.
- Ids are strings: `7` and `"7"` are one id, and `"007"` is another. The id `-1` is an empty slot.
- A number that is undefined or unknown is `null`, never 0. A `ci95` is a 95% interval.
- An error has a `detail` for people, and a `code` for programs, such as `invalid_input`,
  `not_found`, `conflict`, `too_large` or `busy`. A refused request stores nothing.
"""
_AUTHORIZE = """
**To try a call here, first press Authorize and paste your key.** Signing in opens only the pages.
"""


def create_app(context: Context) -> FastAPI:
    has_keys = context.settings.api_keys or context.settings.read_keys
    # With Swagger UI's files from the package, and not from a CDN.
    app = FastAPIOffline(
        title="semrecall",
        version=version("semrecall"),
        description=_DESCRIPTION + (_AUTHORIZE if has_keys else ""),
        redoc_url=None,
        redirect_slashes=False,
    )
    equip(app, context)
    if public_url := context.settings.public_url:
        app.add_middleware(under_prefix, prefix=(public_url.path or "").rstrip("/"))
    pages = [module.router for module in (home, dataset_pages, review_page, sign_in)]
    # As they are. `include_router` would build every route's validators a second time.
    app.routes.extend(route.build() for route in declared_in(ROUTES))
    for router in (operations.open_router, *pages):
        app.routes.extend(router.routes)
    app.mount("/static", StaticFiles(directory=STATIC), "static")
    app.openapi = cache(lambda: add_descriptions(FastAPI.openapi(app)))  # type: ignore[method-assign]
    return app
