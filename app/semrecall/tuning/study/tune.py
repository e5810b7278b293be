"""A whole study on any back end: labels, search, picks, and the stored runs.

All queries steer the search, so only the picking is cross-validated. `--unseen` of
benchmarks/tuning.py checks that on queries that the search never saw.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

import numpy as np

from semrecall.client.blocking import Client
from semrecall.client.display import Display
from semrecall.core.arrays import Floats
from semrecall.core.data.qrels import Qrels
from semrecall.core.errors import InvalidInputError
from semrecall.core.recall.estimates import MIN_SHARE, NO_LABELS, check_share
from semrecall.core.recall.sampling import DEFAULT_PRECISION, Sampling, check_precision
from semrecall.core.recall.tolerant import DEFAULT_TOLERANCE, Tolerance, check_tolerance
from semrecall.core.tuning import forecast
from semrecall.core.tuning.picking import (
    EQUAL,
    METRICS,
    NO_PICK,
    RECALL,
    SEMANTIC,
    Findings,
    queries_needed,
)
from semrecall.core.tuning.results import Setting, Three, Tuning, Two
from semrecall.core.weights import Weights, aligned, weights_notes
from semrecall.core.wording import counted, percent
from semrecall.render.tuning import FULL_NAMES
from semrecall.schemas.batches import Batch, Caps
from semrecall.tuning.indexes.base import Backend, Library
from semrecall.tuning.opening import Index, Inputs, open_index
from semrecall.tuning.stores.backend import LATENCY, StoreBackend
from semrecall.tuning.study import storing
from semrecall.tuning.study.buying import Buyer
from semrecall.tuning.study.grid import search_grid, worth_timing
from semrecall.tuning.study.journal import Journal
from semrecall.tuning.study.labels import Labels, from_dataset, from_qrels
from semrecall.tuning.study.query_sample import QuerySample
from semrecall.tuning.study.search import Search
from semrecall.tuning.study.trial import Trial, measured_against
from semrecall.tuning.study.trial_table import TrialTable
from semrecall.tuning.truth.neighbors import DEFAULT_K

_BYTES = "bytes_read"
_NO_MARGIN = "a pick needs at least two queries"


@dataclass(frozen=True)
class Plan:
    target: float = 0.98
    k: int = DEFAULT_K
    tolerance: Tolerance = DEFAULT_TOLERANCE
    draws: int = 60
    """How many families Optuna proposes."""
    seed: int = 0
    qrels: Qrels | None = None
    relevant_from: float | None = None
    journals: Path | None = None
    """The folder that keeps the trials of unfinished studies."""
    min_share: float = MIN_SHARE
    max_queries: int = 1000
    weights: Weights | None = None
    precision: float = DEFAULT_PRECISION
    """Of Semantic Recall, where labels are bought. 0 is exact."""

    def __post_init__(self) -> None:
        check_tolerance(self.tolerance)
        check_share(self.min_share)
        check_precision(self.precision)
        if self.k < 1 or self.max_queries < 2:
            raise InvalidInputError("--k must be 1 or more, and --max-queries 2 or more")
        if self.seed < 0:
            raise InvalidInputError("--seed must be 0 or more")
        if not 0 < self.target <= 1:
            raise InvalidInputError(
                f"the target is {self.target:g} but must be a fraction up to 1, such as 0.95"
            )


@dataclass(frozen=True)
class Storage:
    """Where a study's runs go. With `dataset` or `caps`, its labels come from there too."""

    client: Client
    dataset: str | None = None
    """One that exists, and of which only the runs change."""
    caps: Caps | None = None
    """Given if missing labels are to be bought."""
    rubric: str | None = None


