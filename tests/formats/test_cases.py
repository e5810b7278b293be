"""Files in the layouts of other tools, and their near relatives."""

from pathlib import Path

import numpy as np
import pytest

import semrecall
from semrecall import InvalidInputError, formats

CASES = Path(__file__).parents[1] / "cases" / "files"


def hits(path, **options):
    run = formats.read_rankings(path, **options).rankings()
    return {query_id: ranking.ids for query_id, ranking in run.items()}


def joined(folder, queries, corpus="corpus.tsv", run=None):
    folder = CASES / folder
    runs = [formats.read_rankings(run or folder / "a.run")]
    return formats.join(
        runs, formats.read_queries(folder / queries), formats.iter_corpus(folder / corpus)
    ).queries


def test_a_quote_in_a_tsv_swallows_no_rows(save):
    with pytest.raises(InvalidInputError, match=r"line 2: a quote opens here and closes on line 4"):
        formats.read_labels(CASES / "tsv-quote-eats-rows/labels.tsv")
    with pytest.raises(InvalidInputError, match=r"line 2: a quote opens here"):
        list(formats.iter_corpus(save("c.tsv", 'id\ttext\na\t"Best buy\n\nb\tMonitor 24"\n')))


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ('a\t"Best buy\nb\tMonitor 24"\n', ['"Best buy', 'Monitor 24"']),
        ('id\ttext\na\t"Best" buy\nb\tMonitor 24"\n', ['"Best" buy', 'Monitor 24"']),
        ('id\ttext\na\t"two\nlines"\nb\t"if x:\n\ty"\n', ["two\nlines", "if x:\n\ty"]),
    ],
)
def test_quotes_in_a_tsv_that_can_mean_only_one_thing_are_read(save, content, texts):
    assert [found.text for found in formats.iter_corpus(save("c.tsv", content))] == texts


def test_a_column_of_text_or_prices_is_no_rater(save):
    path = CASES / "quepid-extra-columns/raters.csv"
    for name in "name", "remark":
        read = formats.read_labels(save("raters.csv", path.read_text().replace("name", name)))
        assert [source.name for source in read.sources] == ["rater_a", "rater_b"]
    read = formats.read_labels(save("book.csv", "query,docid,price,Ann\nq,a,3,1\nq,b,2,0\n"))
    assert [source.name for source in read.sources] == ["Ann"]


def test_a_rater_who_mostly_writes_words_is_not_dropped(save):
    rows = "".join(f"q,d{n},1,{cell}\n" for n, cell in enumerate([1, "n/a", "n/a", "n/a"]))
    with pytest.raises(InvalidInputError, match="line 3 has 'n/a'"):
        formats.read_labels(save("book.csv", "query,docid,Ann,Bo\n" + rows))


@pytest.mark.parametrize("name", ["basic.csv", "detailed.csv"])
def test_a_short_row_is_a_query_without_hits(name):
    folder = CASES / "quepid-short-row"
    found = semrecall.evaluate(folder / name, folder / "run.csv", "nDCG@10")
    assert found.measures["nDCG@10"] == pytest.approx(0.6309, abs=1e-4)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("qid,docid,rating\nq,a,1\nq\n", "line 3: the header has 3 cells but this row 1"),
        ("query,docid,rating\nq,a,1\nq,b\n", "line 3: the header has 3 cells but this row 2"),
        ("query,docid,rating\nred\rmug,a,1\n", "line 2: .* lone carriage return after 'red'"),
    ],
)
def test_a_row_that_was_cut_short_is_refused(save, content, cause):
    with pytest.raises(InvalidInputError, match=cause):
        formats.read_labels(save("labels.csv", content))


def test_words_after_a_runs_tag_are_ignored(save):
    assert hits(CASES / "trec-trailing-words/a.run") == {"1": ["a", "b", "c"]}
    assert hits(save("run", "1 Q0 a 1 2 run 2\n1 Q0 b 2 1 run 2\n")) == {"1": ["a", "b"]}


@pytest.mark.parametrize("line", ["1 Q0 doc 7 2 0.5 t", "1 Q0 b 2 0.5 t2 Q0 c 1 0.9 t"])
def test_a_space_in_an_id_or_a_lost_line_end_is_not_taken_for_such_words(save, line):
    with pytest.raises(InvalidInputError, match="line 2: a line of a run has the 6 fields"):
        hits(save("run", f"1 Q0 a 1 0.9 t\n{line}\n"))


