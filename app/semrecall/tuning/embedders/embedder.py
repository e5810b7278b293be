"""A model with its prefixes and dimensions, which embeds each text only once."""

import hashlib
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from platformdirs import user_cache_path

from semrecall.client.display import Display
from semrecall.core.data.text import storable, text_hash
from semrecall.core.errors import InvalidInputError
from semrecall.formats.vectors import read_vectors
from semrecall.tuning.embedders.cache import Singles, VectorCache, open_cache, write_fbin
from semrecall.tuning.embedders.models import Kind, Missing, Model

if TYPE_CHECKING:  # these are slow to load, and a search of given vectors needs neither
    from semrecall.schemas.batches import Caps
    from semrecall.services.direct_calls import Budget

Texts = Callable[[], Iterable[str]]
"""Gives the same texts each time it is called, since a corpus need not fit in memory."""

_PLURAL = {"query": "queries", "passage": "passages"}
_SAME_VECTOR = 0.05
"""Of its length. Rounding in 8 bits moves a vector by less, and another model by far more."""


@dataclass(frozen=True, eq=False)
class Embedder:
    name: str
    model: Model
    display: Display
    budget: "Budget"
    prefixes: Mapping[Kind, str | None] = field(default_factory=dict)
    """None leaves it to the model."""
    dimensions: int | None = None
    max_chars: int | None = None

    def queries(self, texts: Sequence[str]) -> Singles:
        return self._in_memory("query", texts)

    def passages(self, texts: Sequence[str]) -> Singles:
        return self._in_memory("passage", texts)

    def caps_left(self) -> "Caps":
        """For the judges, so that one cap covers all that a command buys."""
        return self.budget.left()

    def to_file(self, kind: Kind, texts: Texts) -> Singles:
        """Memory-mapped from a file that is named by the hash of all texts, so is never stale."""
        with self._cache() as cache:
            keys = self._embed(kind, texts, cache)
            digest = hashlib.sha256(b"".join(keys) + repr(self.dimensions).encode())
            path = cache.folder / f"{digest.hexdigest()[:32]}.fbin"
            if not path.exists():
                write_fbin(path, len(keys), map(self._shortened, cache.blocks(keys)))
            if self.model.identity() is not None:
                self.display.say(f"The {_PLURAL[kind]}' vectors by {self.name} are in {path}")
            return read_vectors(path)

    def _in_memory(self, kind: Kind, texts: Sequence[str]) -> Singles:
        with self._cache() as cache:
            keys = self._embed(kind, lambda: texts, cache)
            return np.concatenate([self._shortened(block) for block in cache.blocks(keys)])

    @contextmanager
    def _cache(self) -> Iterator[VectorCache]:
        with ExitStack() as stack:
            if (identity := self.model.identity()) is None:
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            else:
                folder = user_cache_path("semrecall") / "vectors" / text_hash(repr(identity)).hex()
            yield stack.enter_context(open_cache(folder))

    def _embed(self, kind: Kind, texts: Texts, cache: VectorCache) -> list[bytes]:
        """Puts the texts' vectors into the cache, and returns their keys."""
        if (prefix := self.prefixes.get(kind)) is None:
            prefix = self.model.prefix(kind)

        def sent() -> Iterator[str]:
            for text in texts():
                skipped = not (text or self.model.takes_empty)
                yield "" if skipped else storable(prefix + text[: self.max_chars])

        if probe := cache.probe(kind):
            self._forget_if_changed(kind, probe, cache)
        keys, sizes = list[bytes](), dict[bytes, int]()
        for text in sent():
            keys.append(key := _key(kind, text))
            if (text or self.model.takes_empty) and key not in cache:
                sizes[key] = len(text.encode())
        if sizes:
            what = f"{len(sizes):,} of {len(keys):,} {_PLURAL[kind]}"
            how = f", each after {prefix!r}" if prefix else ""
            self.display.say(f"Embedding {what} with {self.name}{how}")
            new = (text for text in sent() if sizes.pop(_key(kind, text), None) is not None)
            self._fill(Missing(kind, new, len(sizes), sum(sizes.values())), cache)
            if sizes:
                raise InvalidInputError(f"the {_PLURAL[kind]} changed while they were embedded")
        if not (keys and cache.width):
            raise InvalidInputError(f"the {_PLURAL[kind]} have no text to embed")
        return keys

    def _fill(self, missing: Missing, cache: VectorCache) -> None:
        done = 0

        def keep(texts: Sequence[str], vectors: Singles) -> None:
            nonlocal done
            for row in np.flatnonzero(~np.isfinite(vectors).all(axis=1))[:1].tolist():
                raise InvalidInputError(f"{self.name} gave NaN or infinity for {texts[row][:60]!r}")
            cache.put([_key(missing.kind, text) for text in texts], vectors)
            if self.model.can_change and any(texts):
                cache.offer_probe(missing.kind, max(texts, key=len))
            self._shortened(vectors[:1])  # a wrong `dimensions` shows before more is bought
            done += len(texts)
            update(done, missing.number, "")

        with self.display.progress("Embedding") as update:
            self.model.fill(missing, keep)

    def _forget_if_changed(self, kind: Kind, probe: str, cache: VectorCache) -> None:
        def compare(some: Sequence[str], vectors: Singles) -> None:
            old, new = next(cache.blocks([_key(kind, probe)]))[0], vectors[0]
            limit = _SAME_VECTOR * np.linalg.norm(old)
            if old.shape != new.shape or not np.linalg.norm(old - new) <= limit:
                self.display.say(
                    f"{self.name} gives other vectors than before, so every text is embedded again"
                )
                cache.clear()

        self.model.fill(Missing(kind, iter([probe]), 1, len(probe.encode())), compare)

    def _shortened(self, vectors: Singles) -> Singles:
        if self.dimensions is None:
            return vectors
        if self.dimensions > vectors.shape[1]:
            raise InvalidInputError(
                f"{self.name} has dimensions = {self.dimensions}, but its model gives only "
                f"{vectors.shape[1]}"
            )
        start = vectors[:, : self.dimensions]
        lengths = np.linalg.norm(start, axis=1, keepdims=True)
        unit: Singles = start / lengths.clip(1e-30)
        return unit


def _key(kind: Kind, text: str) -> bytes:
    return text_hash(f"{kind}\n{text}")
