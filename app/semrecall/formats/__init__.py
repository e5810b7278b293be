"""The files that search engineers already have. docs/formats.md is the manual.

Importing this package costs nothing: a name's module, with polars, is loaded on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from semrecall.core.candidates import Candidate as Candidate
    from semrecall.core.candidates import Query as Query
    from semrecall.formats.candidates import CandidatesFile as CandidatesFile
    from semrecall.formats.candidates import read_candidates as read_candidates
    from semrecall.formats.grading import ESCI_NAMES as ESCI_NAMES
    from semrecall.formats.joining import Joined as Joined
    from semrecall.formats.joining import join as join
    from semrecall.formats.joining import pool as pool
    from semrecall.formats.label_reading import read_label_files as read_label_files
    from semrecall.formats.label_reading import read_labels as read_labels
    from semrecall.formats.label_writing import Written as Written
    from semrecall.formats.label_writing import write_labels as write_labels
    from semrecall.formats.labels import PANEL as PANEL
    from semrecall.formats.labels import Label as Label
    from semrecall.formats.labels import LabelsFile as LabelsFile
    from semrecall.formats.labels import LabelSource as LabelSource
    from semrecall.formats.labels import Skipped as Skipped
    from semrecall.formats.labels import sources_from_grades as sources_from_grades
    from semrecall.formats.rankings import RankingsFile as RankingsFile
    from semrecall.formats.recalls import compare_files as compare_files
    from semrecall.formats.recalls import evaluate_files as evaluate_files
    from semrecall.formats.relevance import Relevance as Relevance
    from semrecall.formats.relevance import relevance_of as relevance_of
    from semrecall.formats.relevance import threshold as threshold
    from semrecall.formats.runs import read_rankings as read_rankings
    from semrecall.formats.runs import write_run as write_run
    from semrecall.formats.texts import iter_corpus as iter_corpus
    from semrecall.formats.texts import read_queries as read_queries
    from semrecall.formats.tools.beir import BeirFolder as BeirFolder
    from semrecall.formats.tools.beir import beir_folder as beir_folder
else:
    _MODULES = {
        "tools.beir": "BeirFolder beir_folder",
        "candidates": "CandidatesFile read_candidates",
        "grading": "ESCI_NAMES",
        "joining": "Joined join pool",
        "label_reading": "read_label_files read_labels",
        "label_writing": "Written write_labels",
        "labels": "PANEL Label LabelsFile LabelSource Skipped sources_from_grades",
        "rankings": "RankingsFile",
        "recalls": "compare_files evaluate_files",
        "relevance": "Relevance relevance_of threshold",
        "runs": "read_rankings write_run",
        "texts": "Candidate Query iter_corpus read_queries",
    }
    _HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
    __all__ = [*_HOMES]

    def __getattr__(name):
        if name in _HOMES:
            return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
