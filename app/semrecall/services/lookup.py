"""The stored labels for the candidates in a request."""

from collections.abc import Sequence

from semrecall.core.learning import MAJORITY, Rule
from semrecall.schemas.batches import BatchRequest
from semrecall.schemas.labels import LabelledCandidate, VerdictPage
from semrecall.schemas.values import Page
from semrecall.services import items, labelling, planning
from semrecall.services.context import Context
from semrecall.store import raters
from semrecall.store.raters import PanelJudge, Raters


async def look_up(
    context: Context, request: BatchRequest, details: bool
) -> VerdictPage[LabelledCandidate]:
    async with context.database.snapshot() as connection:
        plan = await planning.plan(connection, context.config, request)
        judges = plan.judges if request.judges else plan.raters.judges
        rule = MAJORITY
        if (dataset := plan.dataset) and dataset.settings.consensus != "majority":
            stored = await raters.read(connection, dataset)
            same_rubric = plan.settings.rubric == dataset.settings.rubric
            if same_rubric and _seats(judges) == _seats(stored.judges):
                judges = stored.judges
                rule = await labelling.load_rule(context, connection, dataset, dataset.revision)
            else:
                rule = Rule(
                    note=f"Majority was used: {dataset.settings.consensus} consensus was learned "
                    f"for the dataset's own panel and rubric, and this request names others."
                )
        who = Raters(judges, plan.raters.sources)
        labelled = await labelling.load(
            connection, plan.intake.lists, who, plan.settings.rubric, rule
        )
        found = await items.describe_all(connection, labelled, details)
    return VerdictPage.of(Page(found, None), rule)


def _seats(judges: Sequence[PanelJudge]) -> set[tuple[str, int]]:
    return {(member.name, member.judge.id) for member in judges}
