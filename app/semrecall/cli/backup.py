from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from semrecall.cli.options import DataDir, reporting_errors
from semrecall.core.errors import InvalidInputError, SetupError

if TYPE_CHECKING:
    from semrecall.services.context import Context


@reporting_errors()
def backup(
    file: Annotated[Path, typer.Argument(help="A new file.")], data_dir: DataDir = None
) -> None:
    """Write the whole database into one file. The service may keep running."""
    from semrecall.services.backup import back_up

    typer.echo(f"Wrote {_transfer(back_up, file, data_dir)} to {file}.")


@reporting_errors()
def restore(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)], data_dir: DataDir = None
) -> None:
    """Load a backup into a new data folder, or the empty database at SEMRECALL_DATABASE_URL."""
    from semrecall.services import backup

    typer.echo(f"Restored {_transfer(backup.restore, file, data_dir)}.")


@reporting_errors()
def wipe(data_dir: DataDir = None) -> None:
    """Remove every trace of purged texts from the embedded database's files. All else stays.

    Run it after `semrecall delete --purge`, while nothing else uses the data folder. It needs
    space for a second copy of the database.
    """
    from semrecall.settings import Settings
    from semrecall.store.postgres.embedded import EmbeddedPostgres

    settings = Settings.load(data_dir=data_dir)
    if settings.database_url:
        raise InvalidInputError(
            "SEMRECALL_DATABASE_URL is set, and only the embedded database can be wiped. For "
            "another server, run `semrecall backup`, then `semrecall restore` into a new server, "
            "and delete the old one with its backups"
        )
    try:
        EmbeddedPostgres(settings.data_dir).wipe()
    except OSError as error:
        raise SetupError(f"the wipe did not finish: {error}") from None
    typer.echo(f"Wiped. {settings.data_dir} holds no trace of what was purged.")


def _transfer(
    service: "Callable[[Context, Path], Awaitable[dict[str, int]]]",
    file: Path,
    data_dir: Path | None,
) -> str:
    from semrecall.cli.process import run
    from semrecall.config import parse_config
    from semrecall.settings import Settings

    rows = run(Settings.load(data_dir=data_dir), parse_config(""), lambda it: service(it, file))
    return (
        f"{rows['datasets']:,} datasets, {rows['labels']:,} judges' labels and "
        f"{rows['imported_labels']:,} imported labels"
    )
