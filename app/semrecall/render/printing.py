"""Which tables each result prints as."""

from importlib import import_module
from typing import Any

from semrecall.core.result import Result
from semrecall.render.table import Table, as_html, as_text

# By name, so that printing one kind of result does not load all the others.
_ALONE = {
    "Agreement": "agreement.agreement_tables",
    "Batch": "batches.batch_table",
    "BatchEstimate": "batches.estimate_table",
    "Comparison": "comparisons.comparison_tables",
    "DatasetAgreement": "replies.dataset_agreement_tables",
    "DatasetComparison": "replies.dataset_comparison_tables",
    "DatasetMeasures": "replies.dataset_measures_tables",
    "DatasetMetrics": "replies.dataset_metrics_tables",
    "DatasetSummary": "datasets.dataset_tables",
    "GeneratedQueries": "queries.generated_tables",
    "History": "stored_runs.history_tables",
    "JudgeCheck": "judge_check.judge_check_tables",
    "Measures": "runs.classic_tables",
    "Metrics": "runs.metrics_tables",
    "PurgeReport": "datasets.purge_table",
    "RunPicks": "stored_runs.pick_tables",
    "TrafficSample": "queries.sample_tables",
    "TruthReport": "tuning.truth_tables",
    "Tuning": "tuning.tuning_tables",
}
_IN_A_LIST = {
    "Batch": "batches.batches_table",
    "CacheImportReport": "labels.cache_imports_table",
    "Comparison": _ALONE["Comparison"],
    "DatasetComparison": _ALONE["DatasetComparison"],
    "DatasetSummary": "datasets.datasets_table",
    "Exported": "labels.exported_table",
    "ImportReport": "labels.imports_table",
    "LabelledCandidate": "labels.labels_table",
    "RunSummary": "stored_runs.runs_table",
    "SemanticNeighbors": "labels.neighbors_table",
}
_CODE = {"Tuning": "tuning.code_text"}


def _function(item: object, among: dict[str, str]) -> Any:
    for kind in type(item).__mro__:
        if kind.__name__ in among:
            module, name = among[kind.__name__].split(".")
            return getattr(import_module(f"semrecall.render.{module}"), name)
    return None


def tables(result: Result) -> list[Table]:
    if alone := _function(result, _ALONE):
        found = alone(result)
    elif items := result if isinstance(result, list) else [result]:
        found = _function(items[0], _IN_A_LIST)(items)
    else:
        found = Table(notes=["There are none."])
    return found if isinstance(found, list) else [found]


def draw(result: Result, html: bool) -> str:
    if html:
        return as_html(tables(result))
    code = _function(result, _CODE)
    return "\n\n".join(filter(None, [as_text(tables(result)), code and code(result)]))
