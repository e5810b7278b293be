"""A store behind a function of the user's: `search(vector, k, **knobs)`."""

import inspect
import math
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from semrecall.client import background
from semrecall.core.data.run import Ranking
from semrecall.core.data.scores import ScoreKind
from semrecall.core.data.values import is_array
from semrecall.core.errors import InvalidInputError
from semrecall.inputs.runs import to_run
from semrecall.inputs.values import is_frame
from semrecall.tuning.indexes.base import Params
from semrecall.tuning.stores.base import Answers, Queries, Store, timed
from semrecall.tuning.stores.knobs import Knob, thinned
from semrecall.tuning.user_function import Function, called, load_function


class FunctionStore(Store):
    def __init__(self, choice: str | Function, score_kind: ScoreKind | None) -> None:
        self._function, self.score_kind = load_function(choice), score_kind
        name = getattr(self._function, "__name__", "")
        self._called = name if name.isidentifier() else "search"
        # A study replaces the runs that bear this name, and many stores' functions are `search`.
        self.name = self._called if callable(choice) else Path(choice).name
        self.row_ids: Sequence[str] | None = None
        """The corpus's ids, if the hits are its row numbers."""
        self.texts: dict[str, str] | None = None
        """Once it is a dictionary, it gathers the `text` of hits."""

    def knobs(self, k: int, named: Sequence[Knob]) -> list[Knob]:
        if not named:
            raise InvalidInputError(
                f"give --knob: a parameter of {self.name} and its values, such as ef=10..400"
            )
        return thinned(named)

    def search(self, queries: Queries, k: int, setting: Params) -> Answers:
        def search(vector: Queries) -> Any:
            found = self._function(vector, k, **setting)
            if inspect.iscoroutine(found):
                found = background.run(found)
            return list(found) if isinstance(found, Iterator) else _own_copy(found)

        with called(self._function):
            results, milliseconds = timed(search, queries)
        hits, costs = zip(*map(self._split, results), strict=True)
        if 0 < costs.count(None) < len(costs):
            raise InvalidInputError(f"{self.name} returns a cost for some queries only")
        cost = None if costs[0] is None else float(np.mean(costs))
        return Answers(self._rankings(list(map(_plain, hits)), k), milliseconds, cost)

    def code(self, k: int, setting: Params) -> str:
        knobs = (f"{name}={value!r}" for name, value in setting.items())
        return f"hits = {self._called}(vector, k, {', '.join(knobs)})"

    def _split(self, result: Any) -> tuple[Any, float | None]:
        """The hits, and any cost that came with them."""
        if result is None:
            raise InvalidInputError(f"{self.name} returned None, and not its hits")
        match result:
            case tuple([hits, Real() as cost]) if not isinstance(hits, Real | str):
                if not 0 <= float(cost) < math.inf:
                    raise InvalidInputError(f"{self.name} returned the cost {cost}")
                return hits, float(cost)
        return result, None

    def _rankings(self, hits: list[Any], k: int) -> list[Ranking]:
        run = to_run(dict(enumerate(hits)), f"the hits of {self.name}", self.score_kind).top(k)
        rankings = list(run.where(~run.empty).rankings().values())
        if self.texts is not None:
            for hit in (hit for found in hits if isinstance(found, list) for hit in found):
                if isinstance(hit, Mapping) and isinstance(hit.get("text"), str) and "id" in hit:
                    self.texts[str(hit["id"])] = hit["text"]
        if self.row_ids is None:
            return rankings
        return [Ranking(by_row(found.ids, self.row_ids), found.scores) for found in rankings]


def by_row(hits: Sequence[str], ids: Sequence[str]) -> list[str]:
    return [ids[int(h)] if h.isdecimal() and int(h) < len(ids) else f"row {h}" for h in hits]


def _own_copy(found: Any) -> Any:
    """A search may write every query's hits into the same array or list."""
    if isinstance(found, tuple):
        return tuple(map(_own_copy, found)) if type(found) is tuple else found
    return found.copy() if isinstance(found, np.ndarray | list) else found


def _plain(hits: Any) -> Any:
    """A frame as its rows, and what a search of one query in a batch gives as that one's."""
    if is_frame(hits):
        return hits.to_dicts() if hasattr(hits, "to_dicts") else hits.to_dict("records")
    if isinstance(hits, tuple) and hits and all(map(is_array, hits)):
        return tuple(map(_plain, hits))
    return hits[0] if is_array(hits) and np.shape(hits)[:-1] == (1,) else hits
