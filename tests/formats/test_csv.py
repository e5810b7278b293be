import pytest

from semrecall import InvalidInputError, formats
from tests.formats.common import CASES, joined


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


def test_a_lone_carriage_return_is_named():
    with pytest.raises(InvalidInputError, match=r"carriage return after 'a\\tforty'.* replace"):
        joined("lone-cr", "q.tsv")


def test_the_advised_header_makes_top1000_a_file_of_candidates(save):
    rows = (CASES / "other-topic-forms/top1000.tsv").read_text()
    (query,) = formats.read_candidates(save("top.tsv", "qid\tpid\tquery\tpassage\n" + rows)).queries
    assert (query.text, query.candidates[0].text) == ("is there parking", "There are 40 spaces.")
