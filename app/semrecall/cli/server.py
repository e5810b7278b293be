"""The commands that run the service, and that back up, restore and wipe its database."""

import logging
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from semrecall.cli.options import DataDir, flag, option
from semrecall.cli.runtime import favour_the_event_loop
from semrecall.cli.service import InProcess, say_no_server_is_used
from semrecall.core.errors import InvalidInputError, SetupError

if TYPE_CHECKING:
    from semrecall.services.context import Context


def serve(
    service: InProcess,
    no_worker: Annotated[
        bool,
        flag("--no-worker", "Start no worker. Run `semrecall worker` elsewhere to do the judging."),
    ],
    workers: Annotated[
        int | None, option("N", "How many worker processes call the judges.  [default: 1]", min=1)
    ],
    host: Annotated[
        str,
        option(
            "HOST",
            "The address to listen on. If other machines can reach it, set SEMRECALL_API_KEYS.",
        ),
    ] = "127.0.0.1",
    port: Annotated[
        int,
        option(
            "PORT",
            "The port to listen on. With 0, the system chooses a free one.",
            min=0,
            max=65535,
        ),
    ] = 8000,
) -> None:
    """Run the server: the web pages, the HTTP API and a worker.

    It first brings the database's tables up to date. The database is the embedded one, or the
    Postgres at SEMRECALL_DATABASE_URL. The API's reference is at /docs.

    \b
    Example:
      semrecall serve --port 8000 --workers 2
    """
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
    """Run one more worker for a server.

    A worker calls the judges and stores their labels. Give it the server's semrecall.toml, its
    providers' keys and its SEMRECALL_DATABASE_URL.

    \b
    Example:
      semrecall worker --config semrecall.toml
    """
    from semrecall.cli.process import run
    from semrecall.logs import configure_logging
    from semrecall.worker.main import run_dedicated_worker

    settings, configured = service.load()
    configure_logging()

    async def work(context: "Context") -> None:
        logging.getLogger(__name__).info("working", extra={"judges": list(configured.judges)})
        await run_dedicated_worker(context)

    run(settings, configured, work)


def backup(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="The file to write. It must not exist yet.")
    ],
    data_dir: DataDir,
) -> None:
    """Write the whole database to one file.

    The server may keep running. The file holds all of your texts, so only its owner can read it.

    \b
    Example:
      semrecall backup labels.zip
    """
    from semrecall.services.backup import back_up

    typer.echo(f"Wrote {_transfer(back_up, file, data_dir)} to {file}.")


def restore(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="A file from `semrecall backup`.", exists=True, dir_okay=False
        ),
    ],
    data_dir: DataDir,
) -> None:
    """Load a backup into an empty database.

    That is a new data folder, or the Postgres at SEMRECALL_DATABASE_URL. Batches that were running
    at the time of the backup are paused.

    \b
    Example:
      semrecall restore labels.zip --data-dir restored
    """
    from semrecall.services import backup

    typer.echo(f"Restored {_transfer(backup.restore, file, data_dir)}.")


def wipe(data_dir: DataDir) -> None:
    """Erase purged texts from the embedded database's files.

    After `semrecall delete --purge`, Postgres still keeps the deleted bytes on disk. This removes
    them and keeps everything else. Run it while nothing else uses the data folder. It needs space
    for a second copy of the database.

    \b
    Example:
      semrecall wipe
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
    say_no_server_is_used(f"works on {settings.describe_database()}")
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

    settings = Settings.load(data_dir=data_dir)
    say_no_server_is_used(f"works on {settings.describe_database()}")
    rows = run(settings, parse_config(""), lambda it: service(it, file))
    return (
        f"{rows['datasets']:,} datasets, {rows['labels']:,} judges' labels and "
        f"{rows['imported_labels']:,} imported labels"
    )
