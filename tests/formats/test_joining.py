import numpy as np
import pytest

from semrecall.core.errors import InvalidInputError
from semrecall.formats import (
    Candidate,
    Query,
    join,
    read_queries,
    read_rankings,
)
from tests.formats.common import joined

CORPUS = [Candidate("007", "Tea\ngreen"), Candidate("7", "NA"), Candidate("e", "")]
ASKED = {"q": Query("q", "tea")}


def test_one_run_keeps_its_scores_and_loses_padding_and_repeats(save):
    hits = [["7", 3], ["-1", 2], ["7", 2], ["e", 1], ["007", 0]]
    joined = join([read_rankings(save("run.json", {"q": hits}))], ASKED, CORPUS, depth=4)
    assert [*joined.queries] == [
        Query("q", "tea", candidates=[Candidate("7", "NA", 3), Candidate("e", "", 1)])
    ]


def test_runs_are_pooled_to_a_depth(save):
    runs = [read_rankings(save("run.json", {"q": ids})) for ids in (["7", "007", "x"], ["e", "7"])]
    joined = join(runs, ASKED, iter(CORPUS), depth=2)
    assert joined.queries[0].candidates == [CORPUS[1], CORPUS[2], CORPUS[0]]


def test_dangling_ids_are_listed_and_skipped_only_on_request(save):
    run = read_rankings(save("run.json", {"q": ["7", "07"], "z": ["7"]}))
    with pytest.raises(InvalidInputError, match=r"query ids: z; .* document ids: 07"):
        join([run], ASKED, CORPUS)
    joined = join([run], ASKED, CORPUS, skip_dangling=True)
    assert joined.notes == [
        "Skipped: the queries lack 1 of the run's query ids: z",
        "Skipped: the corpus lacks 1 of the run's document ids: 07",
    ]
    assert joined.queries[0].candidates == [CORPUS[1]]


def test_row_numbers_are_not_mistaken_for_ids(tmp_path):
    np.save(tmp_path / "I.npy", [[7]])
    with pytest.raises(InvalidInputError, match="row numbers"):
        join([read_rankings(tmp_path / "I.npy")], {"0": Query("0", "tea")}, CORPUS)


def test_only_a_topic_is_found_by_its_padded_number(save):
    run = read_rankings(save("run.json", {"051": ["7"]}))
    topics = read_queries(save("topics.txt", "<top><num> Number: 051\n<title> tea\n</top>"))
    assert [(q.id, q.text) for q in join([run], topics, CORPUS).queries] == [("051", "tea")]
    with pytest.raises(InvalidInputError, match="query ids: 051"):
        join([run], read_queries(save("q.tsv", "51\ttea\n")), CORPUS)


def test_one_id_in_several_locales_is_explained():
    with pytest.raises(InvalidInputError, match=r"'B01'.* languages .* keep the rows of one"):
        joined("esci-locales", "examples.csv", "products.csv")
