"""`semrecall.Client`."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Sequence
from functools import wraps
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    ParamSpec,
    Protocol,
    Self,
    TypedDict,
    TypeVar,
    Unpack,
    cast,
    overload,
)
from uuid import UUID

from semrecall.client import background
from semrecall.client.asynchronous import AsyncClient

if TYPE_CHECKING:
    from semrecall.client.comparing import CompareOptions
    from semrecall.core.compare.results import Comparisons
    from semrecall.formats.io.files import StrPath
    from semrecall.inputs.runs import RunLike, Runs
    from semrecall.schemas.metrics import DatasetComparison

_P = ParamSpec("_P")
_T = TypeVar("_T")


class ClientOptions(TypedDict, total=False):
    config: StrPath | None
    judges: Sequence[str] | None
    data_dir: StrPath | None
    progress: bool | None
    retries: int
    timeout: float


def _blocking(
    method: Callable[Concatenate[AsyncClient, _P], Coroutine[Any, Any, _T]],
) -> Callable[Concatenate[Client, _P], _T]:
    @wraps(method)
    def call(self: Client, /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return background.run(method(self._inner, *args, **kwargs))

    return call


class _Compare(Protocol):
    """A decorator cannot pass on overloads."""

    @overload
    def __call__(
        self,
        dataset: str | None,
        baseline: RunLike,
        run: RunLike,
        **options: Unpack[CompareOptions],
    ) -> DatasetComparison: ...
    @overload
    def __call__(
        self,
        dataset: str | None,
        baseline: RunLike,
        *,
        runs: Runs,
        **options: Unpack[CompareOptions],
    ) -> Comparisons[DatasetComparison]: ...


class Client:
    """Judges, stores and scores through a server, or without one. It works in a notebook too.

    The arguments are those of `AsyncClient`, and docs/python.md is the manual.
    """

    def __init__(
        self, url: str | None = None, api_key: str | None = None, **options: Unpack[ClientOptions]
    ) -> None:
        self._inner = AsyncClient(url, api_key, **options)

    judge = _blocking(AsyncClient.judge)
    estimate = _blocking(AsyncClient.estimate)
    batch = _blocking(AsyncClient.batch)
    batches = _blocking(AsyncClient.batches)
    resume = _blocking(AsyncClient.resume)
    cancel = _blocking(AsyncClient.cancel)
    check_judges = _blocking(AsyncClient.check_judges)
    estimate_check = _blocking(AsyncClient.estimate_check)
    metrics = _blocking(AsyncClient.metrics)
    estimate_missing = _blocking(AsyncClient.estimate_missing)
    compare: _Compare = cast(_Compare, _blocking(cast(Any, AsyncClient.compare)))
    estimate_pooling = _blocking(AsyncClient.estimate_pooling)
    agreement = _blocking(AsyncClient.agreement)
    report = _blocking(AsyncClient.report)
    evaluate = _blocking(AsyncClient.evaluate)
    save_run = _blocking(AsyncClient.save_run)
    run = _blocking(AsyncClient.run)
    runs = _blocking(AsyncClient.runs)
    delete_run = _blocking(AsyncClient.delete_run)
    pick = _blocking(AsyncClient.pick)
    history = _blocking(AsyncClient.history)
    labels = _blocking(AsyncClient.labels)
    semantic_neighbors = _blocking(AsyncClient.semantic_neighbors)
    import_labels = _blocking(AsyncClient.import_labels)
    delete_source = _blocking(AsyncClient.delete_source)
    export_labels = _blocking(AsyncClient.export_labels)
    import_cache = _blocking(AsyncClient.import_cache)
    export_cache = _blocking(AsyncClient.export_cache)
    dataset = _blocking(AsyncClient.dataset)
    datasets = _blocking(AsyncClient.datasets)
    change_dataset = _blocking(AsyncClient.change_dataset)
    weights = _blocking(AsyncClient.weights)
    set_weights = _blocking(AsyncClient.set_weights)
    delete_dataset = _blocking(AsyncClient.delete_dataset)
    restore_dataset = _blocking(AsyncClient.restore_dataset)
    purge_dataset = _blocking(AsyncClient.purge_dataset)
    close = _blocking(AsyncClient.close)

    @property
    def url(self) -> str | None:
        return self._inner.url

    @property
    def judges(self) -> list[str] | None:
        return self._inner.judges

    @property
    def unfinished(self) -> list[UUID]:
        return self._inner.unfinished

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