def test_a_colbert_run_is_read_but_not_qrels_in_its_place(save):
    assert hits(CASES / "colbert-run/ranking.tsv") == {"1": ["7", "8"]}
    with pytest.raises(InvalidInputError, match="a line of a run"):
        hits(CASES / "colbert-run/a.qrels")
    with pytest.raises(InvalidInputError, match="third field is a rank"):
        hits(save("swapped.tsv", "1\t7\t25.1\t1\n"))


def test_a_topics_number_loses_its_padding():
    queries = joined("topics-leading-zero", "topics.txt")
    assert [(query.id, query.text) for query in queries] == [("99", "parking"), ("100", "lunch")]


def test_a_chosen_column_leaves_files_without_a_header_alone(save):
    chosen = {"doc_id": "docno", "query": "q", "text": "t", "grade": "final", "score": "bm25"}
    for name, content in {"a.qrels": "1 0 a 1\n", "a.json": {"1": {"a": 1}}}.items():
        read = formats.read_labels(save(name, content), columns=chosen)
        assert read.source().to_dict() == {"1": {"a": 1}}
    assert hits(save("a.run", "1 Q0 a 1 2 t\n"), columns=chosen) == {"1": ["a"]}
    assert formats.read_queries(save("q.tsv", "1\ttea\n"), columns=chosen)["1"].text == "tea"
    with pytest.raises(InvalidInputError, match="no column final"):
        formats.read_labels(save("a.csv", "qid,docno,grade\n1,a,1\n"), columns=chosen)
    with pytest.raises(InvalidInputError, match="role 'docid'"):
        hits(save("a.run", "1 Q0 a 1 2 t\n"), columns={"docid": "docno"})


@pytest.mark.parametrize(("rows", "name"), [(35_615, "gt.ibin"), (559_903, "gt"), (3, "gt.bin.gz")])
def test_a_big_ann_truth_is_gzip_only_if_it_is(save, rows, name):
    content = np.array([rows, 1, *range(rows)], "<i4").tobytes()
    assert len(formats.read_rankings(save(name, content)).query_ids) == rows


def test_one_id_in_several_locales_is_explained():
    with pytest.raises(InvalidInputError, match=r"'B01'.* languages .* keep the rows of one"):
        joined("esci-locales", "examples.csv", "products.csv")


def test_a_lone_carriage_return_is_named():
    with pytest.raises(InvalidInputError, match=r"carriage return after 'a\\tforty'.* replace"):
        joined("lone-cr", "q.tsv")


def test_quepids_rre_export_is_named():
    with pytest.raises(InvalidInputError, match=r"\(RRE\).* export .* as Basic CSV"):
        formats.read_labels(CASES / "quepid-rre/rre.json")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("colon.txt", "'1:is there parking'.* lines of id<TAB>text"),
        ("docs.txt", "no <top> .* lines of id<TAB>text"),
        ("ntcir.xml", "no <top> .* lines of id<TAB>text"),
        ("set.json", "no column query_id .* lines of id<TAB>text"),
        ("top1000.tsv", "top1000. Add the header qid<TAB>pid<TAB>query<TAB>passage"),
    ],
)
def test_queries_in_another_form_get_the_forms_that_are_read(name, message):
    with pytest.raises(InvalidInputError, match=message):
        formats.read_queries(CASES / "other-topic-forms" / name)


def test_the_advised_header_makes_top1000_a_file_of_candidates(save):
    rows = (CASES / "other-topic-forms/top1000.tsv").read_text()
    (query,) = formats.read_candidates(save("top.tsv", "qid\tpid\tquery\tpassage\n" + rows)).queries
    assert (query.text, query.candidates[0].text) == ("is there parking", "There are 40 spaces.")


def test_ids_that_a_data_frame_saved_as_floats_are_whole_without_a_header_too(save):
    assert hits(save("run.tsv", "1.0\t7.0\t1.0\n1.0\t8.0\t2.0\n")) == {"1": ["7", "8"]}
    assert hits(save("run.tsv", "1.0\t7.0\t1\n1.1\t7.1\t1\n")) == {"1.0": ["7.0"], "1.1": ["7.1"]}


def test_a_corpus_may_have_some_texts_under_another_key(save):
    corpus = save("corpus.jsonl", [{"id": 1, "text": "a"}, {"id": 2, "body": "b"}])
    assert [found.text for found in formats.iter_corpus(corpus)] == ["a", "b"]
