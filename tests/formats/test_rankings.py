import gzip
import itertools
import json
import os
import subprocess
import sys
import threading

import polars as pl
import pytest

from semrecall.core.data.run import Ranking
from semrecall.core.errors import InvalidInputError
from semrecall.formats import read_rankings, write_run

CLEAN = {"q1": Ranking(["007", "7", "NA"], [0.9, 0.5, -0.25]), "2": Ranking(["d"], [1.5])}
TREC = "q1 Q0 007 1 0.9 t\nq1 Q0 7 2 0.5 t\nq1 Q0 NA 3 -0.25 t\n2 Q0 d 1 1.5 t\n"
CSV = "query_id,doc_id,rank,score\nq1,007,1,0.9\nq1,7,2,0.5\nq1,NA,3,-0.25\n2,d,1,1.5\n"
HITS = {
    "q1": [{"id": "007", "score": 0.9}, {"id": 7, "score": 0.5}, {"id": "NA", "score": -0.25}],
    "2": [{"id": "d", "score": 1.5}],
}
COLUMNS = {q: {"ids": found.ids, "scores": found.scores} for q, found in CLEAN.items()}
ROWS = [{"qid": q, "docno": h["id"], "score": h["score"]} for q in HITS for h in HITS[q]]
RANK_LLM = [
    {
        "query": {"qid": int(q) if q.isdigit() else q, "text": "?"},
        "candidates": [{"docid": h["id"], "score": h["score"], "doc": {}} for h in hits],
    }
    for q, hits in HITS.items()
]


def lines(text, change):
    return "".join(change(n, line) + "\n" for n, line in enumerate(text.splitlines()))


SAVED = {
    "plain.run": TREC,
    "no-suffix": TREC,
    "zipped.run.gz": TREC,
    "tabs.tsv": TREC.replace(" ", "\t"),
    "windows.txt": "\ufeff" + TREC.replace("\n", "\r\n"),
    "mac.txt": TREC.replace("\n", "\r"),
    "aligned.run": "\n" + TREC.replace(" ", " \t ") + "  \n",
    "comment.run": "# Q0 x 1 2 y\n" + TREC,
    "untagged.run": TREC.replace(" t\n", "\n"),
    "constant-rank.run": "q1 0 7 0 0.5 t\nq1 0 007 0 0.9 t\nq1 0 NA 0 -0.25 t\n2 0 d 0 1.5 t\n",
    "plain.csv": CSV,
    "windows.CSV": "\ufeff" + CSV.replace("\n", "\r\n"),
    "german.csv": CSV.replace(",", ";").replace(".", ","),
    "header.tsv.gz": CSV.replace(",", "\t"),
    "words.csv": CSV.replace("query_id,doc_id,rank,score", "Query ID , DocID,RANK,Score"),
    "title.csv": "Scores by rank,,,\n\n" + CSV + ",,,\n",
    "pandas.csv": lines(CSV, lambda n, line: f"{n - 1 if n else ''},{line}"),
    "concatenated.csv": CSV.replace("2,d", "query_id,doc_id,rank,score\n2,d"),
    "beir.json": {"q1": {"7": 0.5, "007": 0.9, "NA": -0.25}, "2": {"d": 1.5}},
    "http.json": json.dumps(HITS, indent=2),
    "request.json": {"run": HITS, "k": 3},
    "wrapped.json": '{"q1": {"7": 0.5, "007": 0.9, "NA": -0.25},\n "2": {"d": 1.5}}',
    "columns.json": COLUMNS,
    "columns-request.json": {"run": COLUMNS},
    "rows.jsonl": ROWS,
    "rows.json": ROWS,
    "rank_llm.jsonl.gz": RANK_LLM,
    "rank_llm.json": RANK_LLM,
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(save, name):
    assert read_rankings(save(name, SAVED[name])).rankings() == CLEAN


def test_shuffled_lines_give_the_clean_result_even_with_tied_scores(save):
    rows = ["a 0 x 1 2 t\n", "a 0 z 2 1 t\n", "a 0 zz 3 1 t\n", "b 0 x 1 5 t\n"]
    for shuffled in itertools.permutations(rows):
        read = read_rankings(save("run", "".join(shuffled))).rankings()
        assert read == {"a": Ranking(["x", "zz", "z"], [2, 1, 1]), "b": Ranking(["x"], [5])}


def test_without_ranks_tied_scores_take_trec_evals_order(save):
    path = save("run.json", {"q": {"10": 1, "9": 1, "top": 2}})
    assert read_rankings(path).rankings()["q"].ids == ["top", "9", "10"]


def test_scores_overrule_a_trec_runs_ranks_but_not_a_tables(save):
    trec = read_rankings(save("run", "q 0 a 1 2 t\nq 0 b 2 3 t\nq 0 c 3 1 t\n"))
    table = read_rankings(save("run.csv", "qid,docid,rank,score\nq,a,1,2\nq,b,2,3\nq,c,3,1\n"))
    assert trec.rankings()["q"].ids == ["b", "a", "c"]
    assert table.rankings()["q"].ids == ["a", "b", "c"]
    assert "order in 1 of 1 queries, from rank 1 on" in trec.notes[0]
    tied = "p 0 a 1 2 t\nq 0 z 1 3 t\nq 0 a 2 1 t\nq 0 b 3 1 t\n"
    assert "1 of 2 queries, from rank 2 on" in read_rankings(save("tied", tied)).notes[0]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("run", "q 0 c 3 0.7 t\nq 0 d 4 0.8 t\nq 0 a 1 0.1 t\nq 0 b 2 0.4 t\n"),
        ("run.json", {"q": {"a": 0.1, "b": 0.4, "c": 0.7, "d": 0.8}}),
    ],
)
def test_scores_that_rise_need_a_score_kind(save, name, content):
    path = save(name, content)
    with pytest.raises(InvalidInputError, match=r"query 'q'.*rise.*needs a `score_kind`"):
        read_rankings(path)
    assert read_rankings(path, score_kind="l2").rankings()["q"].ids == list("abcd")


