"""The files that search engineers already have. docs/formats.md is the manual.

The readers take these, and raise `InvalidInputError` with the file, line and cause:
    path: A file or a pipe. Text must be UTF-8, and may be gzipped.
    format: Overrules the suffix and the first lines, which otherwise tell the format.
    columns: Which column has a role, as in `{"grade": "final"}`. "" leaves a role empty.

What `read_rankings`, `read_labels` and `read_candidates` return can stand in for a path, as in
`semrecall.metrics`. `evaluate_files(truth, run, relevance)` scores what `read_rankings` and
`relevance_of` return. Its other arguments are those of the same name in `semrecall.metrics`.

Importing this package costs nothing: a name's module, with polars, is loaded on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from semrecall.core.data.candidates import Candidate as Candidate
    from semrecall.core.data.candidates import CandidatesFile as CandidatesFile
    from semrecall.core.data.candidates import Query as Query
    from semrecall.core.data.qrels import PANEL as PANEL
    from semrecall.core.data.qrels import relevance_of as relevance_of
    from semrecall.core.recall.evaluation import evaluate_recalls
    from semrecall.formats.candidates import read_candidates as read_candidates
    from semrecall.formats.joining import join as join
    from semrecall.formats.label_reading import read_label_files as read_label_files
    from semrecall.formats.label_reading import read_labels as read_labels
    from semrecall.formats.label_writing import Written as Written
    from semrecall.formats.label_writing import write_labels as write_labels
    from semrecall.formats.labels import LabelsFile as LabelsFile
    from semrecall.formats.labels import sources_from_grades as sources_from_grades
    from semrecall.formats.queries import read_queries as read_queries
    from semrecall.formats.queries import read_weights as read_weights
    from semrecall.formats.runs import read_rankings as read_rankings
    from semrecall.formats.runs import write_run as write_run
    from semrecall.formats.texts import iter_corpus as iter_corpus
    from semrecall.formats.tools.beir import BeirFolder as BeirFolder
    from semrecall.formats.tools.beir import beir_folder as beir_folder

    evaluate_files = evaluate_recalls
else:
    _MODULES = {
        "core.data.candidates": "Candidate CandidatesFile Query",
        "core.data.qrels": "PANEL relevance_of",
        "core.recall.evaluation": "evaluate_files",
        "formats.candidates": "read_candidates",
        "formats.joining": "join",
        "formats.label_reading": "read_label_files read_labels",
        "formats.label_writing": "Written write_labels",
        "formats.labels": "LabelsFile sources_from_grades",
        "formats.queries": "read_queries read_weights",
        "formats.runs": "read_rankings write_run",
        "formats.texts": "iter_corpus",
        "formats.tools.beir": "BeirFolder beir_folder",
    }
    _HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
    __all__ = [*_HOMES]

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = import_module(f"semrecall.{_HOMES[name]}")
        return getattr(module, "evaluate_recalls" if name == "evaluate_files" else name)
