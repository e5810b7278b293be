"""Backing the database up into a file, and restoring it."""

import os
from pathlib import Path
from tempfile import NamedTemporaryFile

from semrecall.core.errors import ConflictError, InvalidInputError
from semrecall.services.batches import stopping
from semrecall.services.context import Context
from semrecall.store.postgres import backup


async def back_up(context: Context, path: Path) -> dict[str, int]:
    """Safe while batches run. Returns each table's number of rows."""
    if os.path.lexists(path):
        raise ConflictError(f"{path} exists, and a backup never replaces a file")
    try:
        # Only its owner can read it, and it gets its name once it is whole.
        with NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as draft:
            try:
                async with context.database.snapshot() as connection:
                    counts = await backup.write(connection, draft)
                if not any(counts.values()):
                    raise InvalidInputError(
                        f"{context.settings.describe_database()} is empty, so there is nothing to "
                        "back up. Run this on the server's machine, with its `data_dir`"
                    )
                draft.flush()
                os.fsync(draft.fileno())
                Path(draft.name).rename(path)
            finally:
                Path(draft.name).unlink(missing_ok=True)
    except OSError as error:
        raise InvalidInputError(f"cannot write {path}: {error.strerror}") from None
    return counts


async def restore(context: Context, path: Path) -> dict[str, int]:
    """All or nothing. Returns each table's number of rows."""
    with path.open("rb") as file:
        async with context.database.transaction() as connection:
            counts = await backup.restore(connection, file)
            await stopping.pause_restored(connection)
    return counts
