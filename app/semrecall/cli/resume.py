from typing import Annotated

import typer

from semrecall.cli import options as o
from semrecall.cli.output import show
from semrecall.cli.service import Service


@o.reporting_errors()
def resume(
    ids: Annotated[list[str], typer.Argument(help="A batch, or any of its parts.")],
    max_cost_usd: o.MaxCost = None,
    max_calls: o.MaxCalls = None,
    accept_model: o.AcceptModel = False,
    no_wait: o.NoWait = False,
    judge: o.Judges = None,
    config: o.ConfigFile = None,
    url: o.Url = None,
    data_dir: o.DataDir = None,
    as_json: o.AsJson = False,
) -> None:
    """Go on with a batch's paused and failed pairs. A cap covers what it has spent so far too.

    \b
    Example:
      semrecall resume BATCH_ID --max-cost-usd 80
    """
    service = Service(url, data_dir, config, judge)
    with service.client(no_wait) as client:
        batch = client.resume(
            ids,
            max_cost_usd=max_cost_usd,
            max_calls=max_calls,
            accept_model=accept_model,
            wait=not no_wait,
        )
    show(batch, as_json)
    service.finish(batch)
