"""Labels by source, as they are read from a file or written to one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple, Self

import polars as pl

from semrecall.core.data.pairs import Pairs
from semrecall.core.data.qrels import Kind, Qrels
from semrecall.core.data.text import canonical
from semrecall.core.errors import InvalidInputError

PANEL = "panel"
"""The name of the source that holds the consensus."""


class Skipped(NamedTuple):
    place: str
    reason: str


@dataclass(frozen=True)
class LabelsFile:
    name: str
    sources: list[Qrels]
    skipped: list[Skipped] = field(default_factory=list)
    queries_by_text: bool = False
    """Each `query_id` is the query's text, as in Quepid and OpenSearch; see `with_ids`."""
    documents_by_text: bool = False
    """Each `doc_id` is the passage's text, as in umbrela's output."""

    def source(self, name: str | None = None) -> Qrels:
        """The one of that name, or else the only one, or else the panel's."""
        if name is None and len(self.sources) == 1:
            return self.sources[0]
        for source in self.sources:
            if source.name == (name or PANEL):
                return source
        names = ", ".join(source.name for source in self.sources)
        raise InvalidInputError(f"{self.name}: choose one of its sources: {names}")

    def with_ids(
        self, queries: Mapping[str, str], documents: Mapping[str, str] | None = None
    ) -> Self:
        """Replace texts by ids, given each id's text. Labels of unknown texts are skipped."""
        sources, skipped = self.sources, list(self.skipped)
        by_text = {"query_id": queries} if self.queries_by_text else {}
        if self.documents_by_text and documents is not None:
            by_text["doc_id"] = documents
        for column, texts in by_text.items():
            given = pl.concat([source.frame[column] for source in sources]).unique().sort()
            ids = _ids_by_text(given.to_list(), texts)
            unknown = [text for text, found in ids.items() if not found]
            if len(unknown) == len(ids):
                raise InvalidInputError(
                    f"{self.name}: it gives texts in place of each {column}, such as "
                    f"{unknown[0][:60]!r}, and none of them is known"
                )
            skipped += [Skipped(repr(text[:60]), f"no {column} has this text") for text in unknown]
            sources = [self._renamed(source, column, ids) for source in sources]
        return replace(
            self,
            sources=sources,
            skipped=skipped,
            queries_by_text=False,
            documents_by_text=self.documents_by_text and documents is None,
        )

    def _renamed(self, source: Qrels, column: str, ids: dict[str, list[str]]) -> Qrels:
        rows = [(text, one) for text, found in ids.items() for one in found]
        frame = (
            source.frame.join(
                pl.DataFrame(rows, [column, "id"], orient="row"), column, maintain_order="left"
            )
            .with_columns(pl.col("id").alias(column))
            .drop("id")
        )
        frame = one_grade_each(frame, f"{self.name}, source {source.name!r}")
        pairs = Pairs.from_columns(frame["query_id"], frame["doc_id"])
        return replace(source, pairs=pairs, grades=frame["grade"].to_numpy(), kinds=frame["kind"])


def one_grade_each(frame: pl.DataFrame, owner: str) -> pl.DataFrame:
    frame = frame.unique(["query_id", "doc_id", "grade"], keep="first", maintain_order=True)
    for query_id, doc_id, *_ in frame.filter(
        pl.struct("query_id", "doc_id").is_duplicated()
    ).rows():
        raise InvalidInputError(
            f"{owner}: query {query_id!r} and document {doc_id!r} have two different grades"
        )
    return frame


def _ids_by_text(given: list[str], texts: Mapping[str, str]) -> dict[str, list[str]]:
    owners: dict[str, list[str]] = {}
    for one, text in texts.items():
        owners.setdefault(canonical(text), []).append(one)
    # A column named `query` sometimes holds ids after all.
    return {text: owners.get(canonical(text), [text] if text in texts else []) for text in given}


def sources_from_grades(
    queries: Sequence[Mapping[str, Any]],
    kinds: Mapping[str, Kind],
    *,
    scales: Mapping[str, Sequence[int]] | None = None,
    relevant_from: Mapping[str, int] | None = None,
) -> list[Qrels]:
    """The panel's source and then each rater's, from GET /v1/datasets/{name}/grades.

    The mappings are by name. A rater that `kinds` lacks is a model.
    The panel's label is human where a person gave one.
    """

    def column(lists: Iterable[list[Any]], dtype: type[pl.DataType]) -> pl.Series:
        return pl.Series(list(chain.from_iterable(lists)), dtype=dtype)

    def source(name: str, grades: Iterable[list[int | None]], kind: pl.Expr) -> Qrels:
        every = pairs.with_columns(grade=column(grades, pl.Int64), kind=kind)
        return Qrels.from_frame(
            name, every, (scales or {}).get(name), (relevant_from or {}).get(name)
        )

    pairs = pl.DataFrame(
        {
            "query_id": column(([q["query_id"]] * len(q["doc_ids"]) for q in queries), pl.String),
            "doc_id": column((q["doc_ids"] for q in queries), pl.String),
        }
    )
    by_human = pl.when(column((q["by_human"] for q in queries), pl.Boolean))
    kind = by_human.then(pl.lit("human")).otherwise(pl.lit("model"))
    sources = [source(PANEL, (q["grades"] for q in queries), kind)]
    for name in dict.fromkeys(name for query in queries for name in query["raters"]):
        grades = (q["raters"].get(name, [None] * len(q["doc_ids"])) for q in queries)
        found = source(name, grades, pl.lit(kinds.get(name, "model")))
        # Nobody expects a label from people for every pair.
        sources.append(replace(found, undecided=0) if kinds.get(name) == "human" else found)
    return sources