def tune_index(
    index: Index, inputs: Inputs, plan: Plan, storage: Storage | None, display: Display
) -> tuple[Tuning, Batch | None]:
    """The result, and any batch that left labels unbought."""
    in_dataset = storage and (storage.dataset or storage.caps)
    if plan.qrels is not None and in_dataset:
        raise InvalidInputError("labels come from --qrels, or from --dataset or --judge-missing")
    drawn = (asked := inputs.asked()).is_absent
    if drawn and (plan.qrels is not None or in_dataset):
        raise InvalidInputError("labels can be used only with real queries; give --queries")
    sample = QuerySample(_labelled(plan, storage), _most_queries(plan, storage), plan.seed)
    if asked.texts and asked.vectors is None:
        # Before they are embedded: a file may hold far more than a study takes.
        ids = list(asked.queries())
        inputs = replace(inputs, only_queries={ids[row] for row in sample.among(ids)})
    # A stored vector finds itself, so it needs one neighbor more.
    with open_index(index, inputs, plan.k + drawn, plan.seed, sample.choose, display) as backend:
        if sample.own_rows is not None:
            backend.truth = backend.truth.leaving_out(sample.own_rows)
        if storage and storage.caps and inputs.embedder:
            storage = replace(storage, caps=inputs.embedder.caps_left())
        try:
            result, stopped = run_study(backend, plan, storage, display)
        except KeyboardInterrupt:
            if backend.fingerprint:
                display.say("Interrupted. Run the same command to go on where it stopped.")
            raise
    result.notes.extend(sample.notes)
    return result, stopped


def _labelled(plan: Plan, storage: Storage | None) -> set[str] | None:
    if plan.qrels is not None:
        return set(plan.qrels.frame["query_id"])
    if storage and storage.dataset:
        return {found.query_id for found in storage.client.semantic_neighbors(storage.dataset, k=1)}
    return None


def _most_queries(plan: Plan, storage: Storage | None) -> int | None:
    """A stored run that lacked some of a dataset's queries would score 0 on them."""
    return None if storage and storage.dataset else plan.max_queries


def run_study(
    backend: Library | StoreBackend, plan: Plan, storage: Storage | None, display: Display
) -> tuple[Tuning, Batch | None]:
    truth = backend.truth
    if len(truth.query_ids) < 2:
        raise InvalidInputError(
            f"too few queries: {_NO_MARGIN}, and a reliable one needs many more"
        )
    labels = None if plan.qrels is None else from_qrels(truth, plan.qrels, plan.relevant_from)
    if plan.weights is None and storage and storage.dataset:
        plan = replace(plan, weights=storage.client.weights(storage.dataset))
    weights = aligned(plan.weights, truth.query_ids)
    dataset = buyer = None
    if storage:
        dataset = storage.dataset or _new_dataset(backend, plan, storage, labels)
        if storage.dataset or storage.caps:
            labels = from_dataset(truth, storage.client, dataset)
        if storage.caps and labels and not labels.complete:
            how = (
                Sampling(plan.precision, plan.seed, (), plan.min_share) if plan.precision else None
            )
            buyer = Buyer(truth, storage.client, dataset, storage.caps, labels, how, weights)
            buyer.check()

    journal = None
    if plan.journals and backend.fingerprint:
        journal = Journal(plan.journals, backend.name, backend.fingerprint, plan.tolerance)
        if kept := len(journal):
            display.say(f"Resuming: {counted(kept, 'trial')} kept from an earlier run.")
    semantic = _before_labels if buyer else labels.semantic if labels else _unlabelled
    table = TrialTable(
        backend,
        journal,
        semantic,
        target=plan.target,
        tolerance=plan.tolerance,
        seed=plan.seed,
        min_share=plan.min_share,
        weights=weights,
    )
    cost = _search(backend, table, plan, buyer, display)
    labels = buyer.labels if buyer else labels

    findings = table.findings()
    settings = _settings(
        table, findings, cost, (storage.client, dataset) if storage and dataset else None
    )
    if buyer:
        buyer.keep_estimates(one.run for one in settings.values() if one.run and one.sampling_ci95)
    result = _result(table, findings, settings, cost, plan, labels, dataset)
    result.notes.extend(
        [*_caveats(result), *backend.notes, *_label_notes(table, labels, bool(buyer))]
    )
    result.notes.extend(buyer.notes() if buyer else ())
    if dataset:
        result.notes.append(
            f"Dataset {dataset} has {counted(len(settings), 'run')} of this study. "
            f"`semrecall serve` plots quality against cost at /datasets/{quote(dataset, safe='')}"
            f"?target={plan.target:g}, and `semrecall report` writes that to a file."
        )
    stopped = buyer.stopped if buyer else None
    if journal is not None and not stopped:
        journal.discard()
    return result, stopped


