# ruff: noqa: F811  (fixtures are imported)
import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from semrecall import Client, InvalidInputError
from tests.cli.conftest import cli, folder, offline_folder  # noqa: F401
from tests.tuning.shop import CORPUS, PASSWORD, QUERIES, pgvector_server, shop  # noqa: F401


def nearest(metric, corpus=CORPUS, queries=QUERIES):
    corpus, queries = corpus.astype(np.float64), queries.astype(np.float64)
    name = "euclidean" if metric == "l2" else metric
    distances = -queries @ corpus.T if metric == "ip" else cdist(queries, corpus, name)
    return np.argsort(distances, axis=1, kind="stable")[:, :10].astype(str).tolist()


def ids(backend, arrays):
    return [[backend.truth.doc_id(row) for row in rows if row >= 0] for rows in arrays.ids]


@pytest.mark.parametrize(
    ("method", "metric", "most"),
    [("hnsw", "ip", 1000), ("hnsw", "cosine", 1000), ("hnsw", "l2", 1000), ("ivfflat", "l2", 12)],
)
def test_truth_is_numpys_and_the_sweep_climbs_to_it(shop, method, metric, most):
    lists = "WITH (lists = 12)" if method == "ivfflat" else ""
    shop.sql(f"CREATE INDEX ON items USING {method} (embedding vector_{metric}_ops) {lists}")
    backend = shop.backend()
    assert ids(backend, backend.truth.top) == nearest(metric)
    knob, values = backend.knobs[0].name, backend.knobs[0].values
    assert (values[0], values[-1]) == (1, most)
    narrow, wide = backend.search({knob: 1}), backend.search({knob: most})
    assert ids(backend, narrow.hits) != nearest(metric) == ids(backend, wide.hits)
    assert wide.hits.scores.tolist() == backend.truth.top.scores.tolist()
    assert 0 < narrow.cost == 8192 * narrow.counts["buffers_read"] < wide.cost
    assert backend.latency_ms({knob: most}) > 0
    assert backend.code({knob: 7}) == f"SET {knob} = 7;"


def test_postgres_counts_index_scans_in_the_sweep_alone(shop):
    shop.sql("CREATE INDEX near ON items USING hnsw (embedding vector_l2_ops)")
    # Every session of this role prefers any index to a sequential scan.
    shop.sql(f"ALTER ROLE {shop.role} SET enable_seqscan = off")

    def index_scans():
        others = f"SELECT count(*) FROM pg_stat_activity WHERE usename = '{shop.role}'"
        while shop.sql(others, "fetchval"):
            pass
        return shop.sql("SELECT pg_stat_get_numscans('near'::regclass)", "fetchval")

    shop.read()
    assert index_scans() == 0
    shop.table.search(QUERIES, 10, {"hnsw.ef_search": 20})
    assert index_scans() == 2 * len(QUERIES)


def test_it_says_when_the_index_returns_fewer_than_k_rows(shop):
    shop.sql("CREATE INDEX ON items USING hnsw (embedding vector_l2_ops)")
    assert "fewer" not in " ".join(shop.backend(k=40).notes)
    backend = shop.backend(k=50)
    assert "fewer than 50 rows for 6 of 6 queries: 40.0 on average" in " ".join(backend.notes)
    assert set(map(len, ids(backend, backend.search({"hnsw.ef_search": 4}).hits))) == {4}

    shop.sql(f"ALTER ROLE {shop.role} SET hnsw.iterative_scan = relaxed_order")
    shop.read()
    assert {len(h.ids) for h in shop.table.search(QUERIES, 10, {"hnsw.ef_search": 4}).hits} == {10}
    assert "iterative_scan = relaxed_order" in " ".join(shop.table.notes(QUERIES, 10, []))


def test_the_code_to_paste_holds_the_settings_of_the_url(shop):
    shop.sql("CREATE INDEX ON items USING hnsw (embedding vector_l2_ops)")
    shop.url += "&" if "?" in shop.url else "?"
    shop.url += "hnsw.iterative_scan=strict_order&hnsw.max_scan_tuples=500&hnsw.ef_search=9"
    shop.read()
    assert shop.table.code(10, {"hnsw.ef_search": 4}).splitlines() == [
        "SET hnsw.iterative_scan = strict_order;",
        "SET hnsw.max_scan_tuples = 500;",
        "SET hnsw.ef_search = 4;",
    ]


def test_halfvec_as_a_column_and_as_an_index_on_a_cast(shop):
    shop.sql("""
        CREATE TABLE halves AS SELECT id, embedding::halfvec(8) FROM items;
        CREATE INDEX ON halves USING hnsw (embedding halfvec_ip_ops);
        CREATE INDEX ON items USING hnsw ((embedding::halfvec(8)) halfvec_cosine_ops)""")
    halves = nearest("ip", CORPUS.astype(np.float16), QUERIES.astype(np.float16))
    for table, expected in (("halves", halves), ("items", nearest("cosine"))):
        backend = shop.backend(table)
        assert ids(backend, backend.truth.top) == expected
        found = ids(backend, backend.search({"hnsw.ef_search": 300}).hits)
        assert list(map(set, found)) == list(map(set, expected))


