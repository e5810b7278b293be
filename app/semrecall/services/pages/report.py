"""A dataset's recalls and agreement together, as of one moment."""

from dataclasses import dataclass
from datetime import UTC, datetime

from semrecall.schemas.pages import AgreementChoice, RecallsChoice, ReportChoice
from semrecall.services.context import Context
from semrecall.services.pages.agreement import AgreementView, agreement_of
from semrecall.services.pages.recalls import RecallsView, recalls_of
from semrecall.services.pages.scoring import select_run


@dataclass(frozen=True)
class Report:
    recalls: RecallsView
    agreement: AgreementView
    made_at: datetime


async def read_report(context: Context, name: str, choice: ReportChoice) -> Report:
    async with context.database.snapshot() as connection:
        selection = await select_run(connection, name, choice)
        sample = await selection.opened.sample(connection)
        overall = AgreementChoice(group_by=choice.group_by)
        return Report(
            await recalls_of(connection, selection, sample, RecallsChoice(**vars(choice))),
            await agreement_of(connection, selection.opened, sample, overall),
            datetime.now(UTC),
        )