def test_a_distance_is_not_read_as_a_similarity(save):
    with pytest.raises(InvalidInputError, match="contradicts `score_kind` 'similarity'"):
        read_rankings(save("run", "q 0 a 1 0.1 t\nq 0 b 2 0.4 t\n"), score_kind="similarity")


def test_a_column_named_distance_sorts_upwards(save):
    path = save("run.csv", "qid,id,distance\nq,b,2\nq,a,1\nq,c,3\n")
    assert read_rankings(path).rankings()["q"].ids == ["a", "b", "c"]


def test_ms_marco_runs_have_ranks_alone(save):
    path = save("run.tsv", "1\t8\t2\n1\t9\t1\n")
    assert read_rankings(path).rankings() == {"1": Ranking(["9", "8"])}


def test_a_query_without_hits_is_kept(save):
    read = read_rankings(save("run.json", {"a": [], "b": [7]}))
    assert read.rankings() == {"a": Ranking([]), "b": Ranking(["7"])}


def test_ids_that_a_data_frame_made_floats_are_whole_again(save, tmp_path):
    pl.DataFrame({"qid": [1], "docid": [7.0], "score": [0.5]}).write_parquet(tmp_path / "r.parquet")
    for path in tmp_path / "r.parquet", save("r.csv", "qid,docid,score\n1,7.0,0.5\n"):
        assert read_rankings(path).rankings() == {"1": Ranking(["7"], [0.5])}


def test_columns_can_be_chosen(save):
    path = save("run.csv", "q,hit,bm25,score\na,x,1,9\na,y,2,8\na,z,0,7\n")
    read = read_rankings(path, columns={"query_id": "q", "doc_id": "hit", "score": "bm25"})
    assert read.rankings()["a"].ids == ["y", "x", "z"]