def test_rows_that_no_index_holds_are_left_out_and_counted(shop):
    shop.sql("INSERT INTO items VALUES (-5, '', NULL), (-6, '', '[0,0,0,0,0,0,0,0]')")
    for metric, size, note in (("cosine", 300, "NULL or all zeros: 2."), ("l2", 301, "NULL: 1.")):
        table = shop.read(metric=metric)
        assert len(table.collection.corpus) == size
        assert table.notes[-1].endswith(note)


def test_ties_go_to_the_lower_id_wherever_the_rows_lie(shop):
    shop.sql("UPDATE items SET embedding = '[1,1,1,1,1,1,1,1]'")
    assert shop.read(metric="ip").run().rankings()["q0"].ids == [str(n) for n in range(10)]


def test_names_stay_text(shop):
    shop.sql(f"""
        CREATE SCHEMA "My.Shop"; CREATE SCHEMA "Ext"; ALTER EXTENSION vector SET SCHEMA "Ext";
        GRANT USAGE ON SCHEMA "My.Shop", "Ext" TO {shop.role};
        CREATE TABLE "My.Shop"."a""; DROP TABLE items; --" AS
            SELECT 'é ' || id AS "order", body AS "$1 :x %s", embedding AS "V ""1" FROM items;
        CREATE INDEX "I x" ON "My.Shop"."a""; DROP TABLE items; --"
            USING hnsw ("V ""1" "Ext".vector_l2_ops)""")
    name = 'My.Shop.a"; DROP TABLE items; --'
    backend = shop.backend(name, id_column="order", text_column="$1 :x %s", table_index="I x")
    expected = [[f"é {n}" for n in row] for row in nearest("l2")]
    assert ids(backend, backend.search({"hnsw.ef_search": 300}).hits) == expected
    first = backend.truth.candidates().queries[0].candidates[0]
    assert first.text.startswith(f"passage {first.id[2:]},")


def test_a_filter_a_partial_index_and_partitions(shop):
    shop.sql("""
        CREATE TABLE parts (LIKE items) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (99);
        CREATE TABLE high PARTITION OF parts DEFAULT; INSERT INTO parts SELECT * FROM items;
        CREATE INDEX ON parts USING hnsw (embedding vector_l2_ops);
        CREATE INDEX early ON items USING hnsw (embedding vector_l2_ops) WHERE id < 100""")
    wide = {"hnsw.ef_search": 300}
    for backend, size in ((shop.backend("parts"), 300), (shop.backend(where="id < 100"), 100)):
        assert ids(backend, backend.search(wide).hits) == nearest("l2", CORPUS[:size])
    with pytest.raises(InvalidInputError, match=r"not early\. A partial index needs"):
        shop.backend()


def test_a_row_that_comes_during_the_sweep_is_reported(shop):
    shop.sql("CREATE INDEX ON items USING hnsw (embedding vector_cosine_ops)")
    backend = shop.backend()
    shop.sql(f"INSERT INTO items VALUES (999, '', '{QUERIES[0].tolist()}')")
    hits = backend.search({"hnsw.ef_search": 40}).hits
    assert (ids(backend, hits)[0][0], hits.scores[0, 0]) == ("999", pytest.approx(1))
    assert "1 of the rows that it returned are new" in " ".join(backend.notes)


def test_even_the_owner_cannot_write_through_it(shop):
    shop.sql("CREATE SEQUENCE counter")
    shop.url = shop.owner
    with pytest.raises(InvalidInputError, match="read-only transaction"):
        shop.read(metric="l2", where="nextval('counter') > 0")


def test_what_is_missing_or_ambiguous_is_named(shop):
    shop.sql(f"""
        CREATE TABLE twice AS SELECT id / 2 AS id, embedding FROM items WHERE id < 2;
        CREATE TABLE mixed AS SELECT 1 AS id, '[1,2]'::vector AS embedding;
        CREATE TABLE uneven AS SELECT * FROM mixed UNION ALL SELECT 2, '[1]';
        CREATE TABLE hidden AS SELECT * FROM items; REVOKE ALL ON hidden FROM {shop.role};
        CREATE INDEX a ON items USING hnsw (embedding vector_l2_ops);
        CREATE INDEX b ON items USING hnsw (embedding vector_ip_ops)""")
    for table, options, cause in [
        ("item", {}, "no table 'item' .* public.hidden, public.items"),
        ("items", {}, r"--table-index .* a \(vector_l2_ops\), b \(vector_ip_ops\)"),
        ("items", {"vector_column": "body"}, "--vector-column as one of embedding, not 'body'"),
        ("items", {"table_index": "a", "where": "false"}, "no visible row has a vector"),
        ("items", {"table_index": "a", "where": "colour = 1"}, 'column "colour" does not exist'),
        ("items", {"table_index": "a", "k": 301}, "corpus's 300 documents"),
        ("twice", {}, "no hnsw or ivfflat index .* give --metric"),
        ("twice", {"metric": "ip"}, "column id: the id '0' appears twice"),
        ("mixed", {"metric": "ip"}, "vectors of 2 dimensions but the queries of 8"),
        ("uneven", {"metric": "ip"}, "row '2' has a vector of 1 dimensions, and those before"),
        ("hidden", {"metric": "ip"}, "permission denied for table hidden"),
    ]:
        with pytest.raises(InvalidInputError, match=cause):
            shop.read(table, **options)
    shop.read(metric="ip")
    assert shop.table.index == "index b (vector_ip_ops)"
    shop.asked = replace(shop.asked, vectors=None)
    with pytest.raises(InvalidInputError, match="no vectors of the queries"):
        shop.read(metric="ip")


