# ruff: noqa: F811  (fixtures are imported)
"""LanceDB and Milvus Lite, and what pgvector shares with them."""

import json
from pathlib import Path
from uuid import UUID

import numpy as np
import pytest

import semrecall
from semrecall.client.display import Display
from semrecall.tuning.stores import reading
from semrecall.tuning.stores.backend import StoreBackend
from semrecall.tuning.stores.base import StoreAddress
from semrecall.tuning.stores.lancedb import LanceTable
from semrecall.tuning.stores.milvus import MilvusTable
from semrecall.tuning.stores.reference import VectorReference
from semrecall.tuning.truth.sources import Side
from tests.cli.examples import run_examples
from tests.tuning.shop import pgvector_server, shop  # noqa: F401
from tests.tuning.stores import real
from tests.tuning.stores.made_up import (
    CORPUS,
    IDS,
    NEAREST,
    QUERIES,
    SHELVES,
    TEXTS,
    nearest,
    recall,
)

URIS = {"lancedb": "lancedb", "milvus": "milvus.db"}
LANCE = "--lancedb lancedb --table passages"
ASKED = "--queries queries.txt --k 10 --embedder embed.py"
each_store = pytest.mark.parametrize("store", URIS)


@pytest.fixture
def table(here, stores, store):
    # Milvus Lite knows its open files by their paths, and not through links.
    return f"--{store} {stores / URIS[store]} --table passages"


def listed(path):
    return [[hit["id"] for hit in hits] for hits in json.loads(Path(path).read_text()).values()]


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@each_store
def test_the_truth_is_numpys_with_and_without_a_filter(cli, table):
    printed = cli(f"truth {table} {ASKED}:embed --output all.json").stdout
    assert listed("all.json") == NEAREST
    assert "ids from id, vectors from vector, texts from text" in printed
    assert "The metric, cosine, is that of the" in printed
    cli(f"truth faq {table} --k 10 --where 'shelf == 1' --output odd.json")
    assert listed("odd.json") == nearest(slice(1, None, 2))


@each_store
def test_the_printed_code_has_the_printed_recall_and_nothing_is_written(cli, table, store, stores):
    before = files(stores / URIS[store])
    line = f"tune faq {table} --k 10 --target 0.8 --where 'shelf == 1' --no-store --json"
    result = cli(line).json
    pick, variables, found = result["best"]["recall"], getattr(real, f"open_{store}")(stores), []
    for vector in QUERIES:
        exec(pick["code"], scope := variables | {"vector": vector, "k": 10})
        found.append(real.ids_of(scope["hits"]))
    assert recall(found, nearest(slice(1, None, 2))) == pytest.approx(pick["in_sample"]["recall"])
    assert pick["reached"]
    assert set(pick["params"]) == ({"ef"} if store == "milvus" else {"nprobes", "refine_factor"})
    assert (result["cost"], pick["bytes_read"]) == ("latency_ms", None)
    assert pick["cost"] == pick["latency_ms"] > 0
    # LanceDB's own distances are estimates, with which there would be none.
    assert pick["in_sample"]["tolerant_recall"] >= pick["in_sample"]["recall"]
    assert files(stores / URIS[store]) == before


@pytest.mark.parametrize("where", [None, "shelf = 1", "id IN ('d1', 'd2', 'd3')"])
def test_lancedb_gives_queries_together_the_hits_that_it_gives_each(stores, tmp_path, where):
    real.fill_lancedb(tmp_path, IDS, TEXTS, CORPUS, index="hnsw", shelf=SHELVES)
    for made, setting in (stores, {"refine_factor": 2}), (tmp_path, {"ef": 10}):
        address = StoreAddress("lancedb", str(made / "lancedb"), "passages", where=where)
        with reading.open_table(address, None) as table:
            asked = CORPUS[:33], 10, {"nprobes": 1, **setting}
            assert table.search_untimed(*asked).hits == table.search(*asked).hits


def test_an_index_that_is_not_built_yet_has_no_knob_that_works(cli, here, tmp_path_factory):
    made = tmp_path_factory.mktemp("unflushed")
    real.fill_milvus(made, IDS[:99], TEXTS[:99], CORPUS[:99], flush=False)
    line = f"tune faq --milvus {made}/milvus.db --table passages --k 10 --no-store"
    assert "nothing to tune: no hit changes with ef=10..415" in cli(line, 2).stderr


def test_a_named_knob_that_the_store_ignores_stops_it(cli, here, stores):
    line = f"tune faq --milvus {stores}/milvus.db --table passages --k 10 --no-store"
    assert "--knob nprobe=1..9 changes nothing" in cli(f"{line} --knob nprobe=1..9", 2).stderr


