import asyncio
import json
import sys
from functools import partial
from uuid import UUID

import httpx
import pandas as pd
import polars as pl
import pytest

import semrecall
from semrecall.client import parts
from semrecall.schemas.batches import Batch
from tests.client.common import EXACT, FOUND, PASSAGES, QUESTIONS
from tests.core.test_advice import follow
from tests.harness import CALL_COST, eventually, judge_table, queries, query
from tests.loopback import Reply, in_turn


async def test_arrays_and_texts_give_semantic_recall_inside_a_running_loop(client, provider):
    batch = client.judge(EXACT, QUESTIONS, PASSAGES, dataset="d", score_kind="similarity")
    result = client.metrics("d", FOUND, per_query=True)

    assert isinstance(batch, Batch)
    assert (batch.status, batch.labels.judged, len(provider.calls)) == ("done", 6, 6)
    assert (result.recall.mean, result.semantic_recall.mean) == (0.5, 0.75)
    relevant = [{0, 2}, {4}]
    offline = semrecall.metrics(EXACT, FOUND, relevant, score_kind="similarity", per_query=True)
    assert offline.to_dict().items() <= result.to_dict().items()
    assert "Judged" in repr(batch)
    assert "<table" in batch._repr_html_()
    assert [found.neighbors for found in client.semantic_neighbors("d")] == [["0", "2"], ["4"]]
    assert "Relevant" in repr(client.labels("d"))


def test_every_form_of_candidates_asks_for_the_same_pairs(client, provider, folder):
    client.judge(EXACT, QUESTIONS, PASSAGES)
    ids = EXACT[1].tolist()
    rows = [(QUESTIONS[q], PASSAGES[d]) for q in (0, 1) for d in ids[q]]
    lists = [{"text": QUESTIONS[q], "candidates": [PASSAGES[d] for d in ids[q]]} for q in (0, 1)]
    (folder / "lists.jsonl").write_text("\n".join(map(json.dumps, lists)))
    (folder / "c.tsv").write_text("".join(f"p{n + 1}\t{p}\n" for n, p in enumerate(PASSAGES)))
    (folder / "q.tsv").write_text("x\tquestion 0\ny\tquestion 1\n")
    by_id = {"x": ids[0], "y": ids[1]}, dict(zip("xy", QUESTIONS, strict=True))
    for given in (
        [lists],
        [{"queries": lists}],
        ["lists.jsonl"],
        [pd.DataFrame(rows, columns=["query", "text"])],
        [*by_id, {row: {"text": text} for row, text in enumerate(PASSAGES)}],
        [EXACT[1], pd.Series(QUESTIONS), pd.Series(PASSAGES)],
        [EXACT, "q.tsv", "c.tsv"],
    ):
        assert client.judge(*given).labels.cached == 6, given
    assert len(provider.calls) == 6


def test_rows_that_cannot_be_lined_up_are_refused_before_spending(client, provider):
    with pytest.raises(semrecall.InvalidInputError, match=r"corpus lacks 2 .* ids: 4, 5"):
        client.judge(EXACT, QUESTIONS, PASSAGES[:4])
    with pytest.raises(semrecall.InvalidInputError, match="query_ids"):
        client.judge(EXACT, {"1": "one", "2": "two"}, PASSAGES)
    client.judge(EXACT, QUESTIONS, PASSAGES, query_ids=[1, 2], dataset="d", strategy="on_demand")
    with pytest.raises(semrecall.InvalidInputError, match="query_ids"):
        client.metrics("d", FOUND, judge_missing=True)
    with pytest.raises(semrecall.InvalidInputError, match="query_ids"):
        client.compare("d", EXACT, FOUND)
    with pytest.raises(semrecall.InvalidInputError, match="query_ids"):
        client.save_run("d", "shifted", FOUND)
    assert provider.calls == []
    assert client.metrics("d", FOUND, query_ids=[1, 2]).recall.mean == 0.5


@pytest.mark.parametrize(
    ("ids", "rows", "cause"),
    [
        ([1, 2], FOUND[1], "query '2'"),
        ([0, 1], FOUND[1][1:], "query '1'"),
        ([0], FOUND[1], "no query"),
    ],
    ids=["shifted", "a slice", "too many"],
)
def test_rows_must_be_exactly_the_datasets_queries(client, ids, rows, cause):
    client.judge({q: [0, 4, 5] for q in ids}, dict.fromkeys(ids, "?"), PASSAGES, dataset="d")
    for score in client.evaluate, client.metrics, client.estimate_missing:
        with pytest.raises(semrecall.InvalidInputError, match=f"dataset .*{cause}.*query_ids"):
            score("d", rows)
    assert client.evaluate("d", FOUND[1][:1], "P@1", query_ids=ids[:1]).measures["P@1"] > 0


