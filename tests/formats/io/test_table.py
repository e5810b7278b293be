import pytest

from semrecall import InvalidInputError, formats
from tests.formats.common import hits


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
