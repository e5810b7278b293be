"""Runs in any form, as a request states them."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from semrecall.core.data.hits import run_to_hits
from semrecall.core.data.run import Run, check_rows_cover
from semrecall.core.data.scores import ScoreKind
from semrecall.core.errors import NotFoundError
from semrecall.inputs.runs import RunLike, to_run
from semrecall.inputs.values import QueryIds


def is_stored(run: object) -> bool:
    """A string names a file if there is one, and otherwise a stored run."""
    return isinstance(run, str) and os.sep not in run and not Path(run).exists()


@contextmanager
def or_a_file() -> Iterator[None]:
    """The name of a stored run that is not found may be that of a file, mistyped."""
    try:
        yield
    except NotFoundError as error:
        if error.code != "run_not_found":
            raise
        raise NotFoundError(f"{error}, and there is no such file", code=error.code) from None


@dataclass(frozen=True)
class SentRuns:
    fields: dict[str, Any]
    """Of the request: each run's hits or stored name, and the one kind of their scores."""
    inline: list[Run]

    @classmethod
    def of(
        cls,
        given: Mapping[str, RunLike],
        score_kind: ScoreKind | None,
        dataset_kind: ScoreKind | None,
        query_ids: QueryIds,
    ) -> Self:
        runs = {
            name: to_run(run, name, score_kind, query_ids, fallback_kind=dataset_kind)
            for name, run in given.items()
            if not is_stored(run)
        }
        kind = score_kind or next((run.score_kind for run in runs.values() if run.score_kind), None)
        hits = {name: run_to_hits(run.converted(kind)) for name, run in runs.items()}
        return cls({**given, **hits, "score_kind": kind}, list(runs.values()))

    def check_rows(self, dataset_queries: Collection[str]) -> None:
        for run in self.inline:
            check_rows_cover(run, "the dataset", dataset_queries, exactly=True)

    def add_notes(self, notes: list[str]) -> None:
        """Those from reading the runs, unless the server has made them too."""
        said = "".join(notes)
        notes += (note for run in self.inline for note in run.notes if note not in said)