def _search(
    backend: Library | StoreBackend,
    table: TrialTable,
    plan: Plan,
    buyer: Buyer | None,
    display: Display,
) -> str:
    """Fills the table with trials, and buys their labels. Returns the name of their cost."""
    if not isinstance(backend, StoreBackend):
        with display.progress("Tuning") as update:
            search = Search(backend, table, update)
            search.run(plan.draws, plan.seed)
        if buyer:
            buyer.settle(table, lambda: search.refine(_unshown))
        return _BYTES

    def refine() -> None:
        search_grid(table, backend.knobs, _unshown)
        if backend.cost == LATENCY:
            # Until the trials are timed, their recall orders them better than one pass's latency.
            recalls = table.quality.mean[:, RECALL, 0]
            table.reprice(recalls.argsort(), recalls)

    with display.progress("Tuning") as update:
        search_grid(table, backend.knobs, update)
    if buyer:
        buyer.settle(table, refine)
    if backend.cost == LATENCY:
        kept = worth_timing(table, backend.knobs)
        if buyer:
            buyer.forecast(table)
            kept |= worth_timing(table, backend.knobs)
        table.keep(sorted(kept))
    with display.progress("Timing") as update:
        table.reprice(*backend.order([trial.params for trial in table.trials], plan.seed, update))
    if buyer:
        # The timing may have put another trial first.
        buyer.settle(table, lambda: None)
    return backend.cost


def _unshown(*progress: object) -> None:
    pass


def _before_labels(trial: Trial, weights: Floats | None) -> Floats:
    return forecast.before_labels(trial.recall)


def _unlabelled(trial: Trial, weights: Floats | None) -> Floats:
    return np.full(len(trial.recall), np.nan)


def _new_dataset(backend: Backend, plan: Plan, storage: Storage, labels: Labels | None) -> str:
    judged = storage.caps and [storage.client.judges, storage.rubric]
    weighted = [sorted(plan.weights.items())] if plan.weights else []
    name = storing.default_name(backend.truth, labels and labels.verdicts, judged, *weighted)
    storing.store_truth(storage.client, name, backend.truth, bool(storage.caps), storage.rubric)
    if plan.weights:
        storage.client.set_weights(name, plan.weights)
    if labels and plan.qrels is not None:
        storing.store_verdicts(storage.client, name, backend.truth, labels, plan.qrels.kind)
    return name


def _settings(
    table: TrialTable, findings: Findings, cost: str, store: tuple[Client, str] | None
) -> dict[int, Setting]:
    backend, shown = table.backend, findings.worth_showing()
    costs = {number: table.trials[number].cost for number in shown}
    names = storing.run_names(backend, table.target, costs, findings.picks)
    applied = backend.applied if isinstance(backend, StoreBackend) else dict
    settings = {
        number: Setting(
            params=dict(applied(trial.params)),
            cost=trial.cost,
            bytes_read=trial.cost if cost == _BYTES else None,
            latency_ms=backend.latency_ms(trial.params),
            counts=trial.counts,
            short_queries=trial.short_queries,
            in_sample=findings.in_sample(number),
            sampling_ci95=sampled.interval if (sampled := table.sampled(trial)) else None,
            code=backend.code(trial.params),
            run=names[number] if store else None,
        )
        for number, trial in ((number, table.trials[number]) for number in shown)
    }
    if store:
        runs = {name: (table.trials[n], settings[n]) for n, name in names.items()}
        storing.store_runs(*store, backend, table.target, cost, runs)
    return settings


