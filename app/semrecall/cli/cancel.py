from typing import Annotated

import typer

from semrecall.cli import options as o
from semrecall.cli.output import show
from semrecall.cli.service import Service


@o.reporting_errors()
def cancel(
    ids: Annotated[list[str], typer.Argument(help="A batch, or any of its parts.")],
    url: o.Url = None,
    data_dir: o.DataDir = None,
    as_json: o.AsJson = False,
) -> None:
    """Stop a batch for good. What it bought stays in the cache.

    \b
    Example:
      semrecall cancel BATCH_ID
    """
    with Service(url, data_dir).client() as client:
        show(client.cancel(ids), as_json)
