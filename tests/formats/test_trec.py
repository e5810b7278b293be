import pytest

from semrecall import InvalidInputError
from tests.formats.common import CASES, hits, joined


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


def test_ids_that_a_data_frame_saved_as_floats_are_whole_without_a_header_too(save):
    assert hits(save("run.tsv", "1.0\t7.0\t1.0\n1.0\t8.0\t2.0\n")) == {"1": ["7", "8"]}
    assert hits(save("run.tsv", "1.0\t7.0\t1\n1.1\t7.1\t1\n")) == {"1.0": ["7.0"], "1.1": ["7.1"]}