ASKED = "--table items --queries asked.tsv --query-vectors asked.npy"


def test_truth_makes_a_dataset_with_the_tables_texts(shop, cli, folder):
    url = shop.url.replace("postgresql:", "postgresql+psycopg:")
    result = cli(f"truth --pgvector '{url}' {ASKED} --metric l2 --k 10 --dataset d --output t.json")
    truth = json.loads((folder / "t.json").read_text())
    assert [[hit["id"] for hit in hits] for hits in truth.values()] == nearest("l2")
    assert "read by Seq Scan" in result.stdout
    assert PASSWORD not in result.output
    with Client() as client:
        client.metrics("d", {"q0": nearest("l2")[0][:3]}, k=10, judge_missing=True)
        grades = {item.doc_id: item.grade for item in client.labels("d") if item.grade is not None}
    assert grades
    assert all(grade == int(doc_id) % 4 for doc_id, grade in grades.items())


def test_tune_names_the_smallest_ef_search_and_stores_no_password(shop, cli, folder):
    line = f"tune --pgvector '{shop.url}' {ASKED} --k 10 --target 1 --labels first.qrels"
    firsts = (f"q{n} 0 {row[0]} 1\n" for n, row in enumerate(nearest("l2")))
    (folder / "first.qrels").write_text("".join(firsts))
    assert "nothing to tune" in cli(f"{line} --metric l2", code=2).stderr
    shop.sql("CREATE INDEX ON items USING hnsw (embedding vector_l2_ops)")
    result = cli(f"{line} --json")
    backend, best = shop.backend(), result.json["best"]

    def finds(metric, less):
        value = best[metric]["params"]["hnsw.ef_search"] - less
        found = ids(backend, backend.search({"hnsw.ef_search": value}).hits) if value else [[]]
        depth = 1 if metric == "semantic_recall" else 10
        return [row[:depth] for row in found] == [row[:depth] for row in nearest("l2")]

    for metric in ("recall", "semantic_recall"):
        assert (finds(metric, 0), finds(metric, 1)) == (True, False)
    with Client() as client:
        stored = client.runs(result.json["dataset"])
    assert all(run.cost["buffers_read"] > 0 and run.cost["latency_ms"] > 0 for run in stored)
    assert "hnsw.ef_search" in json.dumps(stored.to_dict())
    assert PASSWORD not in result.output + json.dumps(stored.to_dict())


def test_tune_cuts_k_to_the_rows_that_there_are(shop, cli):
    shop.sql("DELETE FROM items WHERE id >= 20")
    shop.sql("CREATE INDEX ON items USING hnsw (embedding vector_l2_ops)")
    result = cli(f"tune --pgvector '{shop.url}' {ASKED} --no-store --json").json
    assert result["k"] == 20
    assert "k is cut" in " ".join(result["notes"])


def test_no_error_shows_the_password(shop, cli):
    for url in (
        shop.url.replace("semrecall_test_", "absent_"),
        f"postgresql://reader:{PASSWORD}/x@127.0.0.1/db",
        f"host=127.0.0.1 password={PASSWORD}",
    ):
        result = cli(f"truth --pgvector '{url}' {ASKED} --output t.run", code=1)
        assert "cannot connect" in result.stderr or "--pgvector is malformed" in result.stderr
        assert PASSWORD not in result.output


@pytest.mark.parametrize("values", ["0..40", "10,2000", "low,high"])
def test_a_value_that_pgvector_does_not_take_is_refused_and_not_searched_as_its_default(
    cli, shop, values
):
    shop.sql("CREATE INDEX ON items USING hnsw (embedding vector_l2_ops)")
    line = f"tune --pgvector '{shop.url}' --table items --k 10 --max-queries 5 --no-store"
    printed = cli(f"{line} --knob hnsw.ef_search={values}", 2).stderr
    assert 'parameter "hnsw.ef_search"' in printed
