"""What a writer of labels is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from semrecall.core.data.qrels import Qrels
from semrecall.core.errors import InvalidInputError
from semrecall.formats.labels import one_grade_each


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
        texts = {query_id: self.text(query_id) for query_id in source.pairs.query_ids}
        text = pl.col("query_id").replace_strict(texts, return_dtype=pl.String)
        owner = f"{self.format} cannot tell apart queries with one text"
        return one_grade_each(source.frame.with_columns(text), owner)

    def rows(self) -> pl.DataFrame:
        """One row for each label of each source."""
        return pl.concat(
            source.frame.with_columns(
                source=pl.lit(source.name),
                scale=pl.lit(
                    " ".join(map(str, source.scale)) if source.scale_stated else None, pl.String
                ),
                relevant_from=pl.lit(source.relevant_from, pl.Int64),
            ).select("query_id", "doc_id", "grade", "source", "kind", "scale", "relevant_from")
            for source in self.sources
        )
