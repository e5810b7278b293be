"""The queries that a study tunes on: some of the user's, or else some of the stored vectors."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, field, replace

import numpy as np

from semrecall.core.arrays import Ints
from semrecall.core.data.generated import generated_notes
from semrecall.core.errors import InvalidInputError
from semrecall.tuning.truth.collection import Collection, as_queries
from semrecall.tuning.truth.ids import NAME_THE_ROWS, RowNumbers, row_number_notes


@dataclass
class QuerySample:
    labelled: Set[str] | None
    most: int | None
    seed: int
    own_rows: Ints | None = None
    """If the queries were drawn from the corpus, their rows in it."""
    notes: list[str] = field(default_factory=list)

    def choose(self, collection: Collection) -> Collection:
        if not (ids := collection.query_ids):
            return self._from_corpus(collection)
        if self.labelled is not None:
            self.notes += row_number_notes(ids, collection.doc_ids)
        rows = self.among(ids)
        chosen = [ids[row] for row in rows]
        self.notes += generated_notes(chosen)
        return replace(collection, queries=collection.queries[rows], query_ids=chosen)

    def among(self, ids: Sequence[str]) -> list[int]:
        """The places of those that any labels cover, and of at most so many, at random."""
        rows = self._covered(ids, self.labelled) if self.labelled else range(len(ids))
        drawn = np.sort(np.random.default_rng(self.seed).permutation(rows)[: self.most])
        if len(drawn) < len(ids):
            which = "those that the labels cover" if self.labelled else "a random sample"
            self.notes.append(
                f"Tuning uses {len(drawn):,} of the {len(ids):,} queries: {which}, up to "
                "--max-queries."
            )
        return [*map(int, drawn)]

    def _covered(self, ids: Sequence[str], labelled: Set[str]) -> list[int]:
        if isinstance(ids, RowNumbers) and (others := labelled - set(ids)):
            raise InvalidInputError(
                f"the {len(ids):,} query vectors have no ids, so they count as the queries '0', "
                f"'1', ..., but the labels also have the query {min(others)!r}. {NAME_THE_ROWS}"
            )
        rows = [row for row, query_id in enumerate(ids) if query_id in labelled]
        if not rows:
            raise InvalidInputError(
                f"the labels cover none of the queries: their ids look like {min(labelled)!r}, and "
                f"the queries' like {ids[0]!r}. If a file of queries has no ids, they are made "
                f"from its texts"
            )
        if len(rows) == 1 < len(ids):
            raise InvalidInputError(
                f"the labels cover only query {ids[rows[0]]!r} of the {len(ids):,}, which is too "
                f"few to tune on"
            )
        return rows

    def _from_corpus(self, collection: Collection) -> Collection:
        size, random = len(collection.corpus), np.random.default_rng(self.seed)
        rows = np.sort(random.choice(size, min(self.most or size, size), replace=False))
        # A vector of zeros stands for an empty text.
        self.own_rows = rows = rows[collection.corpus[rows].any(axis=1)]
        if len(rows) < 2:
            raise InvalidInputError(
                "there are no queries, and too few vectors to stand in for some"
            )
        self.notes.append(
            f"There were no queries, so {len(rows):,} stored vectors stood in for them. Each "
            f"asked for one hit more than k, and was left out of its own results. Real queries may "
            f"behave otherwise, and often need a higher setting."
        )
        ids = [collection.doc_ids[row] for row in rows.tolist()]
        return replace(collection, queries=as_queries(collection.corpus[rows]), query_ids=ids)
