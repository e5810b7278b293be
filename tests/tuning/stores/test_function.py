"""Any store through a function: on USearch and Qdrant, and on searches whose answers are known."""

import itertools
import time
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from qdrant_client import QdrantClient, models

import semrecall
from semrecall import InvalidInputError
from semrecall.tuning.stores import latency
from semrecall.tuning.stores.knobs import named_knobs, thinned
from tests.loopback import Reply
from tests.tuning.stores import real
from tests.tuning.stores.made_up import CORPUS, IDS, NEAREST, QUERIES, TEXTS, recall

USEARCH = "tune faq --search usearch_store.py:search --k 10 --target 0.9"
VECTORS = {"query_vectors": QUERIES, "corpus_vectors": CORPUS, "k": 10}
DEPTH = {"depth": range(1, 101)}


def ranked(vector, corpus=CORPUS):
    scores = corpus @ vector
    return [(row, float(scores[row])) for row in np.argsort(-scores).tolist()]


def exact(vector, k):
    return ranked(vector)[:k]


def search(vector, k, depth):
    """Finds one more of the neighbors for every ten of `depth`, and fills up with far ones."""
    hits = ranked(vector)
    return (hits[: min(depth // 10, k)] + hits[300:])[:k]


def tune(function=search, knobs=DEPTH, **options):
    return semrecall.tune(function, knobs, **VECTORS | {"target": 0.7} | options)


def test_the_usearch_recipe_holds_by_hand_and_its_runs_are_stored(cli, here, folder):
    result = cli(f"{USEARCH} --knob ef=10..400 --qrels faq/qrels/test.tsv --json").json
    pick, own = result["best"]["recall"], real.open_usearch(here)["search"]

    def by_hand(ef):
        return recall([[IDS[row] for row in own(q, 10, ef)[0]] for q in QUERIES], NEAREST)

    assert by_hand(**pick["params"]) == pytest.approx(pick["in_sample"]["recall"])
    assert pick["code"] == f"hits = search(vector, k, ef={pick['params']['ef']})"
    assert "taken as row numbers of the corpus" in " ".join(result["notes"])
    with semrecall.Client() as client:
        stored = client.metrics(result["dataset"], pick["run"]).to_dict()
        assert {name: stored[name]["mean"] for name in result["best"]} == pytest.approx(
            pick["in_sample"]
        )
        assert {tuple(run.cost) for run in client.runs(result["dataset"])} == {("latency_ms",)}


def test_the_smallest_setting_that_keeps_the_target_wins_in_few_trials():
    result = tune()
    assert result.best.recall.params == {"depth": 70}
    assert result.trials < 15
    assert repr(result).endswith("hits = search(vector, k, depth=70)")


def test_a_function_may_return_the_same_array_for_every_query():
    rows = np.empty(10, np.int64)

    def in_place(vector, k, depth):
        rows[:] = [row for row, _ in search(vector, k, depth)]
        return rows

    assert tune(in_place).best.recall.params == {"depth": 70}


def test_a_negative_seed_is_refused():
    with pytest.raises(InvalidInputError, match="`seed` must be 0 or more"):
        tune(seed=-1)


def test_queries_of_weight_zero_do_not_count_as_lacking_a_neighbor():
    qrels = {n: {ranked(vector)[0][0]: int(n < 4)} for n, vector in enumerate(QUERIES)}
    assert tune(qrels=qrels).best.semantic_recall is None
    weights = {n: int(n < 5) for n in qrels}
    assert tune(qrels=qrels, weights=weights).best.semantic_recall.in_sample.semantic_recall == 1


@pytest.mark.parametrize("prices", [(1, 1), (1, 9), (9, 1)])
def test_of_several_knobs_the_cheapest_by_the_reported_cost_wins(prices):
    def both(vector, k, a, b, mode):
        return search(vector, k, a * b + 10 * (mode == "fine")), np.dot(prices, (a, b))

    grid = {"a": range(1, 13), "b": [1, 2, 5, 10], "mode": ["fine", "coarse"]}
    passing = [
        s for s in itertools.product(*grid.values()) if s[0] * s[1] + 10 * (s[2] == "fine") >= 70
    ]
    result = tune(both, grid)
    assert result.cost == "cost"
    assert result.best.recall.cost == min(np.dot(prices, setting[:2]) for setting in passing)
    assert tuple(result.best.recall.params.values()) in passing


def test_k_and_the_seed_may_be_numpys_integers():
    result = tune(k=np.int64(10), seed=np.int64(1))
    assert (result.best.recall.params, type(result.seed)) == ({"depth": 70}, int)


def test_a_knob_that_finds_more_at_its_low_end_is_searched_downward():
    result = tune(lambda vector, k, skip: search(vector, k, 100 - skip), {"skip": "0..99"})
    assert result.best.recall.params == {"skip": 30}


@pytest.mark.parametrize(("slow", "winner"), [(None, (1, 2)), ("b", (4, 1)), ("a", (1, 2))])
def test_latency_decides_only_where_it_is_clear_despite_noise_and_a_cold_cache(
    monkeypatch, slow, winner
):
    """(1, 2) is the smaller of the two that keep the target. The clock is the search's own."""
    clock, last, random = 0.0, None, np.random.default_rng(0)

    def timed(vector, k, a, b):
        nonlocal clock, last
        setting = {"a": a, "b": b}
        cold, last = setting != last, setting
        drift = 1 + 3 * (clock < 1)
        spike = 30 * (random.random() < 0.1)
        own = 1 + (setting[slow] if slow else 0) * 2
        clock += (own * drift * random.lognormal(0, 0.2) + spike + 100 * cold) / 1000
        return search(vector, k, 100 if a == 4 or b > 1 else 10 * a)

    monkeypatch.setattr(time, "perf_counter", lambda: clock)
    for seed in range(3):
        result = tune(timed, {"a": [1, 2, 4], "b": [1, 2, 3, 4]}, seed=seed)
        assert tuple(result.best.recall.params.values()) == winner
        assert result.best.recall.latency_ms < 10


def test_settings_that_cannot_be_told_apart_keep_their_order_and_share_a_latency():
    times = np.array([[1.05] * 7, [1.0] * 7, [3.0] * 7, [2.0] * 6 + [9.0], [0.5] * 7])
    within = np.eye(5, dtype=bool)
    within[2, 4] = True
    order, latencies = latency.by_latency(times, within)
    assert order == [0, 1, 3, 2, 4]
    assert latencies.tolist() == pytest.approx([1.025, 1.025, 5.5 / 3, 5.5 / 3, 5.5 / 3])


FORMS = {
    "ids": lambda hits: [row for row, _ in hits],
    "dictionaries": lambda hits: [{"id": row, "score": score} for row, score in hits],
    "scores by id": dict,
    "generator": iter,
    "faiss": lambda hits: (np.array([[s for _, s in hits]]), np.array([[r for r, _ in hits]])),
    "chroma": lambda hits: {"ids": [[str(r) for r, _ in hits]], "distances": [[0.5] * len(hits)]},
    "frame": lambda hits: pd.DataFrame(hits, columns=["id", "score"]),
    "too many": lambda hits: hits + exact(QUERIES[0], 50),
}


@pytest.mark.parametrize("form", FORMS)
def test_hits_may_have_any_form(form, here):
    async def formed(vector, k, depth):
        return FORMS[form](search(vector, k, depth))

    best = tune(formed, {"depth": [60, 70, 80]}).best
    assert best.recall.params == best.tolerant_recall.params == {"depth": 70}


def test_row_numbers_are_told_from_ids_that_count_from_one(here):
    ids = range(1, len(CORPUS) + 1)
    as_rows = tune(doc_ids=ids)
    as_ids = tune(lambda *given, depth: [r + 1 for r, _ in search(*given, depth)], doc_ids=ids)
    assert as_rows.best.recall.params == as_ids.best.recall.params == {"depth": 70}
    assert ["row numbers" in " ".join(one.notes) for one in (as_rows, as_ids)] == [True, False]


@pytest.mark.parametrize(
    ("by_query", "by_doc", "queries", "cause"),
    [
        (1, 1, 10, "labels also have the query '10'"),
        (1, 1, 9, "the queries and documents are off by one"),
        (1, 0, 9, "the queries are off by one"),
        (0, 1, 10, "the documents are off by one"),
    ],
)
def test_row_numbers_do_not_take_the_labels_of_ids_that_count_from_one(
    here, by_query, by_doc, queries, cause
):
    qrels = {
        query + by_query: {row + by_doc: 1 for row, _ in exact(QUERIES[query], 6)}
        for query in range(queries)
    }
    with pytest.raises(InvalidInputError, match=f"{cause}.*`query_ids` and `doc_ids`"):
        tune(qrels=qrels)
    ids = {"query_ids": range(by_query, 10 + by_query), "doc_ids": range(by_doc, 600 + by_doc)}
    assert tune(qrels=qrels, target=1, **ids).best.semantic_recall.params == {"depth": 60}


def test_texts_by_id_go_with_the_rows_that_the_ids_name(here):
    names = [f"q{row}" for row in range(len(QUERIES))]
    result = tune(
        queries=dict.fromkeys(sorted(names, reverse=True), "a question"),
        query_ids=names,
        corpus=dict(sorted(zip(IDS, TEXTS, strict=True))),
        doc_ids=IDS,
        qrels={name: ids[:2] for name, ids in zip(names, NEAREST, strict=True)},
    )
    assert result.queries.semantic_recall == len(QUERIES)
    assert result.best.semantic_recall.params == {"depth": 20}


def test_functions_of_one_name_in_two_files_keep_their_own_runs(cli, here, folder):
    (here / "other_store.py").write_text((here / "usearch_store.py").read_text())
    first = cli(f"{USEARCH} --knob ef=10..400 --json").json
    cli(f"{USEARCH.replace('usearch', 'other')} --knob ef=11,399")
    with semrecall.Client() as client:
        stored = {run.name: run.params for run in client.runs(first["dataset"])}
    assert all(stored.get(one["run"]) == one["params"] for one in first["frontier"])


def test_labels_may_go_by_row_numbers_and_the_result_says_so(here):
    result = tune(qrels={n: [exact(query, 1)[0][0]] for n, query in enumerate(QUERIES)})
    assert result.best.semantic_recall.params == {"depth": 10}
    assert "The ids of the queries and documents are their row numbers, from 0." in result.notes


def test_only_the_queries_that_the_study_takes_are_embedded(here):
    embedded = []

    def embed(texts):
        embedded.extend(texts)
        return QUERIES[[int(text) for text in texts]]

    asked = {"queries": {f"q{n}": str(n) for n in range(10)}, "query_vectors": None}
    asked |= {"embedder": embed, "doc_ids": IDS}
    with pytest.raises(InvalidInputError, match=r"cover none of the queries.*made from its texts"):
        tune(**asked, qrels={"1": ["d1"]})
    result = tune(**asked, qrels={f"q{n}": NEAREST[n][:1] for n in range(6)}, max_queries=4)
    assert len(embedded) == result.queries.semantic_recall == 4
    assert result.best.semantic_recall.params == {"depth": 10}
    assert sum("Tuning uses 4 of the 10 queries" in note for note in result.notes) == 1


def test_empty_slots_are_no_new_rows(here):
    def padded(vector, k, depth):
        return np.array([*(row for row, _ in exact(vector, depth // 10)), *[-1] * k][:k])

    result = tune(padded)
    assert result.best.recall.params == {"depth": 70}
    assert "are new" not in " ".join(result.notes)


def test_only_settings_that_could_win_or_are_on_the_curve_are_timed(here):
    asked = Counter()

    def both(vector, k, a, b):
        asked[a, b] += 1
        return search(vector, k, a + b // 5)

    result = tune(both, {"a": range(1, 101), "b": [1, 2, 5, 10, 20, 50]}, exact=exact)
    timed = [setting for setting, calls in asked.items() if calls % len(QUERIES)]
    assert {(70, 1), (69, 5), (68, 10), (66, 20), (60, 50)} <= set(timed)
    assert len(timed) <= 10 < result.trials / 2


@pytest.mark.filterwarnings("ignore:Local mode performs exact")
def test_qdrants_local_mode_ignores_its_knob_and_that_stops_the_study():
    own = {}
    exec(real.recipe("qdrant_store.py").replace('"http://localhost:6333"', '":memory:"'), own)
    client: QdrantClient = own["client"]
    client.create_collection("passages", models.VectorParams(size=16, distance="Cosine"))
    client.upload_collection("passages", CORPUS, ids=range(len(CORPUS)))
    assert [IDS[row] for row, _ in own["exact"](QUERIES[0], 10)] == NEAREST[0]
    with pytest.raises(InvalidInputError, match=r"`knobs` hnsw_ef=10\.\.400 changes nothing"):
        tune(own["search"], {"hnsw_ef": "10..400"}, exact=own["exact"], corpus_vectors=None)


def test_a_knob_that_matters_only_beside_another_is_not_taken_for_dead(here):
    def gated(vector, k, depth, boost):
        return search(vector, k, min(depth, 50) + (boost if depth == 100 else 0))

    best = tune(gated, {"depth": [10, 50, 100], "boost": [0, 20]}).best.recall
    assert best.params == {"depth": 100, "boost": 20}


def test_usearchs_exact_mode_is_found_to_be_quantised(here):
    from usearch.index import Index

    index = Index(ndim=16, metric="cos", dtype="i8")
    index.add(np.arange(len(CORPUS)), CORPUS)

    def scan(vector, k):
        return index.search(vector, k, exact=True).keys

    with pytest.raises(InvalidInputError, match=r"scan is not exact: for \d+ of 10 queries"):
        tune(exact=scan, k=50)
    assert tune(exact=exact).best.recall.params == {"depth": 70}


def test_without_vectors_a_hit_that_beats_the_exact_search_stops_it(here):
    own = real.open_usearch(here)["search"]
    options = {"corpus_vectors": None, "score_kind": "cosine_distance"}
    with pytest.raises(InvalidInputError, match=r"is not exact: for query '\d' it misses"):
        tune(own, {"ef": "10..400"}, exact=lambda vector, k: own(vector, k, 10), **options)


@pytest.mark.parametrize("corpus_vectors", [CORPUS, None])
@pytest.mark.parametrize("after", [0, 40])
def test_an_inserted_row_is_counted_and_is_no_fault(corpus_vectors, after, here):
    calls = itertools.count()

    def live(vector, k, depth=100):
        new = [("new", 1.0)] * (next(calls) >= after and np.array_equal(vector, QUERIES[0]))
        return (new + search(vector, k, depth))[:k]

    result = tune(live, exact=live, corpus_vectors=corpus_vectors, score_kind="similarity")
    assert result.best.tolerant_recall.reached
    assert ("1 of the rows that it returned are new" in " ".join(result.notes)) == (after > 0)


def test_estimated_scores_accuse_no_exact_search_and_are_rescored_if_they_can_be(here):
    def estimated(vector, k, depth):
        return [(row, 2 - rank / 10) for rank, (row, _) in enumerate(search(vector, k, depth))]

    bare = tune(estimated, exact=exact, corpus_vectors=None, score_kind="similarity")
    assert bare.best.recall.params == {"depth": 70}
    assert "they are estimates" in bare.reasons.tolerant_recall
    assert "exact is assumed to be exact" in " ".join(bare.notes)
    assert tune(estimated).best.tolerant_recall.in_sample.tolerant_recall == pytest.approx(0.7)


def with_text(vector, k, depth=100):
    return [{"id": IDS[r], "score": s, "text": TEXTS[r]} for r, s in search(vector, k, depth)]


def test_judges_read_the_texts_in_the_exact_hits(here, folder, provider):
    asked = {"queries": "queries.txt", "embedder": "embed.py:embed", "exact": with_text, "k": 10}
    with semrecall.Client() as client:
        result = semrecall.tune(
            with_text, DEPTH, target=0.5, client=client, judge_missing=True, **asked
        )
    assert result.best.semantic_recall.reached
    assert "`score_kind` is not stated" in result.reasons.tolerant_recall
    assert {call.passage.strip() for call in provider.calls} <= set(TEXTS)


def test_bought_labels_lead_the_search_to_the_cheapest_setting(here, folder, provider):
    """Only the two nearest are relevant, so far less than the target's recall will do."""
    nearest = {
        (f"question {row}", TEXTS[IDS.index(doc)])
        for row, ids in enumerate(NEAREST)
        for doc in ids[:2]
    }
    provider.respond = lambda call: Reply.grade(3 * ((call.query, call.passage) in nearest))
    asked = {"queries": "queries.txt", "embedder": "embed.py:embed", "exact": with_text, "k": 10}
    with semrecall.Client() as client:
        result = semrecall.tune(
            with_text, DEPTH, target=0.9, client=client, judge_missing=True, **asked
        )
    assert result.best.semantic_recall.params == {"depth": 20}


@pytest.mark.parametrize("truth", [{"folder": "faq"}, {"exact": with_text}])
def test_an_embedder_that_did_not_fill_the_store_stops_it(here, truth):
    options = {"queries": "queries.txt", "k": 10, "target": 0.7, **truth}
    with pytest.raises(InvalidInputError, match=r"did not fill this store.*`trust_embedder`"):
        semrecall.tune(with_text, DEPTH, embedder="embed.py:other", **options)
    for more in (
        {"embedder": "embed.py:embed"},
        {"embedder": "embed.py:other", "trust_embedder": 1},
    ):
        assert semrecall.tune(with_text, DEPTH, **options, **more).best.recall.reached


def test_without_queries_each_stored_vector_is_left_out_of_its_own_results(here, folder):
    with semrecall.Client() as client:
        result = tune(query_vectors=None, max_queries=20, client=client, knobs={"depth": "1..110"})
        pick = result.best.recall
        run = client.run(result.dataset, pick.run).rankings()
        assert client.metrics(result.dataset, pick.run).recall.mean == pytest.approx(0.7)
    # The first hit is the query itself, so seven others take a depth of 80.
    assert (pick.params, result.k, result.queries.recall) == ({"depth": 80}, 10, 20)
    assert all(len(found.ids) == 10 and query not in found.ids for query, found in run.items())
    assert "Real queries may behave otherwise" in " ".join(result.notes)


def test_without_queries_that_holds_for_the_truth_of_an_exact_search_too(here):
    options = {"query_vectors": None, "corpus_vectors": CORPUS[:500], "max_queries": 20}
    result = tune(exact=exact, knobs={"depth": "1..110"}, **options)
    assert "so exact is the truth" in " ".join(result.notes)
    assert result.best.recall.params == {"depth": 80}


@pytest.mark.parametrize("index", ["faiss", "scann"])
def test_without_queries_the_printed_code_still_asks_for_k_hits(cli, here, index):
    pytest.importorskip(index)
    line = f"tune --corpus-vectors faq/corpus.npy --index {index} --draws 0 --k 5 --max-queries 8"
    code = cli(f"{line} --no-store --json").json["best"]["recall"]["code"]
    exec(code, variables := {"corpus": CORPUS, "queries": QUERIES})
    assert variables["rows"].shape == (len(QUERIES), 5)


def test_without_queries_a_library_and_a_table_are_tuned_too(cli, here):
    options = "--k 5 --target 0.6 --max-queries 8 --no-store --json"
    for index in (
        "--corpus-vectors faq/corpus.npy --draws 0",
        "--lancedb lancedb --table passages",
    ):
        result = cli(f"tune {index} {options}").json
        assert (result["k"], result["best"]["semantic_recall"]) == (5, None)
        assert result["best"]["tolerant_recall"]["reached"]
    line = "tune --lancedb lancedb --table passages --no-store --qrels faq/qrels/test.tsv"
    assert "with real queries" in cli(line, 2).stderr


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("3..5", [3, 4, 5]),
        (" 5, 1,2, 2", [1, 2, 5]),
        ("fine,coarse", ["fine", "coarse"]),
        ("True,false", [False, True]),
        ("1e-1,.5", [0.1, 0.5]),
        ("0..0.4", [step / 100 for step in range(41)]),
    ],
)
def test_a_range_is_read_as_typed(text, values):
    assert list(named_knobs({"x": text})[0].values) == values


def test_long_ranges_are_thinned_and_keep_their_ends():
    knobs = thinned(named_knobs({"a": "10..1000000", "b": "0..64"}))
    assert [(knob.values[0], knob.values[-1]) for knob in knobs] == [(10, 10**6), (0, 64)]
    assert max(len(knob.values) for knob in knobs) < 60


def test_what_is_wrong_on_the_command_line_is_named(cli, here):
    for options, cause in [
        ("", "give --knob"),
        ("--knob ef", "write it as NAME=VALUE"),
        ("--knob ef=", "give numbers or words"),
        ("--knob ef=400..10", "from a low number to a high one"),
        ("--knob ef=10-400", "as in 10..400"),
        ("--knob ef=10..20 --knob ef=30", "already has a value"),
        ("--knob ef=64", "nothing to tune"),
        ("--knob efs=10..400", "unexpected keyword argument 'efs'"),
        ("--knob ef=1..9 --exact usearch_store.py:exact", "has no function 'exact'"),
        ("--knob ef=1..9 --draws 3", "--draws goes only with a new index"),
        (" ".join(f"--knob {name}=1..9999" for name in "abcd"), "the most is 20,000"),
    ]:
        assert cause in cli(f"{USEARCH} --no-store {options}", 2).stderr
    assert "only with --search or a table" in cli("tune faq --no-store --knob ef=1..9", 2).stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"function": lambda vector, k, depth: None}, "returned None"),
        ({"function": lambda vector, k, depth: ["x", "y"]}, "almost none of the exact neighbors"),
        ({"function": lambda vector, k, depth: ([1], -1)}, "returned the cost -1"),
        ({"corpus_vectors": -CORPUS[::-1], "k": 5}, "almost none of the exact neighbors"),
        ({"corpus_vectors": CORPUS[:500]}, "500 vectors are only a part of the store"),
        ({"knobs": {"depth": (1, 100)}}, r"write '1\.\.100' or \[1, 100\]"),
        ({"corpus_vectors": None}, "the truth needs `exact`"),
        ({"queries": QUERIES}, "`queries` must be texts"),
        ({"query_vectors": QUERIES[0]}, "one vector a row"),
        ({"doc_ids": ["a"]}, "1 ids, but the array has 600 vectors"),
        ({"judge_missing": True}, "need a `client`"),
        ({"k": 0}, "`k` must be 1 or more"),
    ],
)
def test_what_is_wrong_in_python_is_named_by_its_keyword(options, cause):
    with pytest.raises(InvalidInputError, match=cause):
        tune(**options)
