import pytest

from semrecall.core.errors import InvalidInputError
from semrecall.formats import read_label_files, read_labels
from semrecall.formats.label_reading import ESCI_NAMES

CLEAN = {"1": {"007": 3, "7": 0}, "q": {"NA": 1}}
QRELS = "1 0 007 3\n1 0 7 0\nq 0 NA 1\n"
PAIRS = [(1, "007", 3), (1, 7, 0), ("q", "NA", 1.0)]
ROWS = [dict(zip(("query_id", "doc_id", "grade"), row, strict=True)) for row in PAIRS]
SAVED = {
    "plain.qrels": QRELS,
    "floats.qrels.gz": QRELS.replace("3\n", "3.0\n"),
    "windows.txt": "\ufeff" + QRELS.replace("\n", " \r\n\r\n"),
    "repeated.qrels": QRELS + "1 0 7 0\n",
    "from_r.tsv": '"1"\t0\t"007"\t3\n"1"\t0\t"7"\t0\n"q"\t0\t"NA"\t1\n',
    "quoted.tsv": '"1"\t"007"\t"3"\n"1"\t"7"\t"0"\n"q"\t"NA"\t"1"\n',
    "three.tsv": "1\t007\t3\n1\t7\t0\nq\tNA\t1\n",
    "beir.tsv": "query-id\tcorpus-id\tscore\n1\t007\t3\n1\t7\t0\nq\tNA\t1\n",
    "german.csv": "Labels\n\nQID;Doc ID;Relevance;Score\n1;007;3,0;0,3\n1;7;0,0;1\nq;NA;1,0;2\n",
    "rows.jsonl": ROWS,
    "import.json": {"source": "nist", "kind": "human", "labels": ROWS},
    "keyed.json": CLEAN,
    "rank_eval.json": {
        "requests": [
            {"id": q, "ratings": [{"_index": "i", "_id": d, "rating": g} for d, g in by.items()]}
            for q, by in CLEAN.items()
        ]
    },
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(save, name):
    source = read_labels(save(name, SAVED[name])).source()
    assert (source.to_dict(), len(source), source.scale) == (CLEAN, 3, (0, 1, 2, 3))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.qrels", QRELS + "q 0 x 0.7\n", "line 4 has '0.7'"),
        ("a.qrels", QRELS + "q 0 x nan\n", "line 4 has 'nan'"),
        ("a.qrels", QRELS + "1 0 7 2\n", "line 4: .*grade 2 here but 0 at line 2"),
        ("a.qrels", "q Q0 d 1 2 tag\n", "line 1: a line of qrels"),
        ("a.csv", "qid,docid,label\nq,d,good\n", "line 2 has 'good'.*named grades"),
        ("a.csv", "qid,docid,rank,score\nq,d,1,2\n", "looks like a run"),
        ("a.csv", "qid,docid,label,rating\nq,d,1,2\n", "both 'label' and 'rating'"),
        ("a.csv", "qid,docid,label\nq,d,\n", "no grades"),
        ("a.csv", "qid,docid,label\nq,d,1\nq,e\n", "line 3"),
    ],
)
def test_a_broken_file_is_refused_with_its_line(save, name, content, message):
    with pytest.raises(InvalidInputError, match=message):
        read_labels(save(name, content))


def qrels(grades):
    return "".join(f"q 0 d{n} {grade}\n" for n, grade in enumerate(grades))


def test_stray_grades_are_named_and_skipped_only_on_request(save):
    path = save("judge.txt", qrels([5, *[0, 1, 2, 3] * 60, 10]))
    with pytest.raises(InvalidInputError, match=r"line 1 has 5, line 242 has 10, .*\[0, 1, 2, 3\]"):
        read_labels(path)
    read = read_labels(path, skip_off_scale=True)
    assert [skipped.place for skipped in read.skipped] == ["line 1", "line 242"]
    assert len(read.source()) == 240
    assert len(read_labels(path, scale=range(11)).source()) == 242
    with pytest.raises(InvalidInputError, match=r"line 5 has 3.* and 52 more"):
        read_labels(path, scale=[0, 1, 2])


