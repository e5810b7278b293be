import pytest

import semrecall
from semrecall.core.errors import InvalidInputError
from semrecall.formats import read_queries, read_weights
from tests.harness import query

TEXTS = ["tea, green", "2 kettles", "null"]
LISTS = {
    "plain.txt": "\ufefftea, green\r\n\r\n2 kettles \r\nnull\r\ntea, green",
    "headed.txt": "Queries\ntea, green\n2 kettles\nnull\n",
    "column.csv": '"tea, green"\n2 kettles\nnull\n',
    "titled_raw.csv": 'March,,\ntime,user,query\n1,a,"tea, green"\n2,b,2 kettles\n3,a,null\n',
    "excel.csv": "sep=;\ntime;user;query\n1;a;tea, green\n2;b;2 kettles\n3;a;null\n",
    "titled_column.csv": 'March\n\nquery\n"tea, green"\n2 kettles\nnull\n',
    "noted_column.csv": '# Exported in March\nKeyword\n"tea, green"\n2 kettles\nnull\n',
    "terms.csv": 'Search terms\n"tea, green"\n2 kettles\nnull\n',
    "list.json": '["tea, green", "2 kettles", "null"]',
    "lines.jsonl": [{"query": text} for text in TEXTS],
}
COUNTED = {
    "log.csv": 'query,count\n"tea, green",5\n2 kettles,2\nnull,1\n"tea, green",2\n',
    "titled.csv": "March\n\nTop queries;Impressions\ntea, green;7\n2 kettles;2\nnull;1\n",
    "bare.csv": '"tea, green",7\n2 kettles,2\nnull,1\n',
    "bare.tsv": "tea, green\t7\n2 kettles\t2\nnull\t1\n",
    "decimals.tsv": "tea, green\t7.0\n2 kettles\t2.0\nnull\t1.0\n",
    "counted.tsv": "count\tquery\n7\ttea, green\n2\t2 kettles\n1\tnull\n",
    "uniq.txt": "      7 tea, green\n      2 2 kettles\n      1 null\n",
    "log.jsonl.gz": [{"text": t, "count": n} for t, n in zip(TEXTS, (7, 2, 1), strict=True)],
}


@pytest.mark.parametrize("name", LISTS | COUNTED)
def test_queries_need_no_ids(save, name):
    found = read_queries(save(name, (LISTS | COUNTED)[name]))
    assert [query.text for query in found.values()] == TEXTS


@pytest.mark.parametrize("name", COUNTED)
def test_counts_are_read_from_every_form(save, name):
    path = save(name, COUNTED[name])
    assert read_weights(path) == dict(zip(read_queries(path), (7, 2, 1), strict=True))
    sample = semrecall.sample_queries(path)
    assert [(q.text, q.count) for q in sample.queries] == list(zip(TEXTS, (7, 2, 1), strict=True))


async def test_a_derived_id_is_the_one_that_the_api_gives(save, service):
    posted = query("q", [1], context="for staff")
    del posted["id"]
    await service.batch([posted], judges=[])
    (stored,) = await service.all("/v1/datasets/d/queries")
    path = save("q.jsonl", [{"text": posted["text"], "context": "for staff"}])
    assert list(read_queries(path)) == [stored["id"]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "q1 green tea\nq2 kettle\n", "more than a query, as in 'q1 green tea'"),
        ("a.csv", "phrase,clicks\ntea,3\n", "more than a query.* Add a header"),
        ("a.tsv", "green tea\t1\nblack tea\t2\n", "text seems to come first"),
        ("a.tsv", "1200\ttea\n30\tmilk\n30\tjam\n", "may be counts or ids; add the header"),
        ("a.csv", "query;count\ntea;1.200\n", "line 2: .*thousands separator"),
        ("a.tsv", "tea\t1,200\nmilk\t30\njam\t2\n", "line 1: .*thousands separator"),
        ("a.tsv", "tea\t1\xa0200\nmilk\t30\njam\t2\n", "line 1: .*thousands separator"),
        ("a.tsv", "tea\t40\nmilk\t30\njam\t<10\n", "line 3: the count '<10' is not"),
        ("a.csv", "query_id\n7\n12\n", "only column is 'query_id'"),
        ("a.csv", "query,count\ntea,-1\n", "line 2: the count '-1' is negative"),
        ("a.csv", "query,count\ntea,3\nmilk,2\nTotal,5\n", "'Total' looks like a total"),
        ("a.csv", "query,count\ntea,3\n,4\nmilk,2\nTotal,9\n", "'Total' looks like a total"),
        ("a.csv", "query,count\ntea,\n", "line 2: it has no count"),
    ],
)
def test_an_ambiguous_log_is_refused(save, name, content, message):
    with pytest.raises(InvalidInputError, match=message):
        semrecall.sample_queries(save(name, content))