def test_a_knob_of_ours_that_changes_nothing_is_left_out(cli, here):
    """The table has one partition, a graph and no column of ids."""
    real.fill_lancedb(here / "graph", None, TEXTS, CORPUS, index="hnsw")
    line = "tune faq --lancedb graph/lancedb --table passages --k 10 --target 0.7 --no-store"
    result = cli(f"{line} --knob refine_factor=2 --json").json
    notes = " ".join(result["notes"])
    assert "nprobes=1,2 changes no hit, so it was left out" in notes
    assert "ids from _rowid" in notes
    for setting in result["frontier"]:
        assert setting["params"].keys() == {"ef", "refine_factor"}
        assert setting["params"]["ef"] >= 20
        assert f".ef({setting['params']['ef']})" in setting["code"]


@each_store
def test_an_embedder_that_did_not_fill_the_store_stops_it(cli, table):
    line = f"truth {table} --output t.json {ASKED}"
    assert "embed.py:other did not fill this store" in cli(f"{line}:other", 2).stderr
    assert "16 dimensions but the queries of 8" in cli(f"{line}:short", 2).stderr
    assert not Path("t.json").exists()
    assert "median cosine of 0.96" in cli(f"{line}:titled").stdout
    assert "cosine of" not in cli(f"{line}:other --trust-embedder").stdout


@pytest.mark.parametrize("kind", ["uuid", "binary"])
def test_lancedb_finds_the_texts_of_ids_that_are_bytes(tmp_path, kind):
    import lancedb
    import pyarrow as pa

    ids = [UUID(int=n << 100 | 255) for n in range(3)]
    rows = {
        "id": pa.array([one.bytes for one in ids], getattr(pa, kind)()),
        "text": TEXTS[:3],
        "vector": pa.array(CORPUS[:3].tolist(), pa.list_(pa.float32(), 16)),
    }
    lancedb.connect(tmp_path).create_table("t", pa.table(rows))
    table = LanceTable(StoreAddress("lancedb", str(tmp_path), "t"), "cosine")
    (scanned,) = table.scan()
    assert list(map(UUID, scanned.ids)) == ids
    assert table.texts(scanned.ids[1:]) == dict(zip(scanned.ids[1:], TEXTS[1:3], strict=True))


def test_pgvector_has_the_same_checks(cli, here, shop):
    rows = zip(TEXTS[:40], CORPUS.tolist(), strict=False)
    values = ",".join(f"({n}, '{text}', '{vector}')" for n, (text, vector) in enumerate(rows))
    shop.sql(f"""
        CREATE TABLE few (id int, text text, v vector(16)); INSERT INTO few VALUES {values};
        CREATE INDEX ON few USING ivfflat (v vector_cosine_ops) WITH (lists = 2)""")
    line = f"tune --pgvector '{shop.url}' --table few --no-store {ASKED}"
    assert "did not fill this store" in cli(f"{line}:other", 2).stderr
    assert "changes nothing" in cli(f"{line}:embed --knob ivfflat.probes=2..9", 2).stderr


def test_a_scan_that_misses_rows_is_no_truth(cli, here, stores, monkeypatch):
    scan = MilvusTable.scan
    cut = lambda self: (type(rows)(rows.ids[:500], rows.vectors[:500]) for rows in scan(self))  # noqa: E731
    monkeypatch.setattr(MilvusTable, "scan", cut)
    line = f"truth faq --milvus {stores}/milvus.db --table passages --output t.json"
    assert "counts 600 rows, but reading them all gave 500" in cli(line, 2).stderr


def test_rows_that_come_during_the_study_are_counted(tmp_path):
    client = real.fill_milvus(tmp_path, IDS[:300], TEXTS[:300], CORPUS[:300], links=2)
    address = StoreAddress("milvus", str(tmp_path / "milvus.db"), "passages")
    with reading.open_table(address, None) as table:
        found = reading.read_table(table, Side("queries", None, QUERIES, None), 10, Display(False))
        backend = StoreBackend(table, VectorReference("t", found), table.knobs(10, []))
        client.insert("passages", [{"id": "new", "vector": QUERIES[0]}])
        first = backend.search({"ef": 400}).hits.ids[0, 0]
        assert backend.truth.doc_id(first) == "new"
        assert "1 of the rows that it returned are new" in " ".join(backend.notes)