def _result(
    table: TrialTable,
    findings: Findings,
    settings: dict[int, Setting],
    cost: str,
    plan: Plan,
    labels: Labels | None,
    dataset: str | None,
) -> Tuning:
    truth, picked = table.backend.truth, findings.picks.trial[:, 0]
    exact = measured_against(truth, truth.top, plan.tolerance)
    for_recall = table.trials[picked[RECALL]]
    unlabelled = for_recall.semantic(labels.verdicts, table.weights)[1] if labels else NO_LABELS
    if table.sampled(for_recall):
        unlabelled = None
    if not unlabelled and (why := table.too_few_neighbors(for_recall)):
        unlabelled = f"it is undecided: {why}. To pick anyway, lower --min-share"
    causes = zip((None, unlabelled, for_recall.no_tolerant_recall), picked, strict=False)
    reasons = Three(*((why or _NO_MARGIN) if trial == NO_PICK else None for why, trial in causes))
    queries = findings.queries()
    return Tuning(
        index=table.backend.name,
        language=table.backend.language,
        cost=cost,
        k=truth.k,
        target=plan.target,
        tolerance=exact.tolerance,
        seed=plan.seed,
        trials=table.searched,
        queries=queries,
        too_few_queries=findings.too_few_queries(),
        reasons=reasons,
        best=Three(*(findings.pick(metric, settings) for metric in METRICS)),
        equal_quality=Two(*(findings.pick(goal, settings) for goal in EQUAL.values())),
        savings=findings.savings(reasons),
        frontier=list(settings.values()),
        dataset=dataset,
        notes=weights_notes(table.weights),
    )


def _label_notes(table: TrialTable, labels: Labels | None, bought: bool) -> list[str]:
    if table.backend.truth.own_rows is not None:
        return ["For Semantic Recall, give --queries and their labels."]
    if labels is None:
        return ["For Semantic Recall, give --qrels, --dataset or --judge-missing."]
    if labels.complete:
        return [labels.note]
    known = int((~np.isnan(table.quality.mean[:, SEMANTIC, 0])).sum())
    return [
        f"{labels.note} Those labels give the Semantic Recall of {counted(known, 'trial')}, and "
        "only those can be picked for "
        f"it.{'' if bought else ' --judge-missing buys what the picks need.'}"
    ]


def _caveats(tuning: Tuning) -> Iterator[str]:
    target, short = percent(tuning.target), []
    few = zip(FULL_NAMES, tuning.queries, tuning.too_few_queries, strict=True)
    if counts := [f"{queries:,} for {name}" for name, queries, too_few in few if too_few]:
        yield (
            f"Too few queries: {', '.join(counts)}. A target of {target} needs at least "
            f"{queries_needed(tuning.target):,} unweighted queries, so a pick may have won by "
            "luck."
        )
    for metric, (name, pick) in enumerate(zip(FULL_NAMES, tuning.best, strict=True)):
        if pick is None:
            continue
        mean, held_out = [*pick.in_sample][metric], [*pick.held_out][metric]
        if not pick.reached:
            yield (
                f"{target} {name} is out of reach: no setting reaches it with a margin of two "
                f"standard errors. The nearest, which is shown, has {mean:.4f}."
            )
        elif held_out is not None and held_out < tuning.target:
            yield f"On held-out queries, tuning for {name} gave {held_out:.4f}, under the target."
        if pick.short_queries:
            short.append(f"{pick.short_queries:,} under the pick for {name}")
    if short:
        yield f"Queries for which the index returns fewer than {tuning.k} rows: {', '.join(short)}."
    for name, saving in zip(FULL_NAMES[1:], tuning.savings.at_equal_quality, strict=True):
        if saving.saving and (ends := saving.held_out_difference_ci95) and ends[1] < 0:
            yield f"The saving at equal quality costs some {name} on held-out queries."
