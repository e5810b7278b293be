"""The commands that run the service, and that back up, restore and wipe its database."""

import logging
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from semrecall.cli.options import DataDir, flag, option
from semrecall.cli.runtime import favour_the_event_loop
from semrecall.cli.service import InProcess
from semrecall.core.errors import InvalidInputError, SetupError

if TYPE_CHECKING:
    from semrecall.services.context import Context


def serve(
    service: InProcess,
    no_worker: Annotated[bool, flag("--no-worker", "Leave the judging to `semrecall worker`.")],
    workers: Annotated[int | None, option("N", "How many processes judge.  [default: 1]", min=1)],
    host: Annotated[str, option("HOST", "Any but loopback needs an API key.")] = "127.0.0.1",
    port: Annotated[int, option("PORT", "With 0, the system chooses.", min=0, max=65535)] = 8000,
) -> None:
    """Bring the database up to date, then run the HTTP API and its workers."""
    from semrecall.api.server import check_binding, listen, serve_api
    from semrecall.cli.process import run
    from semrecall.cli.worker_processes import WorkerProcesses
    from semrecall.logs import configure_logging

    if no_worker and workers:
        raise InvalidInputError("give either --workers or --no-worker")
    settings, configured = service.load()
    check_binding(host, settings)
    processes = WorkerProcesses(0 if no_worker else workers or 1)
    listener = listen(host, port)
    configure_logging()
    favour_the_event_loop()

    async def work(context: "Context") -> None:
        address = f"{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        about = {"url": f"http://{address}", "panel": configured.panel}
        logging.getLogger(__name__).info("serving; the API's docs are at /docs", extra=about)
        async with processes.working(context):
            await serve_api(context, listener)

    run(settings, configured, work)


def worker(service: InProcess) -> None:
    """Run one more worker. Give it the server's configuration and SEMRECALL_DATABASE_URL."""
    from semrecall.cli.process import run
    from semrecall.logs import configure_logging
    from semrecall.worker.main import run_worker

    settings, configured = service.load()
    configure_logging()

    async def work(context: "Context") -> None:
        logging.getLogger(__name__).info("working", extra={"judges": list(configured.judges)})
        await run_worker(context)

    run(settings, configured, work)


def backup(file: Annotated[Path, typer.Argument(help="A new file.")], data_dir: DataDir) -> None:
    """Write the whole database into one file. The service may keep running."""
    from semrecall.services.backup import back_up

    typer.echo(f"Wrote {_transfer(back_up, file, data_dir)} to {file}.")


def restore(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)], data_dir: DataDir
) -> None:
    """Load a backup into a new data folder, or the empty database at SEMRECALL_DATABASE_URL."""
    from semrecall.services import backup

    typer.echo(f"Restored {_transfer(backup.restore, file, data_dir)}.")


def wipe(data_dir: DataDir) -> None:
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
