"""`semrecall.tune`, the command's twin in Python."""

import operator
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from semrecall.client.blocking import Client
from semrecall.client.display import Display
from semrecall.core.data.ids import to_ids, to_query_ids
from semrecall.core.data.scores import ScoreKind, scale_of
from semrecall.core.errors import InvalidInputError, SemrecallError
from semrecall.core.recall.estimates import MIN_SHARE
from semrecall.core.recall.tolerant import DEFAULT_TOLERANCE, Tolerance
from semrecall.core.tuning.results import Tuning
from semrecall.formats.io.files import StrPath
from semrecall.formats.vectors import Vectors
from semrecall.inputs.labels import QrelsLike, to_qrels
from semrecall.inputs.values import Array, QueryIds, is_path
from semrecall.inputs.weights import WeightsLike, to_weights
from semrecall.schemas.batches import Caps
from semrecall.tuning.embedders.choosing import open_embedder
from semrecall.tuning.indexes.libraries import check_installed
from semrecall.tuning.opening import Functions, Index, Inputs
from semrecall.tuning.stores.base import StoreAddress
from semrecall.tuning.stores.knobs import named_knobs
from semrecall.tuning.study.tune import Plan, Storage, tune_index
from semrecall.tuning.truth.sources import Texts

_TextsLike = StrPath | Sequence[str] | Mapping[Any, str]
_VectorsLike = StrPath | Array | Sequence[Sequence[float]]
_KEYWORDS = {"knob": "knobs", "index": "search", "column": "columns"}
_KEYWORDS |= dict.fromkeys(("pgvector", "lancedb", "milvus"), "uri")


def tune(
    search: Callable[..., Any] | StoreAddress | str,
    knobs: Mapping[str, Any] | None = None,
    *,
    exact: Callable[..., Any] | str | None = None,
    score_kind: ScoreKind | None = None,
    folder: StrPath | None = None,
    queries: _TextsLike | None = None,
    query_vectors: _VectorsLike | None = None,
    query_ids: QueryIds = None,
    corpus: _TextsLike | None = None,
    corpus_vectors: _VectorsLike | None = None,
    doc_ids: QueryIds = None,
    metric: str | None = None,
    embedder: Callable[..., Any] | str | None = None,
    trust_embedder: bool = False,
    qrels: QrelsLike | None = None,
    relevant_from: float | None = None,
    weights: WeightsLike = None,
    target: float = Plan.target,
    k: int = Plan.k,
    tolerance: Tolerance = DEFAULT_TOLERANCE,
    min_share: float = MIN_SHARE,
    max_queries: int = Plan.max_queries,
    seed: int = 0,
    client: Client | None = None,
    dataset: str | None = None,
    judge_missing: bool = False,
    precision: float = Plan.precision,
    max_cost_usd: float | None = None,
    max_calls: int | None = None,
    progress: bool | None = None,
) -> Tuning:
    """Find the cheapest index setting that reaches `target` in each of the three recalls.

    The arguments that are not listed here are the options of `semrecall tune --help`.

    Args:
        search: A function `search(vector, k, **knobs)` that returns one query's hits, best first,
            or `(hits, cost)`. Or a `StoreAddress`, or the kind of a new index, such as "faiss".
        knobs: Each parameter's values: a range, a list or a text, as in
            `{"ef": range(10, 401), "refine": [1, 2, 5], "radius": "0.1..0.9"}`.
        exact: A function `exact(vector, k)` for the truth, if you cannot give `corpus_vectors`.
        queries: The queries' texts: a list, a dictionary by id or a file. So is `corpus`.
        query_ids: The ids of the rows of `query_vectors`. `doc_ids` names those of the corpus.
        client: Runs are stored only if you pass one. `dataset` and `judge_missing` need it too.
    """
    display, caps = Display(progress), Caps(max_cost_usd=max_cost_usd, max_calls=max_calls)
    try:
        if client is None and (dataset or judge_missing):
            raise InvalidInputError("`dataset` and `judge_missing` need a `client`")
        rows = None if query_ids is None else to_query_ids(query_ids)
        documents = None if doc_ids is None else to_ids(doc_ids)
        inputs = Inputs(
            folder,
            _texts("queries", queries, rows),
            _texts("corpus", corpus, documents),
            _vectors("query_vectors", query_vectors),
            _vectors("corpus_vectors", corpus_vectors),
            metric,
            None if embedder is None else open_embedder(embedder, display, None, caps),
            trust_embedder,
            query_ids=rows,
            doc_ids=documents,
        )
        plan = Plan(
            target=target,
            k=operator.index(k),
            tolerance=tolerance,
            seed=operator.index(seed),
            qrels=None if qrels is None else to_qrels(qrels, "qrels", query_ids=rows),
            relevant_from=relevant_from,
            min_share=min_share,
            max_queries=max_queries,
            precision=precision,
            weights=to_weights(weights, rows),
        )
        index = Index(_kind(search, exact, score_kind), named_knobs(knobs or {}))
        storage = Storage(client, dataset, caps if judge_missing else None) if client else None
        result, _ = tune_index(index, inputs, plan, storage, display)
    except SemrecallError as error:
        error.args = (_as_keywords(str(error)),)
        raise
    result.notes[:] = map(_as_keywords, result.notes)
    return result


def _kind(search: Any, exact: Any, score_kind: ScoreKind | None) -> str | StoreAddress | Functions:
    if score_kind is not None:
        scale_of(score_kind)
    if callable(search) or (isinstance(search, str) and ".py" in search):
        return Functions(search, exact, score_kind)
    if exact or score_kind:
        raise InvalidInputError("`exact` and `score_kind` go only with a function as `search`")
    if isinstance(search, StoreAddress):
        return search
    check_installed(str(search))
    return str(search)


def _texts(name: str, given: Any, ids: Sequence[str] | None) -> Texts | None:
    if given is None or is_path(given):
        return None if given is None else Path(given)
    if hasattr(given, "items"):
        keys = to_ids(list(given.keys()))
        by_id = dict(zip(keys, (text for _, text in given.items()), strict=True))
        # In the order of the vectors, whose row numbers a search may return.
        ids = ids if ids and sorted(ids) == sorted(keys) else keys
        given = [by_id[one] for one in ids]
    texts = list(given)
    if not all(isinstance(text, str) for text in texts):
        raise InvalidInputError(f"`{name}` must be texts; vectors have a keyword of their own")
    if ids is not None and not len(ids) == len(set(ids)) == len(texts):
        raise InvalidInputError(f"`{name}` has {len(texts):,} texts but {len(set(ids)):,} ids")
    return dict(zip(ids or map(str, range(len(texts))), texts, strict=True))


def _vectors(name: str, given: Any) -> StrPath | Vectors | None:
    if given is None or is_path(given):
        return None if given is None else os.fspath(given)
    try:
        rows = np.asarray(given)
    except ValueError:
        rows = np.empty(0)
    if rows.ndim != 2 or rows.dtype.kind not in "fiu" or not rows.size:
        raise InvalidInputError(f"`{name}` must be numbers, with one vector a row")
    return rows


def _as_keywords(message: str) -> str:
    """The study's messages name the command's options."""
    message = message.replace("--queries and --corpus, in", "`query_ids` and `doc_ids`, in")
    return re.sub(
        r"(?<![\w-])--([a-z][a-z-]*)",
        lambda found: f"`{_KEYWORDS.get(found[1], found[1].replace('-', '_'))}`",
        message,
    )
