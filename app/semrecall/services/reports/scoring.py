"""A revision of a dataset as the truth and the verdicts that runs are scored against."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from semrecall.core.compare.differences import compare_recalls
from semrecall.core.compare.results import Comparison
from semrecall.core.consensus.learned import NEARLY_ALL
from semrecall.core.data.hits import run_from_hits
from semrecall.core.data.qrels import Relevance
from semrecall.core.data.run import Ranking, Run
from semrecall.core.data.scores import ScoreKind
from semrecall.core.data.votes import MISSING, UNDECIDED
from semrecall.core.errors import InvalidInputError
from semrecall.core.recall.evaluation import evaluate_recalls
from semrecall.core.recall.misses_first import standings
from semrecall.core.recall.results import Metrics
from semrecall.core.review.judge_error import judge_error
from semrecall.core.review.sampling import Sample
from semrecall.schemas.metrics import Basis, DatasetComparison, DatasetMetrics
from semrecall.services.labels.loading import Labelled
from semrecall.store.datasets.datasets import Dataset


@dataclass(frozen=True)
class LabelledDataset:
    """Its methods compute, so they belong in a thread. `options` are those of the core."""

    dataset: Dataset
    revision: int
    labelled: Labelled

    @cached_property
    def truth(self) -> Run:
        lists = {r.query_id: Ranking(r.doc_ids, r.scores) for r in self.labelled.lists}
        return run_from_hits("truth", lists, self.dataset.settings.score_kind)

    @cached_property
    def relevance(self) -> Relevance:
        return Relevance(self.truth, self.labelled.consensus.relevant)

    def to_run(self, name: str, hits: Mapping[str, Any], kind: ScoreKind | None = None) -> Run:
        return run_from_hits(name, hits, kind or self.dataset.settings.score_kind)

    def metrics(
        self, run: Run, sample: Sample, group_by: str | None, **options: Any
    ) -> DatasetMetrics:
        found = evaluate_recalls(
            self.truth, run, self.relevance, tags=self.tags(group_by), **options
        )
        error = judge_error(
            self.labelled.votes, sample, lambda: standings(self.truth, run, found.k)
        )
        return DatasetMetrics(**self._with_basis(found), judge_error=error)

    def compare(self, baseline: Run, run: Run, **options: Any) -> DatasetComparison:
        found = compare_recalls(self.truth, baseline, run, self.relevance, **options)
        return DatasetComparison(**self._with_basis(found))

    def tags(self, tag: str | None) -> dict[str, str] | None:
        if tag is None:
            return None
        values = {r.query_id: r.tags[tag] for r in self.labelled.lists if tag in r.tags}
        if not values:
            known = sorted({name for ranked in self.labelled.lists for name in ranked.tags})
            raise InvalidInputError(
                f"`group_by`: no query has the tag {tag!r}; "
                f"the tags are {', '.join(known[:20]) or 'none'}"
            )
        return values

    def basis(self) -> Basis:
        labelled, consensus = self.labelled, self.labelled.consensus
        decided = int((consensus.relevant != UNDECIDED).sum())
        judged = labelled.votes.grades[: len(labelled.raters.judges), ~labelled.empty] != MISSING
        share = float(judged.mean()) if judged.size else None
        return Basis(
            dataset=self.dataset.name,
            revision=self.revision,
            consensus=labelled.rule.method,
            consensus_note=labelled.rule.note,
            panel=labelled.raters.panel,
            tie_share=int(consensus.tied.sum()) / decided if decided else None,
            human_share=int(consensus.by_human.sum()) / decided if decided else None,
            lapsed=int(labelled.lapsed.sum()),
            truncated=len(labelled.cut),
            labelled_share=share,
            biased_subset=share is not None and 0 < share < NEARLY_ALL,
        )

    def _with_basis(self, result: Metrics | Comparison) -> dict[str, Any]:
        basis = self.basis()
        notes = list(result.notes)
        if basis.lapsed:
            notes.append(
                f"{basis.lapsed} imported labels are left out, because their text has changed."
            )
        if basis.truncated:
            notes.append(
                f"{basis.truncated} labels are of a long passage's start alone. Judge the "
                f"candidates again to buy the rest of those passages."
            )
        return vars(result) | vars(basis) | {"notes": notes}
