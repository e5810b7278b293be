"""The options for input files, which are the same in every command, and reading by them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from semrecall import formats
from semrecall.cli import options as o
from semrecall.cli.options import flag, only_with, option, pairs
from semrecall.cli.output import say
from semrecall.cli.service import Service
from semrecall.core.data.columns import for_corpus, for_queries
from semrecall.core.errors import InvalidInputError, NotFoundError

if TYPE_CHECKING:
    from semrecall.core.data.qrels import Qrels
    from semrecall.core.data.run import Run
    from semrecall.core.data.scores import ScoreKind
    from semrecall.formats import CandidatesFile, LabelsFile, Query

_SKIPPED_SHOWN = 5


def score_kind_of(given: str | None) -> "ScoreKind | None":
    from semrecall.core.data.scores import scale_of

    kind = cast("ScoreKind | None", given)
    if kind is not None:
        scale_of(kind)
    return kind


def names_stored_run(given: str) -> bool:
    from semrecall.client.scoring import is_stored

    return is_stored(given) and "::" not in given


@dataclass
class Files:
    heading = "Reading files"
    column: Annotated[
        o.Texts,
        option(
            "ROLE=NAME",
            "Say which column of a table holds what, as in doc_id=docno, or for one file "
            "a.csv:doc_id=docno. Repeat it for more. Roles: query_id, query, context, tags, "
            "count, doc_id, text, title, rank, score, grade, source (see docs/formats.md).",
        ),
    ]

    def columns(self, path: Path | str | None) -> dict[str, str]:
        """Those chosen for all files, and over them those chosen for this one."""
        common, own = {}, {}
        for key, name in pairs("--column", self.column, str).items():
            file, _, role = key.rpartition(":")
            if not file:
                common[role] = name
            elif not Path(file).exists():
                raise InvalidInputError(f"--column {key}={name}: there is no file {file}")
            elif path and Path(path).resolve() == Path(file).resolve():
                own[role] = name
        return common | own


@dataclass
class TextFiles(Files):
    queries: Annotated[
        o.File,
        option(
            "FILE", "The queries: JSON Lines, CSV, TSV, Parquet, TREC topics, or one query a line."
        ),
    ]
    corpus: Annotated[
        o.File, option("FILE", "The passages, with ids and texts: JSON Lines, CSV, TSV or Parquet.")
    ]
    beir: Annotated[o.File, option("FOLDER", "A BEIR folder, instead of --queries and --corpus.")]

    @property
    def text_columns(self) -> dict[str, str]:
        of_queries, of_corpus = self.columns(self.queries), self.columns(self.corpus)
        for role in "text", "title":
            if of_queries.get(role) not in (self.columns(None).get(role), of_corpus.get(role)):
                raise InvalidInputError(
                    f"--column {self.queries}:{role}={of_queries[role]}: in a file of queries, "
                    f"the texts have the role query"
                )
        return for_queries(of_queries) | for_corpus(of_corpus)

    def read_queries(self) -> "dict[str, Query]":
        return formats.read_queries(str(self.queries), columns=for_queries(self.text_columns))

    def __post_init__(self) -> None:
        if self.beir:
            folder = formats.beir_folder(self.beir)
            self.queries, self.corpus = self.queries or folder.queries, self.corpus or folder.corpus


@dataclass
class RunFiles(TextFiles):
    score_kind: o.Kind

    def __post_init__(self) -> None:
        self._stated = self.kind = score_kind_of(self.score_kind)
        """As given, or else as the first file or the dataset states it."""
        self._stored: dict[str, Run] = {}
        super().__post_init__()

    def fetch_stored(self, service: Service, dataset: str | None, *given: Path | str) -> None:
        """From now on, reads those that name no file as runs that are stored in the dataset."""
        for name in map(str, given):
            if dataset and names_stored_run(name):
                with service.client() as client, suppress(NotFoundError):
                    self._stored[name] = client.run(dataset, name)

    def for_truth(self, own_kind: str | None) -> "RunFiles":
        """The truth's scores are of the run's kind, unless its file or an option says otherwise."""
        files = replace(self, score_kind=own_kind)
        files.kind = files.kind or self.kind
        return files

    def read(self, path: Path | str) -> "Run":
        if str(path) in self._stored:
            return self._stored[str(path)].assuming(self.kind)
        file, _, part = str(path).rpartition("::")
        more: dict[str, Any] = {}
        if file and not Path(path).exists():
            path, more = file, {"scores" if part.endswith((".npy", "bin")) else "group": part}
        found = formats.read_rankings(
            path,
            score_kind=self._stated,
            fallback_kind=self.kind,
            columns=self.columns(path),
            **more,
        )
        self.kind = self.kind or found.score_kind
        return found

    def rankings(self, path: Path | str) -> "Run":
        """An array's row numbers become the ids on those rows of the queries and the corpus."""
        if not (found := self.read(path)).numbered:
            return found
        only_with(self.queries, "--queries, for a file of row numbers", corpus=self.corpus)
        return found.with_ids(*self._ids) if self.queries else found

    def run(self, given: str) -> "Run | str":
        """A file if there is one, and otherwise the name of a stored run."""
        return given if names_stored_run(given) else self.rankings(given)

    def candidates(
        self,
        paths: Sequence[Path],
        depth: int | None,
        fields: Sequence[str] = (),
        skip_dangling: bool = False,
    ) -> "CandidatesFile":
        """With their texts, from the files themselves or from the queries and the corpus."""
        if not (self.queries or self.corpus):
            if len(paths) > 1:
                raise InvalidInputError("to pool runs, give --queries and --corpus, or --beir")
            return formats.read_candidates(
                paths[0], score_kind=self.kind, fields=fields, columns=self.columns(paths[0])
            )
        if not (self.queries and self.corpus):
            raise InvalidInputError("give both --queries and --corpus, or --beir")
        from semrecall.inputs.texts import with_texts

        return with_texts(
            [self.rankings(path) for path in paths],
            self.queries,
            self.corpus,
            depth=depth,
            fields=fields,
            columns=self.text_columns,
            skip_dangling=skip_dangling,
        )

    def bare_candidates(self, paths: Sequence[Path], depth: int | None) -> "CandidatesFile":
        """The queries keep their tags, but not their texts."""
        tagged = None
        runs = [self.rankings(path) for path in paths]
        if self.queries:
            found = self.read_queries()
            tagged = {query_id: formats.Query() for run in runs for query_id in run.query_ids}
            tagged |= {query_id: formats.Query(tags=q.tags) for query_id, q in found.items()}
        return formats.join(runs, tagged, depth=depth)

    @cached_property
    def _ids(self) -> tuple[list[str], list[str] | None]:
        documents = None
        if self.corpus:
            rows = formats.iter_corpus(self.corpus, columns=for_corpus(self.text_columns))
            documents = [document.id or "" for document in rows]
        return list(self.read_queries()), documents


