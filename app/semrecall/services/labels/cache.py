"""Moves paid labels between installations, judge by judge."""

import math
import re
from dataclasses import asdict

from semrecall.config import Config
from semrecall.core.data.text import storable
from semrecall.core.errors import ConflictError, InvalidInputError, NotFoundError
from semrecall.judges.fingerprint import entrypoint, keys_of
from semrecall.schemas.cache import CachedJudge, CacheImport, CacheImportReport, CachePage
from semrecall.services.context import Context
from semrecall.services.paging import BAD_CURSOR, Paging
from semrecall.store.cache import accepted_models, judges, transfer
from semrecall.store.cache.judges import StoredJudge
from semrecall.store.lanes import LockedLane, lock_lane
from semrecall.store.postgres import locks
from semrecall.store.postgres.database import Connection

_CURSOR = re.compile(r"([0-9]{1,19})(?:\.([0-9a-f]{32})\.([0-9a-f]{32}))?")
_SHORTEST_PREFIX = 8


async def export_page(context: Context, name: str | None, paging: Paging) -> CachePage:
    if not (position := _CURSOR.fullmatch(paging.cursor or "0")):
        raise InvalidInputError(BAD_CURSOR)
    start, query, passage = position.groups("")
    async with context.database.snapshot() as connection:
        ahead = [j for j in await _chosen(connection, context.config, name) if j.id >= int(start)]
        if not ahead:
            return CachePage(None, [], None)
        judge = ahead[0]
        after = bytes.fromhex(query), bytes.fromhex(passage)
        labels = await transfer.read(
            connection, judge.id, after if judge.id == int(start) else (b"", b""), paging.limit + 1
        )
    following = str(ahead[1].id) if len(ahead) > 1 else None
    if len(labels) > paging.limit:
        del labels[paging.limit :]
        following = f"{judge.id}.{labels[-1].query_hash}.{labels[-1].passage_hash}"
    about = CachedJudge(judge.fingerprint, judge.identity, judge.rubric)
    return CachePage(about, labels, following)


async def _chosen(connection: Connection, config: Config, name: str | None) -> list[StoredJudge]:
    ids = await transfer.judges_with_labels(connection)
    stored = await judges.read(connection, ids)
    every = [stored[judge_id] for judge_id in ids]
    if name is None:
        return every
    if name in config.judges:
        found = [judge for judge in every if judge.entrypoint == entrypoint(config.judges[name])]
    else:
        found = [
            judge
            for judge in every
            if name in (judge.identity["model"], _model(judge))
            or (len(name) >= _SHORTEST_PREFIX and judge.fingerprint.startswith(name))
        ]
    if not found:
        held = ", ".join(f"{_model(judge)} ({judge.fingerprint[:12]})" for judge in every[:20])
        raise NotFoundError(f"the cache has no labels of {name!r}; its judges: {held or 'none'}")
    return found


def _model(judge: StoredJudge) -> str:
    return f"{judge.identity['provider']}/{judge.identity['model']}"


async def import_page(context: Context, request: CacheImport) -> CacheImportReport:
    judge = _verified(request.judge)
    scale = (0, 1) if judge.scores else judge.rubric.scale
    for position, label in enumerate(request.items, 1):
        if label.grade not in scale:
            raise InvalidInputError(
                f"label {position}: the grade {label.grade} is not on the scale {list(scale)}"
            )
        if judge.scores and label.score is None:
            raise InvalidInputError(f"label {position}: it lacks the score that this judge gives")
        if not 1970 <= label.created_at.year < 9999:
            raise InvalidInputError(f"label {position}: created_at must lie between 1970 and 9998")
    async with context.database.transaction() as connection:
        await locks.lock_cache(connection)
        await judges.save(connection, [judge])
        lane = await lock_lane(connection, judge.entrypoint)
        await _accept_models(lane, judge, request)
        added, owed = await transfer.add(lane, judge.id, request.items)
    names = (n for n, it in context.config.judges.items() if entrypoint(it) == judge.entrypoint)
    existing = len(request.items) - added - owed
    return CacheImportReport(judge.fingerprint, added, existing, owed, next(names, None))


def _verified(given: CachedJudge) -> StoredJudge:
    if not all(isinstance(given.identity.get(key), str) for key in ("provider", "model")):
        raise InvalidInputError("judge: its identity needs a provider and a model")
    if not _is_storable([given.identity, asdict(given.rubric)]):
        raise InvalidInputError(
            "judge: it holds NUL, half a surrogate pair, or a number that is not finite"
        )
    lane, fingerprint = keys_of(given.identity, given.rubric)
    if fingerprint != given.fingerprint:
        raise InvalidInputError(
            f"judge: its identity and rubric have the fingerprint {fingerprint[:12]}, not "
            f"{given.fingerprint[:12]}, so they were changed after the export. Export again"
        )
    return StoredJudge(fingerprint, lane, given.identity, given.rubric)


def _is_storable(value: object) -> bool:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list | tuple):
        return all(map(_is_storable, value))
    if isinstance(value, str):
        return storable(value) == value
    return not isinstance(value, float) or math.isfinite(value)


async def _accept_models(lane: LockedLane, judge: StoredJudge, request: CacheImport) -> None:
    accepted = (await accepted_models.read_accepted(lane, [judge.id]))[judge.id]
    new = sorted({label.model for label in request.items}.difference(accepted))
    if new and accepted and not request.accept_model:
        raise ConflictError(
            f"the labels of {_model(judge)} here are from {' and '.join(accepted)}, and these "
            f"from {' and '.join(new)}. To mix the two models' labels, import with `accept_model`"
        )
    for model in new:
        await accepted_models.accept(lane, judge.id, model)
