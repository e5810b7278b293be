"""Which cap holds a judge: dollars if its price is known, and otherwise calls."""

from collections.abc import Iterable

from pydantic import BaseModel

from semrecall.config import Config
from semrecall.core.errors import InvalidInputError
from semrecall.judges import prices
from semrecall.services.datasets import panels
from semrecall.store.datasets.raters import PanelJudge


def is_priced(config: Config, member: PanelJudge) -> bool:
    """A judge that is not configured here buys nothing here."""
    name = panels.find_configured(config, member)
    return name is None or prices.is_known(config.judge(name))


def in_dollars_alone(request: BaseModel) -> bool:
    stated = request.model_dump(
        include={"max_cost_usd", "max_calls"}, exclude_unset=True, exclude_none=True
    )
    return stated.keys() == {"max_cost_usd"}


def refusal(request: BaseModel, unpriced: Iterable[str]) -> str | None:
    """Of a stated cap in dollars that would not hold these judges, which have pairs to buy."""
    if in_dollars_alone(request) and (name := next(iter(unpriced), None)):
        return (
            f"the price of judge {name!r} is unknown, so `max_cost_usd` cannot limit what it "
            f"spends. Set the judge's `prices` in the configuration, or give `max_calls` too"
        )
    return None


def check(request: BaseModel, unpriced: Iterable[str]) -> None:
    if why := refusal(request, unpriced):
        raise InvalidInputError(why)