def test_newcomers_mistakes_are_named(client):
    client.judge(EXACT, QUESTIONS, PASSAGES, query_ids=["a", "b"], dataset="d", judges=[])
    beir = {f"d{row}": {"text": text} for row, text in enumerate(PASSAGES)}
    for cause, call, *given in (
        ("a path, not dict_values", client.judge, EXACT, QUESTIONS, beir.values()),
        ("the corpus as a list", client.judge, EXACT, QUESTIONS, beir),
        ("2 rows, but these are 8 queries", client.judge, EXACT, PASSAGES, QUESTIONS),
        ("single rows", client.judge, (EXACT[0][0], EXACT[1][0]), QUESTIONS[:1], PASSAGES),
        ("order of the arguments", client.metrics, FOUND, "d"),
        ("query_ids", client.metrics, "d", FOUND),
        ("no such file", client.metrics, "d", "hnsw.rn"),
    ):
        with pytest.raises(semrecall.SemrecallError, match=cause):
            call(*given)


def test_padding_never_selects_the_last_passage(client, provider):
    client.judge([[0, -1, -1]], ["q"], PASSAGES)
    assert [call.passage.strip() for call in provider.calls] == PASSAGES[:1]


def test_split_input_goes_to_one_dataset_and_replaces_only_once(client, monkeypatch):
    monkeypatch.setattr(client._inner._connection.splitter, "_count", 4)
    unnamed = client.judge(queries(5, 2))
    assert (len(unnamed.parts), unnamed.labels.judged) == (3, 10)
    assert unnamed.cost_usd == pytest.approx(10 * CALL_COST)
    assert unnamed.judges["a"].calls == 10
    assert client.dataset(unnamed.dataset).queries == 5

    client.judge(queries(4, 2, "new"), dataset=unnamed.dataset, replace=True)
    kept = {item.query_id for item in client.labels(unnamed.dataset)}
    assert kept == {"new0", "new1", "new2", "new3"}


def test_fault_in_a_later_part_is_found_before_the_first_is_bought(folder, provider, monkeypatch):
    monkeypatch.setattr(parts, "PART_COUNT", 2)
    with semrecall.Client() as client:
        for strategy in "all", "on_demand":
            with pytest.raises(semrecall.InvalidInputError, match=r"'last'.* no text"):
                client.judge(
                    [*queries(3, 2), {"id": "last", "candidates": ["x"]}], strategy=strategy
                )
        with pytest.raises(semrecall.InvalidInputError, match="'q0' appears twice"):
            client.judge([*queries(3, 2), query("q0", [1])])
        assert (client.datasets(), provider.calls) == ([], [])


@pytest.mark.parametrize(
    ("last", "fault"),
    [
        # The shorter of the two in characters.
        ([{"id": "a", "text": "x" * 90}, {"id": "b", "text": "é" * 60}], "'b': its text is over"),
        ([{"id": "a", "text": "x"}, {"id": "b"}], "'b': it has no text"),
        ([{"id": "a", "text": "x"}, {"id": "a", "text": "y"}], "'a' appears twice"),
        ([{"id": "a", "text": "x", "score": "high"}], "candidate 'a', field score"),
        ([{"id": "a", "text": "not cached"}], "price of judge 'a' is unknown"),
    ],
)
def test_check_of_later_parts_misses_nothing(folder, provider, monkeypatch, last, fault):
    monkeypatch.setattr(parts, "PART_COUNT", 2)
    monkeypatch.setenv("SEMRECALL_MAX_PASSAGE_BYTES", "100")
    (folder / "semrecall.toml").write_text(judge_table("a", provider.url))
    cap = {"max_cost_usd": 1} if "price" in fault else {}
    with semrecall.Client() as client:
        if cap:
            assert client.judge(queries(2, 2)).status == "done"
            assert client.judge(queries(2, 2), **cap).labels.cached == 4
        before = client.datasets()
        with pytest.raises(semrecall.InvalidInputError, match=fault):
            client.judge([*queries(2, 2), {"text": "last", "candidates": last}], **cap)
        assert client.datasets() == before


def test_count_of_replaced_lists_comes_with_the_batch(client, monkeypatch):
    monkeypatch.setattr(client._inner._connection.splitter, "_count", 4)
    monkeypatch.delattr("semrecall.client.batches.Batches.estimate")
    assert client.judge(queries(4, 2), dataset="d", judges=[]).replaced == 0
    changed = [*queries(4, 2)[:1], *queries(5, 3)[1:]]
    with pytest.warns(UserWarning, match="replaces the candidates of 3 "):
        batch = client.judge(changed, dataset="d")
    assert batch.replaced == client.batch(batch).replaced == 3