BROKEN = {
    "short.run": (TREC + "q1 Q0 x 4\n", r"short.run, line 5: .*6 fields"),
    "nan.run": ("\n" + TREC.replace("0.5", "nan"), r"line 3: the score 'nan' is not a finite"),
    "inf.run": (TREC.replace("0.5", "inf"), r"line 2: the score 'inf'"),
    "qrels.run": ("q 0 d 1\n", r"line 1: a line of a run"),
    "three.tsv": ("q\td\t0.5\n", r"line 1: .*third field is a rank"),
    "empty.run": (" \n", "it is empty"),
    "latin.run": (TREC.encode() + b"q Q0 caf\xe9 1 1 t\n", r"line 5: it is not UTF-8"),
    "utf16.csv": (CSV.encode("utf-16"), "not UTF-8"),
    "cut.trec": (gzip.compress(TREC.encode())[:-9], "gzip data is cut short"),
    "header.csv": ("query_id,doc_id\n", "no rows"),
    "nameless.csv": ("a,b,c\n1,2,3\n", "names its columns"),
    "gap.csv": (CSV.replace("0.5", ""), "line 3: it has no score"),
    "totals.csv": (CSV + "Total,,7,2.65\n", "line 6: it has no doc_id"),
    "ragged.csv": (CSV.replace("0.5", "0,5"), "line 3: the header has 4 cells"),
    "thousands.csv": ('qid,docid,score\nq,d,"1,234"\n', "line 2: .*thousands"),
    "rounded.csv": ("qid,docid\nq,1.23457E+11\n", "line 2: a spreadsheet has rounded"),
    "twice.csv": ("qid,docid,pid\nq,a,b\n", "both 'docid' and 'pid'"),
    "quote.csv": ('qid,docid\nq,"a\nq,b\n', "line 2: its quotes"),
    "late.csv": ("q1,007,1,0.9\n" + CSV, "line 1: it is above the header"),
    "cut.json": ('{\n"q": {"a": 1,\n', "line 2.*not valid JSON"),
    "key.json": ('{"q": {"a": 1}, "q": {"b": 1}}', "key 'q' twice"),
    "word.json": ({"q": {"a": "high"}}, "query 'q', hit 1: the score 'high'"),
    "noid.json": ({"q": [{"score": 1}]}, "query 'q': the hit .* has no .id"),
    "fake.parquet": ("text", "not a complete Parquet"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_is_refused_with_its_place_and_cause(save, name):
    content, message = BROKEN[name]
    with pytest.raises(InvalidInputError, match=message) as error:
        read_rankings(save(name, content))
    assert name in str(error.value)


def test_a_missing_file_or_a_folder_is_refused(tmp_path):
    for path in tmp_path / "absent", tmp_path:
        with pytest.raises(InvalidInputError, match="cannot be read"):
            read_rankings(path)


def test_a_pipe_can_be_read(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[TREC], daemon=True).start()
    assert read_rankings(pipe).rankings() == CLEAN


@pytest.mark.parametrize("name", ["out.run", "out.run.gz"])
def test_a_run_survives_a_round_trip(tmp_path, name):
    run = {"q": Ranking(["a", 'c#"1', "b"], [0.1 + 0.2, 1e-12, 1e-12]), **CLEAN}
    write_run(tmp_path / name, run)
    assert read_rankings(tmp_path / name).rankings() == run


def test_a_run_without_scores_keeps_its_order_and_loses_its_padding(tmp_path):
    write_run(tmp_path / "run", {"q": Ranking(["a", "-1", "z"])})
    assert read_rankings(tmp_path / "run").rankings()["q"].ids == ["a", "z"]


def test_an_id_with_a_space_cannot_be_written_to_a_run(tmp_path):
    with pytest.raises(InvalidInputError, match="cannot hold the doc_id 'a b'"):
        write_run(tmp_path / "run", {"q": Ranking(["a b"], [1.0])})
    assert not list(tmp_path.iterdir())


def test_importing_the_package_loads_no_heavy_library():
    code = "import sys, semrecall.formats; sys.exit(bool({'polars', 'numpy'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_columns_of_unequal_length_are_refused(save):
    with pytest.raises(InvalidInputError, match="query 'q': it has 2 ids but 1 scores"):
        read_rankings(save("run.json", {"q": {"ids": ["a", "b"], "scores": [1]}}))


@pytest.mark.parametrize(
    ("column", "order"), [("cos_dist", "abc"), ("L2Distance_m", "abc"), ("distilbert", "cba")]
)
def test_a_chosen_column_holds_distances_if_its_name_says_so(save, column, order):
    path = save("run.csv", f"qid,docid,{column}\n1,b,0.2\n1,c,0.3\n1,a,0.1\n")
    with pytest.raises(InvalidInputError, match=r"`columns`. If lower is better.*`score_kind`"):
        read_rankings(path)
    assert read_rankings(path, columns={"score": column}).ranking(0).ids == list(order)
