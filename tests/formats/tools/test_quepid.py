import pytest

import semrecall
from semrecall import InvalidInputError, formats
from semrecall.formats import read_labels
from tests.formats.common import CASES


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


def test_quepids_rre_export_is_named():
    with pytest.raises(InvalidInputError, match=r"\(RRE\).* export .* as Basic CSV"):
        formats.read_labels(CASES / "quepid-rre/rre.json")


def test_a_quepid_book_has_one_source_for_each_judge_column(save):
    text = "query,docid,Ann Lee,Anonymous,Anonymous\n -x ray,d1,3.0,,0.0\ntea,d2,,1.0,2.0\n"
    read = read_labels(save("book.csv", text))
    assert {source.name: source.to_dict() for source in read.sources} == {
        "Ann Lee": {"-x ray": {"d1": 3}},
        "Anonymous": {"tea": {"d2": 1}},
        "Anonymous 2": {"-x ray": {"d1": 0}, "tea": {"d2": 2}},
    }
    with pytest.raises(InvalidInputError, match="choose one of its sources with `source`: Ann Lee"):
        read.source()


def test_an_unrateable_quepid_judgement_is_no_label(save):
    judgements = [
        {"rating": 2.0, "user_email": "a@example.com"},
        {"rating": 0.0, "unrateable": True, "user_email": "b@example.com"},
    ]
    pair = {"query_text": "tea", "doc_id": "d", "judgements": judgements}
    a, b = read_labels(save("book.json", {"scale": [0, 1, 2], "query_doc_pairs": [pair]})).sources
    assert (a.to_dict(), a.kind, len(b), b.undecided) == ({"tea": {"d": 2}}, "human", 0, 1)
