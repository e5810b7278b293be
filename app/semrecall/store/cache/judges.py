"""Every fingerprint that labels have been asked for, with what it stands for."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import select
from sqlalchemy.dialects.postgresql import insert

from semrecall.core.data.rubric import Rubric
from semrecall.store import rubrics
from semrecall.store.postgres.database import Connection
from semrecall.store.tables import judges


@dataclass(frozen=True)
class StoredJudge:
    fingerprint: str
    entrypoint: str
    identity: dict[str, Any]
    rubric: Rubric
    """As first asked. Only its instructions and grades belong to the fingerprint."""
    models: list[str] = field(default_factory=list)
    """The models whose answers are accepted: the first to answer, and any approved since."""

    @property
    def id(self) -> int:
        """Short, as every label holds it, and the same in every installation."""
        return int(self.fingerprint[:16], 16) >> 1

    @property
    def is_local(self) -> bool:
        return bool(self.identity["provider"] == "local")


async def save(connection: Connection, new: Iterable[StoredJudge]) -> None:
    for judge in sorted(new, key=lambda judge: judge.id):
        statement = insert(judges).values(
            id=judge.id,
            fingerprint=judge.fingerprint,
            entrypoint=judge.entrypoint,
            identity=judge.identity,
            rubric=rubrics.to_json(judge.rubric),
        )
        await connection.execute(statement.on_conflict_do_nothing())


async def read(connection: Connection, ids: Collection[int]) -> dict[int, StoredJudge]:
    if not ids:
        return {}
    rows = await connection.execute(select(judges).where(judges.c.id.in_(ids)))
    return {
        row.id: StoredJudge(
            row.fingerprint, row.entrypoint, row.identity, rubrics.from_json(row.rubric), row.models
        )
        for row in rows
    }
