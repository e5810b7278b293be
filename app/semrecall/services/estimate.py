"""A dry run: what a batch would buy, net of the cache."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

from semrecall.config import Config
from semrecall.core.answers import Usage
from semrecall.judges import prices
from semrecall.schemas.batches import BatchEstimate, BatchRequest, JudgeEstimate
from semrecall.schemas.metrics import DatasetMetricsRequest
from semrecall.services import caps, panels, planning
from semrecall.services.context import Context
from semrecall.services.planning import Needs
from semrecall.services.progress import add_up, label_counts
from semrecall.store.raters import PanelJudge


async def estimate(context: Context, request: BatchRequest) -> BatchEstimate:
    buy = request.strategy == "all"
    async with context.database.snapshot() as connection:
        plan = await planning.plan(connection, context.config, request)
        shares = list(await planning.needs(connection, plan, buy))
    return price(context.config, shares, plan.intake.texts, request.dataset, request)


def price(
    config: Config,
    shares: Sequence[tuple[PanelJudge, Needs]],
    texts: Mapping[bytes, str],
    dataset: str | None,
    request: BatchRequest | DatasetMetricsRequest,
) -> BatchEstimate:
    by_judge: dict[str, JudgeEstimate] = {}
    total = Usage()
    for member, needs in shares:
        judge = config.judge(panels.configured_as(config, member, dataset))
        # Copies of a pair are bought once.
        distinct = {query: set(passages) for query, passages in needs.missing.items()}
        needs.counts.cached += needs.counts.pending - sum(map(len, distinct.values()))
        asks = ((texts[query], [texts[key] for key in keys]) for query, keys in distinct.items())
        usage = prices.estimate(judge, member.judge.rubric, asks)
        by_judge[member.name] = JudgeEstimate(
            **asdict(label_counts(needs.counts)),
            **asdict(usage),
            cap="max_cost_usd" if prices.is_known(judge) else "max_calls",
        )
        total += usage
    caps.check(request, (name for name, it in by_judge.items() if it.cost_usd is None))
    return BatchEstimate(
        **asdict(total),
        dataset=dataset,
        labels=add_up(by_judge.values()),
        judges=by_judge,
        max_cost_usd=request.max_cost_usd,
        max_calls=request.max_calls,
    )