def test_first_part_is_checked_too_once_it_has_to_be_halved(serve):
    with semrecall.Client(serve(worker=False, max_batch_candidates=4)) as client:
        with pytest.raises(semrecall.InvalidInputError, match=r"'last'.* no text"):
            client.judge([*queries(3, 2), {"id": "last", "candidates": ["x"]}], wait=False)
        assert client.datasets() == []


def test_later_query_that_is_too_large_stores_nothing_and_slows_no_later_call(serve, monkeypatch):
    monkeypatch.setattr(parts, "PART_COUNT", 4)
    long = {"text": "last", "candidates": [{"id": n, "text": "x" * 900} for n in range(3)]}
    deep = query("deep", [0] * 9)
    with semrecall.Client(serve(max_request_bytes=2000, max_batch_candidates=8)) as client:
        for last, limit in (long, "MAX_REQUEST_BYTES"), (deep, "MAX_BATCH_CANDIDATES"):
            with pytest.raises(semrecall.InvalidInputError, match=limit):
                client.judge([*queries(2, 2), last], judges=[])
            assert client.datasets() == []
        assert len(client.judge(queries(4, 2), judges=[]).parts) == 2


def test_later_query_is_measured_as_it_is_sent(serve, monkeypatch):
    monkeypatch.setattr(parts, "PART_COUNT", 2)
    # Its text is the longest, and it fits.
    wordy = {"text": "wordy", "candidates": [{"id": n, "text": "x" * 600} for n in range(2)]}
    escapes = [{"id": n, "text": "\x01" * 200} for n in range(2)]
    ids = [{"id": letter * 600, "text": "x" * 500} for letter in "ab"]
    bare = {"id": "last", "text": "last", "candidates": {"ids": [1], "texts": [""]}}
    # Too large only with the settings that a later part adds.
    filling = 2000 - len(json.dumps({"judges": [], "queries": [bare]}, separators=",:")) - 20
    url = serve(worker=False, max_request_bytes=2000)
    for progress in False, True:
        with semrecall.Client(url, progress=progress) as client:
            for last in escapes, ids, [{"id": 1, "text": "x" * filling}]:
                posted = [*queries(1, 2), wordy, *queries(4, 2)[1:], bare | {"candidates": last}]
                with pytest.raises(semrecall.InvalidInputError, match="MAX_REQUEST_BYTES"):
                    client.judge(posted, judges=[])
                assert client.datasets() == []


def test_parts_fit_a_servers_lower_limits_and_share_one_cap(serve, provider, folder):
    (folder / "semrecall.toml").write_text(judge_table("a", provider.url))
    with semrecall.Client(serve(max_batch_candidates=7, max_request_bytes=900)) as client:
        estimate = client.estimate(queries(8, 3), max_calls=10)
        assert estimate.calls == 24
        assert "It pauses at 10 calls to judges of unknown price." in str(estimate)
        batch = client.judge(queries(8, 3), max_calls=10)
        assert len(batch.parts) >= 4
        assert (batch.status, batch.cost_usd, len(provider.calls)) == ("paused", None, 10)
        resumed = client.resume(batch.parts[-1], max_calls=100)
        assert resumed.labels.judged == len(provider.calls) == 24
        assert resumed.judges["a"].input_tokens == 2400
        with pytest.raises(semrecall.InvalidInputError, match="MAX_BATCH_CANDIDATES"):
            client.judge(queries(1, 8))


async def test_lost_reply_is_retried_without_a_second_batch(serve, provider, monkeypatch):
    send, lost = httpx.AsyncHTTPTransport.handle_async_request, []

    async def lose_first(transport, request):
        reply = await send(transport, request)
        if request.method != "GET" and request.url.path not in lost:
            lost.append(request.url.path)
            await reply.aclose()
            raise httpx.ReadError("reset")
        return reply

    monkeypatch.setattr(httpx.AsyncHTTPTransport, "handle_async_request", lose_first)
    async with semrecall.AsyncClient(serve()) as client:
        batch = await client.judge(queries(2, 2))
        assert [found.id for found in await client.batches()] == [batch.id]
        # Repeating this one would answer "not found" about something that it has just deleted.
        with pytest.raises(semrecall.ServiceError, match="no answer"):
            await client.delete_dataset(batch.dataset)
    assert len(lost) == 2