def test_raters_teach_each_other_the_scale_but_may_keep_their_own(save):
    grades = {
        "human": [0, 1, 2, 3],
        "timid": [0, 1, 2],
        "binary": [0, 1],
        "five": [1, 2, 3, 4, 5],
        "stray": [0, 1, 2, 3, 10],
        "rare": [0, 1, 2, 3] * 50 + [4],
    }
    paths = [save(name, qrels(given)) for name, given in grades.items()]
    with pytest.raises(InvalidInputError, match=r"stray: line 5 has 10.*\n.*rare: line 201 has 4"):
        read_label_files(paths)
    files = read_label_files(paths, skip_off_scale=True)
    assert [file.source().scale[-1] for file in files] == [3, 3, 1, 5, 3, 3]


def test_named_grades_are_mapped(save):
    esci = save("esci.csv", "query_id,product_id,esci_label\n1,a,E\n1,b,Substitute\n1,c,c\n")
    assert read_labels(esci).source().to_dict() == {"1": {"a": 3, "b": 2, "c": 1}}
    script = read_labels(esci, names=ESCI_NAMES | {"C": 3, "E": 4})
    assert script.source().to_dict() == {"1": {"a": 4, "b": 2, "c": 3}}


def test_in_beir_the_last_grade_wins_and_the_other_is_reported(save):
    read = read_labels(save("test.tsv", "query-id\tcorpus-id\tscore\nq\td\t0\nq\td\t1\n"))
    assert (read.source().to_dict(), read.skipped[0].place) == ({"q": {"d": 1}}, "line 2")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("case.csv", "query,docid,rating\ntea,d,1.0\nunrated,,\ngone,e,0.0"),
        (
            "case.json",
            {
                "queries": [
                    {"query": "tea", "ratings": {"d": 1}},
                    {"query": "gone", "ratings": {"e": 0}},
                ]
            },
        ),
    ],
)
def test_queries_known_by_text_get_every_id_with_that_text(save, name, content):
    read = read_labels(save(name, content))
    assert read.queries_by_text
    named = read.with_ids({"1": "tea ", "2": "tea", "3": "coffee"})
    assert named.source().to_dict() == {"1": {"d": 1}, "2": {"d": 1}}
    assert [skipped.place for skipped in named.skipped] == ["'gone'"]


def test_a_misspelt_kind_is_refused_and_an_unrelated_one_ignored(save):
    text = "qid,docid,grade,kind\nq,a,1,{}\nq,b,0,humann\n"
    with pytest.raises(InvalidInputError, match="line 3: the kind 'humann'"):
        read_labels(save("labels.csv", text.format("Human")))
    assert read_labels(save("labels.csv", text.format("faq"))).source().kind is None


def test_one_higher_grade_among_binary_ones_is_no_stray(save):
    cranfield = read_labels(save("cranfield", qrels([0, 1] * 100 + [3]))).source()
    assert (cranfield.grades == 3).sum() == 1


def test_the_order_of_judge_columns_does_not_change_their_scale(save):
    read = read_labels(save("book.csv", "query,docid,Judge,Ann\nq,a,2,3\nq,b,1,0\n"))
    assert {s.name: s.scale for s in read.sources} == {"Judge": (0, 1, 2, 3), "Ann": (0, 1, 2, 3)}


def test_a_rater_typed_in_two_ways_is_refused_unless_the_column_is_set_aside(save):
    path = save("a.csv", "qid,docid,grade,source\nq,a,1,Ann\nq,b,0,ann\n")
    with pytest.raises(InvalidInputError, match="line 3: the source 'ann' is nearly 'Ann'"):
        read_labels(path)
    assert len(read_labels(path, columns={"source": ""}).source("a")) == 2


def test_a_topic_beside_the_querys_text_is_not_taken_for_its_id(save):
    read = read_labels(save("a.csv", "topic,query,docid,grade\ndrinks,tea,a,1\n"))
    assert read.source().to_dict() == {"tea": {"a": 1}}
