"""The handbook that ships with the package, searched exactly and through an approximate index."""

import json
import tomllib
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from semrecall.core.errors import InvalidInputError
from semrecall.demo.ivf import IvfIndex
from semrecall.formats.io.files import write, writing
from semrecall.judges.local.embedder import embed

K = 10
LISTS = 16
_PROBES = 2
_SETTINGS = (1, 2, 3, 4, 8)
_SEED = 0

ScoredIds = list[tuple[str, float]]
"""Passage ids with their exact cosines, best first."""


def read_sample() -> tuple[dict[str, str], dict[str, str]]:
    """The questions and the passages, each from id to text."""
    sample = _read()
    passages = {
        f"{section}-{number}": text
        for section, texts in sample["sections"].items()
        for number, text in enumerate(texts, start=1)
    }
    return sample["questions"], passages


def write_sample(folder: Path) -> list[Path]:
    """As BEIR's corpus and queries. A file that holds anything else is left as it is."""
    questions, passages = read_sample()
    texts = {"corpus": passages, "queries": questions | _read()["more_questions"]}
    contents = {
        folder / f"{name}.jsonl": "".join(
            json.dumps({"_id": id_, "text": text}) + "\n" for id_, text in by_id.items()
        ).encode()
        for name, by_id in texts.items()
    }
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise InvalidInputError(f"{path} exists already. Name another folder for the sample")
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    for path, content in contents.items():
        write(path, content)
    return list(contents)


def read_topics() -> dict[str, str]:
    """By question id."""
    return {question: topic for topic, asked in _read()["topics"].items() for question in asked}


def _read() -> dict[str, Any]:
    return tomllib.loads((files("semrecall.demo") / "handbook.toml").read_text(encoding="utf-8"))


@dataclass(frozen=True)
class Probed:
    """What the index returned at one setting. The costs are means over the questions."""

    hits: dict[str, ScoredIds]
    vectors_scanned: float
    bytes_read: float


@dataclass(frozen=True)
class SampleSearch:
    questions: dict[str, str]
    passages: dict[str, str]
    exact: dict[str, ScoredIds]
    by_probes: dict[int, Probed]
    probes: int = _PROBES
    """The setting that the demo prints."""

    @property
    def index(self) -> str:
        return f"IVF with {LISTS} k-means lists, {self.probes} probed"


def search_sample() -> SampleSearch:
    """Each question's top 10 from every search. Downloads the embedder on first use."""
    questions, passages = read_sample()
    ids = list(passages)
    vectors = embed(list(passages.values()))
    index = IvfIndex(vectors, LISTS, _SEED)
    queries = dict(zip(questions, embed(list(questions.values())), strict=True))

    def probed(probes: int) -> Probed:
        rows = {question: index.probe(query, probes) for question, query in queries.items()}
        hits = {q: _scan(query, vectors, rows[q], ids) for q, query in queries.items()}
        scanned = fmean(map(len, rows.values()))
        return Probed(hits, scanned, index.centroid_bytes + scanned * vectors[0].nbytes)

    exact = {q: _scan(query, vectors, np.arange(len(ids)), ids) for q, query in queries.items()}
    return SampleSearch(
        questions, passages, exact, {probes: probed(probes) for probes in _SETTINGS}
    )


def _scan(
    query: NDArray[np.float32], vectors: NDArray[np.float32], rows: NDArray[np.intp], ids: list[str]
) -> ScoredIds:
    # Row by row: a matrix product's rounding depends on which other rows it holds.
    hits = [(ids[row], float(vectors[row] @ query)) for row in rows]
    return sorted(hits, key=lambda hit: -hit[1])[:K]