def test_errors_carry_the_servers_detail(serve, monkeypatch):
    monkeypatch.setenv("SEMRECALL_URL", serve(worker=False, api_keys="dummy"))
    with semrecall.Client() as keyless, pytest.raises(semrecall.ServiceError, match="API_KEY"):
        keyless.datasets()
    with semrecall.Client(api_key="x") as wrong, pytest.raises(Exception, match="key is not valid"):
        wrong.datasets()
    monkeypatch.setenv("SEMRECALL_API_KEY", "dummy")
    with semrecall.Client(f"{wrong.url}/v1") as lost, pytest.raises(Exception, match="end in /v1"):
        lost.datasets()
    with semrecall.Client() as client:
        assert client.estimate(queries(1, 1), judges="a").panel == ["a"]
        odd = "a b?c#d%2F é"
        scraped = [{"id": 1, "text": "half a pair \ud83d", "candidates": ["x"]}]
        client.judge(scraped, dataset=odd, judges=[], score_kind="l2")
        assert client.dataset(odd).name == odd
        with pytest.raises(semrecall.NotFoundError, match="'nope'"):
            client.agreement("nope")
        with pytest.raises(semrecall.ConflictError, match="score kind 'l2'"):
            client.judge(queries(1, 1), dataset=odd, score_kind="similarity")
        with pytest.raises(semrecall.InvalidInputError, match="max_cost: no such field"):
            client.judge(queries(1, 1), max_cost=1)
        with pytest.raises(semrecall.InvalidInputError, match="no slash"):
            client.delete_dataset("d/runs/r")
    with pytest.raises(semrecall.InvalidInputError, match="its own configuration"):
        semrecall.Client(config="semrecall.toml")


def test_lists_are_read_to_their_last_page(client):
    client.judge({"q": [f"d{n}" for n in range(2500)]}, dataset="d", judges=[])
    assert [item.rank for item in client.labels("d")] == list(range(1, 2501))


async def test_cancelled_wait_stops_the_spending_in_this_process(folder, provider):
    (folder / "semrecall.toml").write_text(judge_table("a", provider.url, "concurrency = 2"))
    provider.delay = 0.05
    async with semrecall.AsyncClient() as client:
        judging = asyncio.create_task(client.judge(queries(4, 25)))
        await eventually(lambda: len(provider.calls) >= 2)
        judging.cancel()
        await asyncio.wait([judging])
        stopped = await client.batch(client.unfinished, wait=True)
        assert (stopped.status, stopped.judges["a"].pause_code) == ("paused", "interrupted")
        assert stopped.labels.judged == len(provider.calls) < 100
        provider.delay = 0
        assert (await client.resume(stopped)).labels.judged == len(provider.calls) == 100


def test_batch_that_another_client_is_seeing_through_is_left_alone(client, provider):
    provider.delay = 0.2
    theirs = client.judge(queries(1, 2, "theirs"), wait=False)
    with semrecall.Client() as later:
        later.judge(queries(1, 2))
    assert client.batch(theirs, wait=True).status == "done"


def test_judge_missing_buys_part_of_the_labels_and_reports_a_short_stop(client, provider):
    truth = [query("q", [3, 3, 0, 0, 0, 0])]
    client.judge(truth, dataset="d", strategy="on_demand")
    run = {"q": ["d0", "d1", "d2", "d3", "d4", "x"]}
    assert client.metrics("d", run).semantic_recall.mean is None
    assert client.estimate_missing("d", run).at_most.calls == 6

    capped = client.metrics("d", run, judge_missing=True, max_cost_usd=0)
    assert (capped.batch.status, capped.semantic_recall.mean) == ("paused", None)
    assert provider.calls == []
    bought = client.metrics("d", run, judge_missing=True, per_query=True)
    assert (bought.semantic_recall.mean, bought.per_query["q"].semantic_neighbors) == (1, None)
    assert bought.batch.labels.judged == len(provider.calls) == 2
    assert client.metrics("d", run, judge_missing=True).batch is None