@pytest.mark.parametrize(
    "rows",
    [
        [("q0", "text"), ("q1", "text")],
        [("a", "keywords"), ("n", "title")],
        [("n", "query"), ("1", "tea")],
        [("7", "tea, question, milk"), ("8", "tea")],
        [("1", "world cup, 2018"), ("2", "olympics, 2012")],
        [("q1", "1984"), ("q2", "1066")],
        [("9", "tea"), ("5", "milk"), ("2", "jam")],
    ],
)
def test_lines_of_id_and_text_keep_their_ids_whatever_the_texts_look_like(save, rows):
    found = read_queries(save("q.tsv", "".join(f"{one}\t{text}\n" for one, text in rows)))
    assert [(one, query.text) for one, query in found.items()] == rows


def test_numbers_after_single_words_are_counts_only_in_a_log(save):
    path = save("q.tsv", "tea\t7\ngreen tea\t2\n")
    assert [query.count for query in semrecall.sample_queries(path).queries] == [7, 2]
    with pytest.raises(InvalidInputError, match="may be counts or the queries; add the header"):
        read_queries(path)


@pytest.mark.parametrize("odd", ["[urgent] reset", "{search_term_string}", "green\ttea"])
def test_an_odd_query_leaves_a_list_a_list(save, odd):
    for texts in [odd, "tea", "milk"], ["tea", "milk", odd]:
        found = read_queries(save("log.txt", "\n".join(texts)))
        assert [query.text for query in found.values()] == texts


@pytest.mark.parametrize(
    ("read", "header"), [(read_queries, "query,count"), (read_weights, "query_id,weight")]
)
def test_a_total_is_no_query(save, read, header):
    with pytest.raises(InvalidInputError, match="line 4: it looks like a total"):
        read(save("a.csv", f"{header}\ntea,0.1\nmilk,0.2\nTotal,0.3\n"))
    assert len(read(save("b.csv", f"{header}\ntea,1\nmilk,2\ntotal,4\n"))) == 3


def test_a_log_may_start_with_a_query_about_markup(save):
    sample = semrecall.sample_queries(save("log.tsv", "<div> centre\t7\ntea\t2\n"))
    assert [query.text for query in sample.queries] == ["<div> centre", "tea"]


def test_the_lines_of_a_raw_log_are_its_weights(save):
    path = save("log.txt", "tea\nmilk\ntea\n")
    assert read_weights(path) == dict(zip(read_queries(path), (2, 1), strict=True))
    for no_log in "tea\nmilk\n", "query_id,doc_id\n1,a\n1,b\n":
        with pytest.raises(InvalidInputError, match="no weight or count"):
            read_weights(save("other.txt", no_log))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("counts.csv", "query,count\ntea,2\n ,9\nmilk,1\n"),
        ("raw.csv", "user,query\na,tea\nb,\nc,milk\nd,tea\n"),
        ("raw.jsonl", [{"query": text} for text in ("tea", "", "milk", None, "tea")]),
        ("uniq.txt", "      9 \n      2 tea\n      1 milk\n"),
    ],
)
def test_blank_searches_have_no_weight(save, name, content):
    path = save(name, content)
    assert read_weights(path) == {q.id: q.count for q in semrecall.sample_queries(path).queries}


def test_only_blank_searches_do_not_pass_for_no_weights(save):
    with pytest.raises(InvalidInputError, match="no query with a text"):
        read_weights(save("log.csv", "query,count\n,9\n"))


def test_a_clicked_document_is_not_the_id_of_its_query(save):
    path = save("clicks.csv", "query,product_id,count\ntea,p1,5\nmilk,p1,1\ntea,p2,2\n")
    tea, milk = read_queries(save("plain.txt", "tea\nmilk\n"))
    assert list(read_queries(path)) == [tea, milk]
    assert read_weights(path) == {tea: 7, milk: 1}
    assert list(read_queries(save("golden.csv", "id,question,doc_id\n7,tea,p1\n"))) == ["7"]
    assert list(read_queries(save("passages.csv", "docid,text\np1,tea\n"))) == ["p1"]
    with pytest.raises(InvalidInputError, match="no weight or count"):
        read_weights(save("labels.csv", "query,doc_id,grade\ntea,p1,1\ntea,p2,0\n"))


def test_a_search_for_the_word_query_is_no_header(save):
    texts = ["tea", "query", "milk", "jam", "bread"]
    assert [q.text for q in read_queries(save("log.csv", "\n".join(texts))).values()] == texts
