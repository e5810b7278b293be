"""A dry run: what a batch would buy, net of the cache."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, replace

from semrecall.config import Config
from semrecall.core.data.answers import Usage
from semrecall.judges import prices
from semrecall.judges.config import JudgeConfig
from semrecall.judges.pieces import split
from semrecall.schemas.batches import BatchEstimate, BatchRequest, JudgeEstimate
from semrecall.schemas.metrics import Buying
from semrecall.services.batches import caps, planning
from semrecall.services.batches.planning import Needs
from semrecall.services.batches.progress import add_up, label_counts
from semrecall.services.context import Context
from semrecall.services.datasets import panels
from semrecall.store.cache import pieces
from semrecall.store.cache.judges import StoredJudge
from semrecall.store.cache.labels import LabelKey
from semrecall.store.cache.pieces import Piece
from semrecall.store.datasets.raters import PanelJudge
from semrecall.store.postgres.database import Connection


async def estimate(context: Context, request: BatchRequest) -> BatchEstimate:
    buy = request.strategy == "all"
    async with context.database.snapshot() as connection:
        plan = await planning.plan(connection, context.config, request)
        shares = list(await planning.needs(connection, plan, buy))
        texts = plan.intake.texts
        found = await price(connection, context.config, shares, texts, request.dataset, request)
        replaced = await planning.count_replaced(connection, plan)
    notes = _panel_notes(context.config, plan)
    return replace(found, replaced=replaced, panel=plan.raters.panel, notes=notes)


def _panel_notes(config: Config, plan: planning.Plan) -> list[str]:
    """Where the dataset's figures will not be those of the batch's judges as configured."""
    if plan.dataset is None or not plan.judges:
        return []
    name, notes = plan.dataset.name, []
    own = [member.name for member in plan.judges]
    if others := [member.name for member in plan.raters.judges if member.name not in own]:
        notes.append(
            f"The panel of dataset {name!r} keeps {', '.join(others)} beside {', '.join(own)}, "
            f"and all of them count in its figures. To replace it, use "
            f'`PATCH /v1/datasets/{name} {{"panel": ...}}`'
        )
    for member in plan.judges:
        if note := panels.threshold_note(config, member, name, plan.settings.rubric):
            notes.append(f"{member.name}: {note}")
    return notes


async def check(context: Context, request: BatchRequest) -> None:
    """Refuses what `submit` would refuse of these queries, and is quicker than an estimate."""
    async with context.database.snapshot() as connection:
        plan = await planning.plan(connection, context.config, request)
        unpriced = [it for it in plan.judges if not caps.is_priced(context.config, it)]
        if request.strategy == "all" and unpriced and caps.in_dollars_alone(request):
            shares = await planning.needs(connection, replace(plan, judges=unpriced), True)
            caps.check(request, (member.name for member, needs in shares if needs.missing))


async def price(
    connection: Connection,
    config: Config,
    shares: Sequence[tuple[PanelJudge, Needs]],
    texts: Mapping[bytes, str],
    dataset: str | None,
    request: BatchRequest | Buying,
) -> BatchEstimate:
    by_judge: dict[str, JudgeEstimate] = {}
    total = Usage()
    for member, needs in shares:
        judge = config.judge(panels.configured_as(config, member, dataset))
        # Copies of a pair are bought once.
        distinct = await asyncio.to_thread(_distinct, needs.missing)
        needs.counts.cached += needs.counts.pending - sum(map(len, distinct.values()))
        usage = await _usage(connection, judge, member.judge, distinct, texts)
        by_judge[member.name] = JudgeEstimate(
            **asdict(label_counts(needs.counts)),
            **asdict(usage),
            cap="max_cost_usd" if prices.is_known(judge) else "max_calls",
        )
        total += usage
    return BatchEstimate(
        **asdict(total),
        dataset=dataset,
        labels=add_up(by_judge.values()),
        judges=by_judge,
        panel=[*by_judge],
        max_cost_usd=request.max_cost_usd,
        max_calls=request.max_calls,
        refusal=caps.refusal(request, (n for n, it in by_judge.items() if it.cost_usd is None)),
    )


def _distinct(missing: Mapping[bytes, list[bytes]]) -> dict[bytes, list[bytes]]:
    return {query: [*dict.fromkeys(passages)] for query, passages in missing.items()}


async def _usage(
    connection: Connection,
    judge: JudgeConfig,
    stored: StoredJudge,
    missing: Mapping[bytes, Collection[bytes]],
    texts: Mapping[bytes, str],
) -> Usage:
    """Without the pieces of long passages that are graded already."""
    long = await asyncio.to_thread(
        lambda: {
            LabelKey(stored.id, query, passage): parts
            for query, passages in missing.items()
            for passage in passages
            if len(parts := split(judge, texts[passage])) > 1
        }
    )
    known = await pieces.read(connection, long)

    def to_ask(key: LabelKey) -> list[str]:
        if key not in long:
            return [texts[key.passage_hash]]
        return [text for text in dict.fromkeys(long[key]) if Piece(key, text) not in known]

    asks = (
        (texts[query], [to_ask(LabelKey(stored.id, query, passage)) for passage in passages])
        for query, passages in missing.items()
    )
    return await asyncio.to_thread(prices.estimate, judge, stored.rubric, asks)
