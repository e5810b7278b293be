"""From judges' names in the configuration to fingerprints pinned in a dataset."""

from collections.abc import Sequence
from dataclasses import replace

from semrecall.config import Config
from semrecall.core.data.rubric import BUILT_IN, Rubric
from semrecall.core.errors import ConflictError, InvalidInputError
from semrecall.judges.fingerprint import entrypoint, fingerprint, identity
from semrecall.store.cache.judges import StoredJudge
from semrecall.store.datasets.raters import PanelJudge, Raters


def pin(
    config: Config, names: Sequence[str], rubric: Rubric, pinned: Sequence[PanelJudge] = ()
) -> list[PanelJudge]:
    """The named judges as they are configured now, but with the thresholds of those `pinned`."""
    configured = (_configured(config, name, rubric) for name in dict.fromkeys(names))
    panel = [checked(as_pinned(member, pinned), rubric) for member in configured]
    check_distinct(panel)
    return panel


def _configured(config: Config, name: str, rubric: Rubric) -> PanelJudge:
    judge = config.judge(name)
    stored = StoredJudge(fingerprint(judge, rubric), entrypoint(judge), identity(judge), rubric)
    return PanelJudge(name, stored, judge.cutoff, judge.relevant_from)


def as_pinned(member: PanelJudge, pinned: Sequence[PanelJudge]) -> PanelJudge:
    """With the thresholds that this judge has in a dataset, if it is in it under any name."""
    for other in pinned:
        if other.judge.entrypoint == member.judge.entrypoint:
            return replace(member, cutoff=other.cutoff, relevant_from=other.relevant_from)
    return member


def as_configured(config: Config, member: PanelJudge) -> PanelJudge:
    """With the thresholds that the configuration gives this judge now, if it still has it."""
    if name := find_configured(config, member):
        judge = config.judge(name)
        return replace(member, cutoff=judge.cutoff, relevant_from=judge.relevant_from)
    return member


def threshold_note(config: Config, member: PanelJudge, dataset: str, rubric: Rubric) -> str | None:
    now = as_configured(config, member)
    if now.cutoff != member.cutoff:
        key, value = "cutoff", now.cutoff
    elif now.least_relevant(rubric) != member.least_relevant(rubric):
        key, value = "relevant_from", now.least_relevant(rubric)
    else:
        return None
    return (
        f"Its {key} is {value:g} in the configuration, but the dataset keeps its own. To take the "
        f'new value, use `PATCH /v1/datasets/{dataset} {{"update_thresholds": true}}`'
    )


def checked(member: PanelJudge, rubric: Rubric) -> PanelJudge:
    """Refuses a judge that cannot work under the rubric."""
    if member.judge.scores and not any(map(rubric.asks_the_same_as, BUILT_IN.values())):
        raise InvalidInputError(
            f"judge {member.name!r} only gives scores, and cannot follow the instructions of "
            f"rubric {rubric.name!r}; use a language model, or one of {', '.join(BUILT_IN)}"
        )
    if member.least_relevant(rubric) not in rubric.scale[1:]:
        raise InvalidInputError(
            f"judge {member.name!r} counts a passage as relevant from grade "
            f"{member.relevant_from}, but under rubric {rubric.name!r} that must be one of "
            f"{list(rubric.scale[1:])}. Change it in the judge's table, or copy the table under "
            "another name for this rubric; a copy shares the judge's labels"
        )
    return member


def check_distinct(panel: Sequence[PanelJudge]) -> None:
    names: dict[str, str] = {}
    for member in panel:
        first = names.setdefault(member.judge.fingerprint, member.name)
        if first != member.name:
            raise InvalidInputError(
                f"judges {first!r} and {member.name!r} have the same settings, so one answer "
                "would count as two votes; drop one, or give it another `revision` to ask the "
                "model again"
            )


def find_configured(config: Config, member: PanelJudge) -> str | None:
    """The name under which a pinned judge is configured now, which may be another."""
    names = [
        n for n, judge in config.judges.items() if entrypoint(judge) == member.judge.entrypoint
    ]
    return member.name if member.name in names else next(iter(names), None)


def configured_as(config: Config, member: PanelJudge, dataset: str | None) -> str:
    if name := find_configured(config, member):
        return name
    if member.name not in config.judges:
        raise ConflictError(
            f"dataset {dataset!r} has the judge {member.name!r}, which is not in the "
            "configuration. To keep using it, give it a table in semrecall.toml, or list it in "
            "the panel there if it is built in. To switch to other judges, use `PATCH "
            f'/v1/datasets/{dataset} {{"panel": ...}}`, or a new dataset'
        )
    raise _conflict(member.name, dataset)


def joined(raters: Raters, judges: Sequence[PanelJudge], dataset: str) -> list[PanelJudge]:
    """The dataset's judges with these among them. One that was renamed keeps its place."""
    members = {member.judge.fingerprint: member for member in raters.judges}
    members |= {member.judge.fingerprint: member for member in judges}
    names = [member.name for member in members.values()]
    for member in judges:
        if raters.source(member.name):
            raise ConflictError(
                f"dataset {dataset!r} has an imported source named {member.name!r}; "
                f"give the judge another name in the configuration"
            )
        if names.count(member.name) > 1:
            raise _conflict(member.name, dataset)
    return list(members.values())


def _conflict(judge: str, dataset: str | None) -> ConflictError:
    return ConflictError(
        f"dataset {dataset!r} was labelled by judge {judge!r} with a model, prompt or parameters "
        "that differ from its configuration now. To keep using its labels, restore the old "
        f"settings. To switch to the new ones, use `PATCH /v1/datasets/{dataset} "
        '{"panel": ...}`; the next batch then buys their labels'
    )
