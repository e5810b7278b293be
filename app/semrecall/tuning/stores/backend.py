"""Any store as the index of a study: its knobs checked, its hits rescored, its cost measured."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import sqrt

import numpy as np

from semrecall.client.display import Update
from semrecall.core.arrays import Floats, Ints
from semrecall.core.data.run import Ranking
from semrecall.core.errors import InvalidInputError
from semrecall.tuning.indexes.base import Key, Params, Searched, Value, key_of
from semrecall.tuning.stores import latency
from semrecall.tuning.stores.base import Store
from semrecall.tuning.stores.knobs import Knob, within
from semrecall.tuning.stores.reference import Reference

LATENCY = "latency_ms"
PROBED_QUERIES = 32
_WHY_NO_CHANGE = (
    "The index is not built yet, or the setting is not applied, or the lowest value already finds "
    "all that the highest does"
)


class StoreBackend:
    fingerprint: str | None = None

    def __init__(
        self, store: Store, reference: Reference, knobs: Sequence[Knob], notes: Sequence[str] = ()
    ) -> None:
        self.name, self.language, self.truth = store.name, store.language, reference.truth
        self.cost = store.cost
        self._store, self._reference, self._k = store, reference, reference.truth.k
        self._notes = list(notes)
        self._searched: dict[Key, Searched] = {}
        self._latencies: dict[Key, float] = {}
        self._shown: list[Params] = []
        self.knobs = self._working(list(knobs))

    def search(self, params: Params) -> Searched:
        """Until `order` has timed the settings, their size stands in for their latency."""
        if (key := key_of(params)) not in self._searched:
            answers = self._store.search_untimed(self._reference.queries, self._k, params)
            cost = self._store.cost if answers.cost is not None else LATENCY
            if self._searched and cost != self.cost:
                raise InvalidInputError(f"{self.name} returns a cost for some settings only")
            self.cost = cost
            if cost != LATENCY:
                self._latencies[key] = float(np.median(answers.milliseconds))
            self._searched[key] = Searched(
                self._reference.scored(answers.hits, self._store.score_kind),
                self._size(params) if answers.cost is None else answers.cost,
                answers.counts,
            )
        return self._searched[key]

    def order(self, settings: Sequence[Params], seed: int, update: Update) -> tuple[Ints, Floats]:
        """The settings' numbers from cheap to dear, and their costs. A tie goes to the smaller."""
        places = np.array([self._places(params) for params in settings])
        by_size = np.lexsort([*places.T, list(map(self._size, settings))])
        if self.cost != LATENCY:
            costs = np.array([self.search(params).cost for params in settings])
            return by_size[costs[by_size].argsort(kind="stable")], costs

        def search(number: int, rows: Ints) -> Sequence[float]:
            queries = self._reference.queries[rows]
            return self._store.search(queries, self._k, settings[by_size[number]]).milliseconds

        times = latency.time_in_turns(
            search, len(settings), len(self._reference.queries), seed, update
        )
        smaller = within(self.knobs, [settings[number] for number in by_size])
        order, latencies = latency.by_latency(times, smaller)
        costs = latencies[by_size.argsort()]
        self._latencies.update(zip(map(key_of, settings), costs.tolist(), strict=True))
        return by_size[order], costs

    def latency_ms(self, params: Params) -> float:
        self._shown.append(params)
        return self._latencies[key_of(params)]

    def applied(self, params: Params) -> Params:
        return self._store.applied(self._k, params)

    def code(self, params: Params) -> str:
        return self._store.code(self._k, params)

    @property
    def notes(self) -> Sequence[str]:
        own = self._store.notes(self._reference.queries, self._k, self._shown)
        notes = [*self._reference.notes(), *self._notes, *own]
        notes.append(f"The settings were chosen from {' and '.join(map(str, self.knobs))}.")
        if self.cost == LATENCY:
            notes.append(
                f"Latency is the median for one query, over {latency.ROUNDS} rounds in which the "
                "settings took turns. If two are equally fast within the noise, the smaller "
                "setting is picked."
            )
        return notes

    def _places(self, params: Params) -> list[int]:
        return [knob.values.index(params[knob.name]) for knob in self.knobs]

    def _size(self, params: Params) -> float:
        """How far up their ranges its knobs are."""
        places = zip(self.knobs, self._places(params), strict=True)
        return float(sum(knob.weights()[: at + 1].sum() for knob, at in places))

    def _working(self, knobs: list[Knob]) -> list[Knob]:
        """Without those of ours that change nothing, and each from its lower recall upward."""
        working, dead = [], []
        for knob in knobs:
            if len(knob.values) == 1:
                working += [knob] if knob.named else []
            elif (gain := self._gain(knob, knobs)) is not None:
                working.append(replace(knob, values=knob.values[::-1]) if gain < -2 else knob)
            elif knob.named:
                raise InvalidInputError(
                    f"--knob {knob} changes nothing: each query gets the same hits over the whole "
                    f"range. {_WHY_NO_CHANGE}"
                )
            else:
                dead.append(str(knob))
        if all(len(knob.values) == 1 for knob in working):
            cause = "give --knob with a range of values"
            if dead:
                cause = f"no hit changes with {' or '.join(dead)}. {_WHY_NO_CHANGE}"
            raise InvalidInputError(f"there is nothing to tune: {cause}")
        self._notes += [f"{knob} changes no hit, so it was left out." for knob in dead]
        return working

    def _gain(self, knob: Knob, knobs: list[Knob]) -> float | None:
        """A sign test's z for more recall at higher values. None if no hit ever changes."""
        for queries, others in self._probes(knob, knobs):
            low = self._hits(queries, others, knob.name, knob.values[0])
            higher = [knob.middle, knob.values[-1]] if knob.is_ordered else knob.values
            for value in dict.fromkeys(v for v in higher if v != knob.values[0]):
                if (high := self._hits(queries, others, knob.name, value)) != low:
                    true = map(self._reference.neighbors, range(queries))
                    signs = np.sign(
                        [len(b & t) - len(a & t) for a, b, t in zip(low, high, true, strict=True)]
                    )
                    return float(signs.sum()) / sqrt(np.count_nonzero(signs) or 1)
        return None

    def _probes(self, knob: Knob, knobs: list[Knob]) -> Iterator[tuple[int, Params]]:
        """How many queries to try it on, and where to hold the other knobs. The cheapest first."""
        others, queries = [k for k in knobs if k is not knob], len(self._reference.queries)
        middle = {other.name: other.middle for other in others}
        ends = ({other.name: other.values[end] for other in others} for end in (0, -1))
        if queries > PROBED_QUERIES:
            yield PROBED_QUERIES, middle
        for setting in {key_of(setting): setting for setting in (middle, *ends)}.values():
            yield queries, setting

    def _hits(self, queries: int, others: Params, name: str, value: Value) -> list[set[str]]:
        asked, setting = self._reference.queries[:queries], {**others, name: value}
        hits: Sequence[Ranking] = self._store.search_untimed(asked, self._k, setting).hits
        return [set(found.ids) for found in hits]