def test_rows_without_a_vector_are_left_out_and_odd_names_stay_text(cli, here):
    import lancedb
    import pyarrow as pa

    column = pa.array([*CORPUS[:50].tolist(), None], pa.list_(pa.float16(), 16))
    ids = [f"it's {n}" for n in range(51)]
    rows = pa.table({"Doc id": ids, "Body": TEXTS[:51], "My vector": column})
    lancedb.connect("odd").create_table("t", rows, on_bad_vectors="null")
    address = StoreAddress("lancedb", "odd", "t", id_column="Doc id")
    with reading.open_table(address, "cosine") as table:
        asked = Side("queries", {"q": "question"}, QUERIES[:1], None)
        found = reading.read_table(table, asked, 3, Display(False))
    assert (len(found.collection.corpus), found.collection.corpus.dtype) == (50, np.float16)
    rows = [int(doc_id[1:]) for doc_id in nearest(slice(50), 3)[0]]
    hits = found.candidates().queries[0].candidates
    assert [(hit.id, hit.text) for hit in hits] == [(ids[row], TEXTS[row]) for row in rows]
    line = "tune faq --lancedb odd --table t --no-store"
    assert "give --metric" in cli(line, 2).stderr
    assert "no approximate index for l2" in cli(f"{line} --metric l2", 2).stderr


def test_what_is_wrong_is_named_and_no_store_is_created(cli, here, stores, monkeypatch):
    milvus = f"--milvus {stores}/milvus.db --table"
    for options, cause in [
        ("--lancedb typo --table passages", "there is no such folder"),
        (f"--lancedb file://{here}/typo --table passages", "there is no such folder"),
        ("--milvus typo.db --table passages", "nor a .db of Milvus Lite that exists"),
        ("--lancedb lancedb --table typo", "no table 'typo', only: passages"),
        (f"{milvus} typo", "no table 'typo', only: passages"),
        (f"{milvus} passages --where 'shelf ='", "cannot read passages"),
        (f"{LANCE} --where 'colour = 1'", "colour"),
        (f"{LANCE} --where 'shelf = 7'", "has a vector and passes --where 'shelf = 7'"),
        (f"{LANCE} --text-column body", "--text-column as one of id, text"),
        (f"{LANCE} --metric l2", "its index is for cosine"),
        (f"{LANCE} --knob ef=1..9", "this index has only nprobes, refine_factor"),
        (f"{LANCE} --milvus milvus.db", "give only one of"),
        (f"{LANCE} --index faiss", "--index goes only with files"),
        ("--lancedb lancedb", "--lancedb goes only with --table"),
        ("--lancedb '' --table passages", "is its variable set?"),
    ]:
        assert cause in cli(f"tune faq --no-store {options}", 2).stderr
    assert not [*here.glob("typo*")]
    assert "with --embedder" in cli(f"tune {LANCE} --queries queries.txt --no-store", 2).stderr
    assert "no vectors of the queries" in cli(f"truth {LANCE} --output t.run", 2).stderr
    monkeypatch.setattr(reading, "find_spec", lambda name: None)
    assert "pip install 'semrecall[lancedb]'" in cli(f"tune faq {LANCE} --no-store", 1).stderr


@pytest.mark.parametrize("uri", ["http://me:hunter2/x@127.0.0.1", "http://me:hunter2@[::1"])
def test_a_malformed_milvus_url_is_refused_without_showing_its_password(cli, here, uri):
    printed = cli(f"tune faq --milvus '{uri}' --table passages --no-store", 2).stderr
    assert "MILVUS_TOKEN" in printed
    assert "hunter2" not in printed


def test_the_examples_of_the_tuning_page(cli, here, folder, stores, shop, provider, monkeypatch):
    shop.sql("DELETE FROM items WHERE id >= 99; ALTER TABLE items ADD v vector(16)")
    shop.sql(f"""
        UPDATE items SET v = (ARRAY{[str(row) for row in CORPUS[:99].tolist()]})[id + 1]::vector;
        ALTER TABLE items DROP embedding, ALTER id TYPE text USING 'd' || id;
        CREATE INDEX ON items USING hnsw (v vector_cosine_ops)""")
    monkeypatch.setenv("DATABASE_URL", shop.url)
    manual = (real.DOCS / "tune.md").read_text().replace("milvus.db", f"{stores}/milvus.db")
    run_examples(manual, cli, {})
    assert all(call.passage.strip() in TEXTS for call in provider.calls)
    with semrecall.Client() as client:
        exact = dict(enumerate(NEAREST))
        assert client.metrics("passages", exact, k=10).recall.mean == 1
