"""Reads the files that options name."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from semrecall import formats
from semrecall.cli.options import only_with
from semrecall.cli.output import say
from semrecall.cli.values import grades_of, pairs, score_kind_of
from semrecall.core.errors import InvalidInputError
from semrecall.formats.io.columns import for_corpus, for_queries

if TYPE_CHECKING:
    from semrecall.formats import LabelsFile, LabelSource, Query, RankingsFile

_SKIPPED_SHOWN = 5


class Files:
    def __init__(
        self,
        columns: Sequence[str] | None = None,
        score_kind: str | None = None,
        queries: Path | None = None,
        corpus: Path | None = None,
        beir: Path | None = None,
    ) -> None:
        self.columns = pairs("--column", columns, str)
        self.score_kind = score_kind_of(score_kind)
        folder = formats.beir_folder(beir) if beir else None
        self.queries = queries or (folder.queries if folder else None)
        self.corpus = corpus or (folder.corpus if folder else None)

    def rankings(self, path: Path | str) -> RankingsFile:
        """An array's row numbers become the ids on those rows of the queries and the corpus."""
        file, _, part = str(path).rpartition("::")
        more: dict[str, Any] = {}
        if file and not Path(path).exists():
            path, more = file, {"scores" if part.endswith(".npy") else "group": part}
        found = formats.read_rankings(
            path, score_kind=self.score_kind, columns=self.columns, **more
        )
        self.score_kind = self.score_kind or found.score_kind
        if not found.numbered:
            return found
        only_with(self.queries, "--queries, for a file of row numbers", corpus=self.corpus)
        return found.with_ids(*self._ids) if self.queries else found

    def run(self, given: str) -> RankingsFile | str:
        """A file if there is one, and otherwise the name of a stored run."""
        from semrecall.client.runs import is_stored

        return given if is_stored(given) and "::" not in given else self.rankings(given)

    def candidates(
        self,
        paths: Sequence[Path],
        depth: int | None,
        fields: Sequence[str] = (),
        skip_dangling: bool = False,
    ) -> formats.CandidatesFile:
        """With their texts, from the files themselves or from the queries and the corpus."""
        if not (self.queries or self.corpus):
            return self._with_own_texts(paths, fields)
        if not (self.queries and self.corpus):
            raise InvalidInputError("give both --queries and --corpus, or --beir")
        from semrecall.offline.texts import with_texts

        runs = [self.rankings(path) for path in paths]
        joined = with_texts(
            runs,
            self.queries,
            self.corpus,
            depth=depth,
            fields=fields,
            columns=self.columns,
            skip_dangling=True,
        )
        if joined.dangling() and not skip_dangling:
            fix = "Nothing was bought. `semrecall judge --skip-dangling` goes on without them."
            raise InvalidInputError("\n".join([*joined.dangling(), fix]))
        skipped = [f"Skipped: {sentence}" for sentence in joined.dangling()]
        return self._of(runs, joined.queries, skipped)

    def bare_candidates(self, paths: Sequence[Path], depth: int | None) -> formats.CandidatesFile:
        from semrecall.offline.texts import without_texts

        runs = [self.rankings(path) for path in paths]
        return self._of(runs, without_texts(runs, depth), [])

    def labels(
        self,
        paths: Sequence[Path],
        scale: str | None = None,
        names: Sequence[str] | None = None,
        skip_off_scale: bool = False,
    ) -> list[LabelsFile]:
        files = formats.read_label_files(
            paths,
            scale=grades_of(scale),
            names=pairs("--grade", names, int) or None,
            skip_off_scale=skip_off_scale,
            columns=self.columns,
        )
        for file in files:
            say(*(f"Skipped {file.name}, {at}: {why}" for at, why in file.skipped[:_SKIPPED_SHOWN]))
            if len(file.skipped) > _SKIPPED_SHOWN:
                say(f"Skipped {len(file.skipped) - _SKIPPED_SHOWN:,} more in {file.name}.")
            file.skipped.clear()
            if blank := sum(source.undecided for source in file.sources):
                say(f"{file.name}: pairs with no grade, which count as not listed: {blank:,}")
        return files

    def qrels(self, path: Path, source: str | None, skip_off_scale: bool) -> LabelSource:
        (file,) = self.labels([path], skip_off_scale=skip_off_scale)
        if file.queries_by_text and self.queries:
            asked = formats.read_queries(self.queries).items()
            file = file.with_ids({query_id: query.text or "" for query_id, query in asked})
        return file.source(source)

    @cached_property
    def _ids(self) -> tuple[list[str], list[str] | None]:
        documents = None
        if self.corpus:
            rows = formats.iter_corpus(self.corpus, columns=for_corpus(self.columns))
            documents = [document.id or "" for document in rows]
        queries = formats.read_queries(str(self.queries), columns=for_queries(self.columns))
        return list(queries), documents

    def _of(
        self, runs: Sequence[RankingsFile], queries: Sequence[Query], notes: list[str]
    ) -> formats.CandidatesFile:
        settings = {"pool": True} if len(runs) > 1 else {"score_kind": self.score_kind}
        return formats.CandidatesFile(queries, settings, [n for r in runs for n in r.notes] + notes)

    def _with_own_texts(
        self, paths: Sequence[Path], fields: Sequence[str]
    ) -> formats.CandidatesFile:
        if len(paths) > 1:
            raise InvalidInputError("to pool several runs, give --queries and --corpus, or --beir")
        return formats.read_candidates(
            paths[0], score_kind=self.score_kind, fields=fields, columns=self.columns
        )
