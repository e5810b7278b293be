"""The consensus methods that learn from a whole dataset, as a rule that any part can apply."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from semrecall.core.arrays import Bools, Floats
from semrecall.core.choices import Method as Method
from semrecall.core.consensus.calibrated import calibrate
from semrecall.core.consensus.features import PanelAnswers, leanings
from semrecall.core.consensus.majority import Consensus
from semrecall.core.consensus.weighted import dawid_skene
from semrecall.core.data.rubric import Rubric
from semrecall.core.data.votes import MISSING, UNDECIDED, Verdicts, Votes

FEWEST_JUDGES = 3
FEWEST_SHARED = 20
FEWEST_HUMAN_LABELS = 50
FEWEST_OF_EACH = 5
NEARLY_ALL = 0.95
"""With a smaller share of the labels, those that there are need not be typical."""


@dataclass(frozen=True)
class Rule:
    """Relevant if the points of a candidate's grades, with its query's offset, exceed the cut."""

    method: Method = "majority"
    note: str | None = None
    """Why it is not the method that was asked for, or why to be wary of it."""
    points: Sequence[Floats] = ()
    """By panel member and grade."""
    offsets: Mapping[str, float] = field(default_factory=dict)
    cut: float = 0.0


MAJORITY = Rule()


def learn(method: Method, votes: Votes, plain: Consensus, empty: Bools | None = None) -> Rule:
    """`plain` is the majority consensus. Nothing is learned from an `empty` passage."""
    if method == "majority":
        return MAJORITY
    panel = PanelAnswers.of(votes, empty)
    rule = _weighted(panel) if method == "weighted" else _calibrated(panel, votes, plain)
    given = panel.answers[:, slice(None) if empty is None else ~empty] > 0
    if rule.method == method and given.mean() < NEARLY_ALL:
        note = (
            f"{method} consensus has learned from only {given.mean():.0%} of the panel's labels. "
            "If those are not a random sample, as when only the labels that a run needs were "
            "bought, its verdicts are biased: label the rest, or use majority."
        )
        return replace(rule, note=note)
    return rule


def decide(
    rule: Rule, votes: Votes, rubric: Rubric, plain: Consensus, empty: Bools | None = None
) -> Consensus:
    """People's verdicts are kept, as are those on an `empty` passage."""
    if rule.method == "majority":
        return plain
    kept = plain.by_human if empty is None else plain.by_human | empty
    verdicts = np.where(kept, plain.relevant, panel_verdicts(rule, votes))
    highest_other = rubric.scale[rubric.scale.index(rubric.relevant_from) - 1]
    grades = np.where(
        verdicts == 1,
        np.maximum(plain.grade, rubric.relevant_from),
        np.minimum(plain.grade, highest_other),
    )
    grades[(verdicts == UNDECIDED) | (plain.grade == MISSING)] = MISSING
    return replace(plain, relevant=verdicts, grade=grades, tied=plain.tied & kept)


def panel_verdicts(rule: Rule, votes: Votes) -> Verdicts:
    """By a learned rule, people aside. UNDECIDED while an absent answer could change it."""
    panel = PanelAnswers.of(votes)
    low = np.array([rule.offsets.get(query_id, 0.0) for query_id in votes.query_ids])[panel.queries]
    high = low.copy()
    for points, row in zip(rule.points, panel.answers, strict=True):
        low += np.append(points.min(), points).take(row)
        high += np.append(points.max(), points).take(row)
    relevant, other = low > rule.cut, high <= rule.cut
    if rule.method == "weighted":
        # With only the judges to go by, nothing can speak against all of them.
        relevant = (relevant & (panel.yes > 0)) | (panel.yes == len(panel.raters))
        other = (other & (panel.no > 0)) | (panel.no == len(panel.raters))
    verdicts: Verdicts = np.select([relevant, other], [1, 0], UNDECIDED).astype(np.int8)
    verdicts[panel.yes + panel.no == 0] = UNDECIDED
    return verdicts


def _by_people(plain: Consensus) -> Verdicts:
    return np.where(plain.by_human, plain.relevant, np.int8(UNDECIDED))


def _weighted(panel: PanelAnswers) -> Rule:
    shared = int((panel.yes + panel.no >= FEWEST_JUDGES).sum())
    if shared < FEWEST_SHARED:
        return Rule(
            note="Majority was used: to learn which judges to trust, weighted consensus needs "
            f"{FEWEST_SHARED} candidates with {FEWEST_JUDGES} judges' labels each, and there are "
            f"{shared}."
        )
    prior, points = dawid_skene(panel)
    return Rule("weighted", points=points, cut=-prior)


def _calibrated(panel: PanelAnswers, votes: Votes, plain: Consensus) -> Rule:
    human = _by_people(plain)
    other, relevant = (int(((human == v) & (panel.yes + panel.no > 0)).sum()) for v in (0, 1))
    if other + relevant < FEWEST_HUMAN_LABELS or min(other, relevant) < FEWEST_OF_EACH:
        return Rule(
            note=f"Majority was used: there are too few human labels for calibrated consensus. It "
            f"needs {FEWEST_HUMAN_LABELS} on judged pairs, {FEWEST_OF_EACH} of them relevant and "
            f"{FEWEST_OF_EACH} not; there are {other + relevant}, {relevant} of them relevant."
        )
    found = calibrate(panel, human, len(votes.query_ids))
    intercept, *weights = found.fit.weights.tolist()
    return Rule(
        "calibrated",
        points=[w * leanings(rater) for w, rater in zip(weights, panel.raters, strict=True)],
        offsets=dict(zip(votes.query_ids, found.fit.offsets.tolist(), strict=True)),
        cut=found.cut - intercept,
    )
