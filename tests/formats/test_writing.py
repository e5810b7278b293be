import csv
import io
import json
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest

from semrecall.core.data.qrels import Qrels
from semrecall.core.errors import InvalidInputError
from semrecall.formats import read_labels, sources_from_grades, write_labels
from semrecall.formats.label_writing import WRITERS


def qrels(name, labels, kind=None, **options):
    grades = {}
    for query_id, doc_id, grade in labels:
        grades.setdefault(query_id, {})[doc_id] = grade
    found = Qrels.from_mapping(name, grades)
    return replace(found, kinds=pl.Series([kind] * len(found), dtype=pl.String), **options)


QUERIES = {"1": '=tea, "green"', "007": "-grüner Tee"}
LABELS = [("1", "007", 3), ("1", "7", 0), ("007", 'N,"A', 1), ("1", "x", None)]
SOURCE = qrels(
    "luna", LABELS, kind="model", scale=(0, 1, 2, 3, 4), scale_stated=True, relevant_from=2
)
GRADES = {
    "query_id": "1",
    "doc_ids": ["a", "b", "c"],
    "grades": [0, 2, None],
    "by_human": [True, False, False],
    "raters": {"GPT 6": [3, 2, None], "Ann": [0, None, None]},
}


def one(doc_id, query_id="1"):
    return qrels("s", [(query_id, doc_id, 1)])


@pytest.mark.parametrize("format", WRITERS)
def test_every_format_survives_a_round_trip(tmp_path, format):
    path = tmp_path / ("labels" if format == "parquet" else "labels.gz")
    written = write_labels(path, format, SOURCE, queries=QUERIES, index="products")
    source = read_labels(path).with_ids(QUERIES).source()
    assert source.to_dict() == {"1": {"007": 3, "7": 0}, "007": {'N,"A': 1}}
    assert (written.labels, written.undecided, written.from_models) == (3, 1, 3)
    assert source.kind == ("model" if written.marks_models else None)


@pytest.mark.parametrize("format", ["jsonl", "csv", "tsv", "parquet", "quepid-book"])
def test_each_raters_own_labels_survive_export_and_import(tmp_path, format):
    sources = sources_from_grades([GRADES], {"Ann": "human"})
    write_labels(tmp_path / "labels", format, sources, queries=QUERIES)
    read = read_labels(tmp_path / "labels").with_ids(QUERIES)
    assert {source.name: source.frame.rows() for source in read.sources} == {
        "panel": [("1", "a", 0, "human"), ("1", "b", 2, "model")],
        "GPT 6": [("1", "a", 3, "model"), ("1", "b", 2, "model")],
        "Ann": [("1", "a", 0, "human")],
    }
    assert read.source().name == "panel"


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.parquet"])
def test_a_source_keeps_its_name_scale_and_threshold(tmp_path, name):
    write_labels(tmp_path / name, None, SOURCE)
    source = read_labels(tmp_path / name).source()
    assert (source.name, source.scale, source.relevant_from) == ("luna", (0, 1, 2, 3, 4), 2)


def test_csv_cells_are_never_formulas_and_still_round_trip(tmp_path):
    ids = ["=1+1", "+a", "-b", "@c", "'=d", "'e", "f\ng"]
    source = qrels("=s", [("q", doc_id, 1) for doc_id in ids])
    write_labels(path := tmp_path / "a.csv", None, source)
    with path.open(newline="") as stream:
        assert not [c for row in csv.reader(stream) for c in row if c.startswith(tuple("=+-@"))]
    assert read_labels(path).source("=s").frame.rows() == source.frame.rows()


def test_the_engines_get_the_types_that_they_demand():
    def body(format):
        write_labels(stream := io.BytesIO(), format, one("7"), queries={"1": "tea"}, index="i")
        return json.loads(stream.getvalue())

    assert body("opensearch")["judgmentRatings"] == [
        {"query": "tea", "ratings": [{"docId": "7", "rating": "1"}]}
    ]
    request = body("elasticsearch")["requests"][0]
    assert request["ratings"] == [{"_index": "i", "_id": "7", "rating": 1}]


@pytest.mark.parametrize(
    ("format", "sources", "message"),
    [
        ("qrels", one("a b"), "cannot hold the doc_id 'a b'"),
        ("qrels", one("a", "#1"), "cannot hold the query_id '#1'"),
        ("qrels", [SOURCE, one("a")], "one source's labels"),
        ("csv", one(" a"), "cannot hold the doc_id ' a'"),
        ("csv", one("7.0"), "cannot hold the doc_id '7.0'"),
        ("quepid", one("=a"), "cannot hold the doc_id '=a'"),
        ("opensearch", one("a", "9"), "needs each query's text, and '9'"),
        ("opensearch", qrels("s", [("1", "a", 0), ("2", "a", 1)]), "with one text"),
        ("elasticsearch", one("a"), "needs the name of your index"),
        ("jsonl", qrels("s", LABELS[-1:]), "1 pairs are undecided"),
        ("xlsx", SOURCE, "one of qrels, jsonl"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(tmp_path, format, sources, message):
    with pytest.raises(InvalidInputError, match=message):
        write_labels(tmp_path / "out", format, sources, queries={"1": "tea", "2": "tea"})
    assert not list(tmp_path.iterdir())


def test_a_full_disk_leaves_the_old_file_and_no_half_of_the_new(save, monkeypatch):
    path, real = save("old.qrels", "old"), Path.write_bytes

    def half(path, data):
        real(path, data[:5])
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", half)
    with pytest.raises(InvalidInputError, match="No space left"):
        write_labels(path, None, SOURCE)
    assert [(file, file.read_text()) for file in path.parent.iterdir()] == [(path, "old")]