@dataclass
class LabelFiles:
    heading = "Reading labels"
    files: Files
    scale: Annotated[
        o.Text,
        option(
            "GRADES", "All valid grades, as in 0-3 or 0,1,3.  [default: inferred from the labels]"
        ),
    ]
    grade: Annotated[
        o.Texts,
        option(
            "NAME=N",
            "The number for a grade that is written as a word, as in good=2. Repeat it for each.",
        ),
    ]
    skip_off_scale: Annotated[
        bool,
        flag(
            "--skip-off-scale",
            "Skip labels whose grade is not on the scale, instead of stopping with an error.",
        ),
    ]

    def only_with(self, condition: object, needed: str) -> None:
        given = {"scale": self.scale, "grade": self.grade, "skip_off_scale": self.skip_off_scale}
        only_with(condition, needed, **given)

    @property
    def grades(self) -> list[int] | None:
        if self.scale is None:
            return None
        span = re.fullmatch(r"(-?\d{1,3})-(\d{1,3})", self.scale)
        if span and int(span[1]) <= int(span[2]):
            return list(range(int(span[1]), int(span[2]) + 1))
        if re.fullmatch(r"-?\d{1,3}([, ]+-?\d{1,3})+", self.scale):
            return [int(grade) for grade in self.scale.replace(",", " ").split()]
        raise InvalidInputError(
            f"--scale {self.scale}: give a range like 0-3, or a list like 0,1,3"
        )

    def read(self, paths: Sequence[Path]) -> "list[LabelsFile]":
        from semrecall.formats.label_reading import from_tables, label_table

        files = from_tables(
            (label_table(path, None, self.files.columns(path)) for path in paths),
            scale=self.grades,
            names=pairs("--grade", self.grade, int) or None,
            skip_off_scale=self.skip_off_scale,
        )
        for file in files:
            _say_skipped(file)
            if blank := sum(source.undecided for source in file.sources):
                say(
                    f"{file.name}: pairs with a blank grade, which are treated as unlabelled: "
                    f"{blank:,}"
                )
        return files


def _say_skipped(file: "LabelsFile") -> None:
    say(*(f"Skipped {file.name}, {at}: {why}" for at, why in file.skipped[:_SKIPPED_SHOWN]))
    if len(file.skipped) > _SKIPPED_SHOWN:
        say(f"Skipped {len(file.skipped) - _SKIPPED_SHOWN:,} more in {file.name}.")
    file.skipped.clear()


@dataclass
class QrelsFile:
    heading = LabelFiles.heading
    qrels: Annotated[
        o.File,
        option(
            "FILE",
            "A file of relevance labels: TREC or BEIR qrels, CSV, JSON and more (see "
            "docs/formats.md). A pair that it does not list counts as not relevant.",
            "--qrels",
            "--labels",
        ),
    ]
    source: o.Source
    relevant_from: o.RelevantFrom
    reading: LabelFiles

    def __post_init__(self) -> None:
        self.reading.only_with(self.qrels, "--qrels")

    def read(self, texts: TextFiles) -> "Qrels | None":
        if self.qrels is None:
            only_with(None, "--qrels", source=self.source, relevant_from=self.relevant_from)
            return None
        (file,) = self.reading.read([self.qrels])
        if file.queries_by_text and texts.queries:
            asked = texts.read_queries().items()
            file = file.with_ids({query_id: query.text or "" for query_id, query in asked})
            _say_skipped(file)
        return file.source(self.source)


@dataclass
class WeightsFile:
    heading = "Weighting queries"
    weights: Annotated[
        o.File,
        option(
            "FILE",
            "Weight each query in the means. FILE lists queries with a weight or a count, or is "
            "a raw search log. Every query needs a weight, and 0 leaves it out.  [default: the "
            "dataset's weights, if any]",
        ),
    ]
    no_weights: Annotated[
        bool, flag("--no-weights", "Count all queries equally, even if the dataset has weights.")
    ]
    files: Files

    def read(self) -> dict[str, float] | None:
        """None leaves it to the dataset, and no weights at all count every query alike."""
        if self.weights is None:
            return {} if self.no_weights else None
        o.one_of(weights=self.weights, **{"no-weights": self.no_weights})
        columns = for_queries(self.files.columns(self.weights))
        return formats.read_weights(self.weights, columns=columns)
