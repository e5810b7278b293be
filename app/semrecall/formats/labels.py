"""Labels by source, as they are read from a file or written to one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple, Self

import polars as pl

from semrecall.core.data.pairs import Pairs
from semrecall.core.data.qrels import PANEL, Kind, Qrels
from semrecall.core.data.scales import span
from semrecall.core.data.text import canonical
from semrecall.core.errors import InvalidInputError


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
        raise InvalidInputError(f"{self.name}: choose one of its sources with `source`: {names}")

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
            sources = [
                _renamed(source, column, ids, f"{self.name}, source {source.name!r}")
                for source in sources
            ]
        return replace(
            self,
            sources=sources,
            skipped=skipped,
            queries_by_text=False,
            documents_by_text=self.documents_by_text and documents is None,
        )


@dataclass(frozen=True)
class LabelExport:
    format: str
    sources: Sequence[Qrels]
    queries: Mapping[str, str]
    name: str
    index: str | None

    def only(self) -> Qrels:
        if len(self.sources) != 1:
            raise InvalidInputError(
                f"{self.format} holds one source's labels, not {len(self.sources)}; choose one, or "
                f"write jsonl, csv, parquet or quepid-book"
            )
        return self.sources[0]

    def text(self, query_id: str) -> str:
        if text := (self.queries.get(query_id) or "").strip():
            return text
        raise InvalidInputError(f"{self.format} needs each query's text, and {query_id!r} has none")

    def by_text(self, source: Qrels) -> pl.DataFrame:
        """Its labels with each query's text in place of its id."""
        texts = {query_id: [self.text(query_id)] for query_id in source.query_ids}
        owner = f"{self.format} cannot tell apart queries with one text"
        return _renamed(source, "query_id", texts, owner).frame


def _renamed(source: Qrels, column: str, ids: dict[str, list[str]], owner: str) -> Qrels:
    """Each label goes to every new id of its query or document, which may be none."""
    new = pl.DataFrame(
        [(old, one) for old in ids for one in ids[old]], [column, "id"], orient="row"
    )
    frame = (
        source.frame.join(new.cast(pl.String), column, maintain_order="left")
        .with_columns(pl.col("id").alias(column))
        .unique(["query_id", "doc_id", "grade"], keep="first", maintain_order=True)
    )
    pairs = Pairs.from_columns(frame["query_id"], frame["doc_id"])
    for query_id, doc_id in map(pairs.at, pairs.repeats()[:1].tolist()):
        raise InvalidInputError(
            f"{owner}: query {query_id!r} and document {doc_id!r} have two different grades"
        )
    return replace(source, pairs=pairs, grades=frame["grade"].to_numpy(), kinds=frame["kind"])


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
    unmatched: Sequence[Mapping[str, Any]] = (),
) -> list[Qrels]:
    """The panel's source and then each rater's, from GET /v1/datasets/{name}/grades.

    The panel's label is human where a person gave one.

    Args:
        queries: The `items` of that route's replies.
        kinds: "human" or "model", by the source's name. One that it lacks is a model.
        scales: Each source's valid grades. By default the span of those that it gave.
        relevant_from: Each source's lowest relevant grade.
        unmatched: The `items` of GET /v1/datasets/{name}/unmatched, to add to their sources.
    """

    def column(lists: Iterable[list[Any]], dtype: type[pl.DataType]) -> pl.Series:
        return pl.Series(list(chain.from_iterable(lists)), dtype=dtype)

    def pairs_of(lists: Sequence[Mapping[str, Any]]) -> pl.DataFrame:
        query_ids = column(([q["query_id"]] * len(q["doc_ids"]) for q in lists), pl.String)
        doc_ids = column((q["doc_ids"] for q in lists), pl.String)
        return pl.DataFrame({"query_id": query_ids, "doc_id": doc_ids})

    def source(name: str, grades: Iterable[list[int | None]], kind: pl.Expr) -> Qrels:
        more = [q for q in unmatched if q["source"] == name and name != PANEL]
        listed = pl.concat([pairs, pairs_of(more)])
        grades = chain(grades, (q["grades"] for q in more))
        rows = listed.with_columns(grade=column(grades, pl.Int64), kind=kind).drop_nulls("grade")
        scale, given = (scales or {}).get(name), rows["grade"].to_numpy()
        return Qrels(
            name,
            Pairs.from_columns(rows["query_id"], rows["doc_id"]),
            given,
            tuple(sorted(scale)) if scale else span(given),
            bool(scale),
            (relevant_from or {}).get(name),
            # Nobody expects a label from people for every pair.
            0 if name != PANEL and kinds.get(name) == "human" else listed.height - rows.height,
            rows["kind"],
        )

    pairs = pairs_of(queries)
    by_human = pl.when(column((q["by_human"] for q in queries), pl.Boolean))
    kind = by_human.then(pl.lit("human")).otherwise(pl.lit("model"))
    sources = [source(PANEL, (q["grades"] for q in queries), kind)]
    for name in dict.fromkeys(name for query in queries for name in query["raters"]):
        grades = (q["raters"].get(name, [None] * len(q["doc_ids"])) for q in queries)
        sources.append(source(name, grades, pl.lit(kinds.get(name, "model"))))
    return sources
