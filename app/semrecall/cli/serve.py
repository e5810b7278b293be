import logging
from typing import Annotated

import typer

from semrecall.cli.options import ConfigFile, DataDir, Judges, reporting_errors
from semrecall.cli.runtime import favour_the_event_loop
from semrecall.core.errors import InvalidInputError


@reporting_errors()
def serve(
    config: ConfigFile = None,
    judge: Judges = None,
    data_dir: DataDir = None,
    host: Annotated[str, typer.Option(help="Any but loopback needs an API key.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    workers: Annotated[
        int | None,
        typer.Option(min=1, help="How many worker processes judge. [default: 1]"),
    ] = None,
    no_worker: Annotated[
        bool, typer.Option("--no-worker", help="Leave the judging to `semrecall worker`.")
    ] = False,
) -> None:
    """Bring the database up to date, then run the HTTP API and its workers."""
    from semrecall.api.server import check_binding, listen, serve_api
    from semrecall.cli.process import run
    from semrecall.cli.worker_processes import WorkerProcesses
    from semrecall.config import load_config
    from semrecall.logs import configure_logging
    from semrecall.services.context import Context
    from semrecall.settings import Settings

    if no_worker and workers:
        raise InvalidInputError("give either --workers or --no-worker")
    settings = Settings.load(config=config, data_dir=data_dir)
    configured = load_config(settings.config, judge)
    check_binding(host, settings)
    processes = WorkerProcesses(0 if no_worker else workers or 1)
    listener = listen(host, port)
    configure_logging()
    favour_the_event_loop()

    async def work(context: Context) -> None:
        address = f"{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        about = {"url": f"http://{address}", "panel": configured.panel}
        logging.getLogger(__name__).info("serving; the API's docs are at /docs", extra=about)
        async with processes.working(context):
            await serve_api(context, listener)

    run(settings, configured, work)