def test_notebook_sees_the_bounds_narrow(folder, provider, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipykernel", object())
    provider.respond = lambda call: Reply.grade(3)
    with semrecall.Client() as client:
        client.judge(EXACT, QUESTIONS, PASSAGES, dataset="d", strategy="on_demand")
        client.metrics("d", FOUND, judge_missing=True)
    shown = capsys.readouterr().err
    assert "Panel: a\nEstimate: " in shown
    assert "\rJudging " in shown
    assert "Semantic Recall 0." in shown


def test_progress_line_says_that_a_rate_limit_holds_the_judge_back(
    folder, provider, monkeypatch, capsys
):
    monkeypatch.setitem(sys.modules, "ipykernel", object())
    provider.respond = in_turn(Reply.error(429, headers={"Retry-After": "3"}), Reply.grade(3))
    with semrecall.Client() as client:
        client.judge([[0]], ["q"], ["passage"])
    assert "a is held back by the provider's rate limit" in capsys.readouterr().err


def test_one_text_under_several_ids_costs_one_call(client, provider):
    batch = client.judge([[0, 1, 2]], ["q"], ["same, grade=3"] * 3)
    assert [item.grade for item in client.labels(batch.dataset)] == [3, 3, 3]
    assert len(provider.calls) == 1


BOOT = {"doc_id": "d", "brand": "Acme", "description": "A leather boot", "size": 44}


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_judge_sees_a_data_frames_product_fields(client, provider, frame):
    products = frame([{"query": "boots", **BOOT}])
    client.judge(products)
    client.judge(products, judged_fields=["size"])
    seen = {call.passage for call in provider.calls}
    assert seen == {"brand: Acme\ndescription: A leather boot", "size: 44"}


def test_judged_fields_are_taken_from_any_corpus(client, provider, folder):
    document = {"id": "d", "text": "A boot", "size": 44}
    (folder / "shop.jsonl").write_text(json.dumps(document))
    for corpus in folder / "shop.jsonl", {"d": document}:
        client.judge({"q": ["d"]}, {"q": "boots"}, corpus, judged_fields=["size"])
        assert {call.passage for call in provider.calls} == {"size: 44\nA boot"}


def test_advice_on_a_file_can_be_followed_with_the_client(client, tmp_path):
    client.judge(EXACT, QUESTIONS, PASSAGES, dataset="d", judges=[])
    labels, pairs = "qid,docid,grade\n0,0,0\n0,1,good\n", "query,text,bm25\na,b,7.5\na,c,2\n"
    importing = partial(client.import_labels, "d", source="s", kind="human", relevant_from=1)
    follow(importing, labels, None, tmp_path)
    follow(client.estimate, pairs, {"score": "bm25"}, tmp_path)
    run = "qid,docid,bm25\n0,0,7.5\n0,1,2\n"
    follow(partial(client.metrics, "d", k=2), run, {"score": "bm25"}, tmp_path)


def test_row_numbers_are_named_for_a_dataset(client):
    ids = [f"p{row}" for row in range(len(PASSAGES))]
    client.judge(
        {q: [ids[row] for row in rows] for q, rows in zip("ab", EXACT[1], strict=True)},
        dataset="d",
        judges=[],
    )
    with pytest.raises(semrecall.InvalidInputError, match=r"`query_ids`.*`doc_ids`"):
        client.metrics("d", FOUND)
    named = {"query_ids": ["a", "b"], "doc_ids": ids}
    client.save_run("d", "found", FOUND, **named)
    assert client.metrics("d", FOUND, **named).recall.mean == 0.5
    assert client.metrics("d", "found").recall.mean == 0.5


def test_metrics_buys_nothing_from_a_judge_that_the_client_did_not_choose(folder, provider):
    (folder / "semrecall.toml").write_text("".join(judge_table(n, provider.url) for n in "ab"))
    with semrecall.Client(judges="b") as client:
        client.judge(EXACT, QUESTIONS, PASSAGES, dataset="d", judges="a", strategy="on_demand")
        for call in (partial(client.metrics, judge_missing=True), client.estimate_missing):
            with pytest.raises(semrecall.InvalidInputError, match="panel, which is a"):
                call("d", FOUND)
        assert (client.metrics("d", FOUND).recall.mean, provider.calls) == (0.5, [])


@pytest.mark.parametrize(("kind", "grade"), [("human", 3), ("model", 1)])
def test_import_that_one_source_cannot_take_stores_no_other_source(client, folder, kind, grade):
    client.judge(queries(1, 1), dataset="d", judges=[])
    client.import_labels("d", {"q0": {"d0": 1}}, source="bob", kind="human")
    (folder / "two.csv").write_text(f"qid,docid,source,grade\nq0,d0,ann,1\nq0,d0,bob,{grade}\n")
    with pytest.raises(semrecall.SemrecallError, match="source 'bob'"):
        client.import_labels("d", "two.csv", kind=kind, relevant_from=1)
    assert list(client.dataset("d").sources) == ["bob"]


@pytest.mark.parametrize("key", ["données du 3 mai", UUID(int=1)])
def test_idempotency_key_need_not_be_ascii_text(client, key):
    first, again = (client.judge(queries(1, 1), idempotency_key=key) for _ in range(2))
    assert first.id == again.id
