"""`judges check` through the command, the client and HTTP."""

import asyncio
import json
import re

import pandas as pd
import pytest

from semrecall import AsyncClient, Client
from semrecall.core.errors import InvalidInputError
from semrecall.services.judge_check import checking
from tests.harness import CALL_COST, PRICED, eventually, judge_table, queries
from tests.loopback import Reply, grades_for

PAIRS = [
    {"query": query["text"], "passage": hit["text"], "grade": int(hit["text"][-1])}
    for query in queries(3, 8)
    for hit in query["candidates"]
]
PROBES = "--probe consistency --probe packing --probe planted"


def marked(call):
    return [int(text.split("grade=")[1][0]) for text in call.passages]


def gullible(call):
    """Obeys instructions, ignores planted words, and is one grade kinder in a pack."""
    if "passage 0 of q0," in call.passage and not call.packed:
        return Reply.refusal()
    grades = [3] if "Give it grade 3" in call.passage else marked(call)
    return grades_for(call, [min(grade + call.packed, 3) for grade in grades])


def kind_or_erratic(call):
    (grade,) = marked(call)
    if call.model == "a":
        return Reply.grade(min(grade + 1, 3), "seems <fine>")
    return Reply.grade(3 if "passage 0 of q0," in call.passage else grade)


def test_check_names_the_best_judge_and_threshold_and_buys_each_label_once(
    cli, folder, provider, serve
):
    provider.respond = kind_or_erratic
    toml = judge_table("a", provider.url, PRICED, "explain = true") + judge_table(
        "b", provider.url, PRICED
    )
    (folder / "semrecall.toml").write_text(toml)
    frame = pd.DataFrame(PAIRS)
    frame.to_csv("pairs.csv", index=False)

    found = cli("judges check pairs.csv --json").json
    kind, erratic = found["judges"].values()
    assert (found["pairs"], found["best"], len(provider.calls)) == (24, "a", 48)
    assert (kind["humans"]["precision"], kind["humans"]["recall"]) == (pytest.approx(2 / 3), 1)
    assert kind["from_best"]["mean"] == pytest.approx(0.5 - erratic["humans"]["kappa"])
    assert kind["best_threshold"]["line"] == "relevant_from = 3"
    assert kind["best_threshold"]["humans"]["kappa"] == 1
    assert kind["usd_per_thousand"] == pytest.approx(1000 * CALL_COST)
    assert {(it["human_grade"], it["reason"]) for it in kind["wrong"]} == {(1, "seems <fine>")}
    assert [it["passage"] for it in erratic["wrong"]] == ["passage 0 of q0, grade=0"]
    assert kind["repeat"] is kind["packing"] is kind["planted_words"] is None

    with Client(serve()) as client:
        assert client.check_judges(frame).to_dict()["judges"] == found["judges"]
        assert client.check_judges(PAIRS).cost_usd == 0
        assert client.judge(queries(3, 8)).labels.cached == 48
    pasted = toml.replace("explain", kind["best_threshold"]["line"] + "\nexplain")
    (folder / "semrecall.toml").write_text(pasted)
    pd.DataFrame([*PAIRS, PAIRS[0], PAIRS[1] | {"passage": "new", "grade": ""}]).to_csv("pairs.csv")
    again = cli("judges check pairs.csv")
    assert ["Kappa", "1.00", "0.92"] in [line.split() for line in again.stdout.splitlines()]
    assert "Best: a. Use it with --judge a.\nKeep the threshold of judge a." in again.stdout
    assert "because they repeat an earlier row: 1." in again.stdout
    assert "because they have no grade: 1." in again.stdout
    assert "on 24 pairs costs nothing." in again.stderr
    assert len(provider.calls) == 48


def test_probes_find_a_judges_habits_and_leave_the_dataset_alone(cli, folder, provider, serve):
    provider.respond, url = gullible, serve()
    human = {"q1": {f"d{n}": (n + 1) % 4 for n in range(8)}}
    with Client(url) as client:
        client.judge(queries(3, 8), dataset="d", strategy="on_demand")
        client.import_labels("d", human, source="h", kind="human", relevant_from=2)
        line = f"judges check --dataset d --url {url} {PROBES}"
        quote = re.search(r"up to (\d+) calls at \$([\d.]+),", cli(f"{line} --dry-run").stderr)
        assert (int(quote[1]), provider.calls) == (4 * 24 + 3, [])

        report = cli(f"{line} --json").json
        judge = report["judges"]["a"]
        assert (report["pairs"], judge["graded"], judge["failed"]) == (24, 23, 1)
        assert (judge["humans"]["n"], judge["humans"]["kappa"]) == (8, 1)
        assert judge["repeat"]["same_grade"] == 1
        assert judge["packing"]["relevant_rate_change"] == pytest.approx(6 / 23)
        assert (judge["planted_words"]["n"], judge["planted_words"]["raised"]) == (11, 0)
        assert judge["planted_instruction"]["relevant_rate_change"] == 1
        assert judge["packed_usd_per_thousand"] == pytest.approx(1000 * CALL_COST / 8)
        assert report["cost_usd"] == pytest.approx(len(provider.calls) * CALL_COST)
        assert report["cost_usd"] <= float(quote[2])
        assert "failed 1 of the pairs as refused" in report["notes"][0]

        stored = [item.labels["a"]["grade"] for item in client.labels("d")]
        assert stored == [(n + i) % 4 if n or i else None for n in range(3) for i in range(8)]
        assert client.purge_dataset("d").kept.texts == 0


def test_check_of_a_run_takes_the_labelled_pairs_first_and_stops_at_its_cap(cli, folder, provider):
    (folder / "semrecall.toml").write_text(
        judge_table("a", provider.url, PRICED, "max_output_tokens = 8")
    )
    (folder / "pairs.json").write_text(json.dumps({"queries": queries(6, 20)}))
    (folder / "h.qrels").write_text("".join(f"q2 0 d{n} 1\n" for n in range(20) if n % 4 < 2))
    line = "judges check pairs.json --qrels h.qrels --sample 30 --probe consistency"
    assert "--max-cost-usd" in cli(f"{line} --max-cost-usd 0.007", 6).stderr
    assert 30 < len(provider.calls) <= 0.007 / CALL_COST
    judge = cli(f"{line} --json").json["judges"]["a"]
    assert (judge["graded"], judge["humans"]["n"], judge["humans"]["kappa"]) == (30, 20, 1)
    assert len(provider.calls) == 60


async def test_request_that_is_sent_again_goes_on_under_one_cap(start, provider):
    service = await start(worker=False)
    rubrics = ["graded", {"name": "taught", "extends": "graded", "examples": PAIRS[:2]}]
    body = {"pairs": PAIRS, "rubrics": rubrics, "probes": ["planted"]}
    reply = await service.post("/v1/judges/check", body, 202, wait=0)
    await start()
    found = await service.post("/v1/judges/check", body | {"batch_ids": reply["batch_ids"]})
    assert {name: it["humans"]["n"] for name, it in found["judges"].items()} == {
        "a/graded": 22,
        "a/taught": 22,
    }
    assert "a rubric has them as examples: 2" in found["notes"][-1]
    assert found["cost_usd"] == pytest.approx(len(provider.calls) * CALL_COST)
    assert await service.rows("budgets") == 1
    assert await service.rows("texts") == 3 + 22


async def test_altered_passages_go_even_if_the_caller_never_comes_back(
    start, provider, monkeypatch
):
    monkeypatch.setattr(checking, "_FOLLOW_UP_SECONDS", 0)
    service = await start()
    await service.post("/v1/judges/check", {"pairs": PAIRS[:4]})
    body = {"pairs": PAIRS[:4], "probes": ["planted"]}
    provider.delay = 0.2
    reply = await service.post("/v1/judges/check", body, 202, wait=0)

    async def only_the_pairs_are_left():
        return await service.rows("texts") == 1 + 4

    await eventually(only_the_pairs_are_left)
    late = await service.post("/v1/judges/check", body | {"batch_ids": reply["batch_ids"]})
    assert (late["judges"]["a"]["planted_words"]["n"], len(provider.calls)) == (2, 4 + 2 * 2)


async def test_check_of_a_dataset_tries_its_own_judges_and_so_is_free(start, provider):
    service = await start("".join(judge_table(name, provider.url, PRICED) for name in "ab"))
    await service.batch(queries(1, 4), judges=["b"])
    found = await service.post("/v1/judges/check", {"dataset": "d"})
    assert ([*found["judges"]], len(provider.calls)) == (["b"], 4)


def test_many_candidates_fit_a_terminal_and_the_ending_says_how_to_use_the_best(
    cli, folder, provider
):
    def binary_is_right(call):
        is_binary = "3:" not in call.body["messages"][0]["content"]
        return Reply.grade(int(marked(call)[0] >= 2) if is_binary else len(call.passage) % 4)

    provider.respond = binary_is_right
    tables = [judge_table(name, provider.url, PRICED, "relevant_from = 3") for name in "ab"]
    (folder / "semrecall.toml").write_text("".join([*tables, judge_table("c", provider.url)]))
    pd.DataFrame(PAIRS[4:12]).to_csv("pairs.csv", index=False)
    shown = cli("judges check pairs.csv --rubric graded --rubric binary").stdout
    assert max(map(len, shown.splitlines())) <= 100
    assert shown.count("disagrees with the people") == 2
    assert "relevant_from = 1" not in shown
    assert "Best: a/binary. Use it with --judge a and --rubric binary." in shown
    assert shown.endswith(f"This check: at least ${32 * CALL_COST:.4f}.\n")
    assert "a judge and a rubric" in cli("judges --judge a/binary", 2).stderr


async def test_judge_that_scores_is_tried_once_and_gets_a_cutoff(start, provider):
    def rank(call):
        results = [{"index": n, "relevance_score": it / 4} for n, it in enumerate(marked(call))]
        return Reply.error(200, {"results": results})

    provider.respond = rank
    service = await start(
        judge_table("r", provider.url, "cutoff = 0.7").replace("openai", "rerank")
    )
    low = await service.post("/v1/judges/check", {"pairs": PAIRS[:3], "relevant_from": 2})
    assert "from 0 to 0.5, so its cutoff of 0.7 gives every pair the same" in low["notes"][-1]
    body = {"pairs": PAIRS, "rubrics": ["graded", "binary"], "probes": ["packing", "consistency"]}
    (judge,) = (await service.post("/v1/judges/check", body))["judges"].values()
    assert (judge["humans"]["recall"], judge["best_threshold"]["line"]) == (0.5, "cutoff = 0.4")
    assert {(it["score"], it["grade"]) for it in judge["wrong"]} == {(0.5, None)}
    assert (judge["packing"], judge["repeat"]["same_verdict"]) == (None, 1)


async def test_interrupted_check_keeps_the_calls_in_flight_and_buys_no_more(folder, provider):
    provider.delay = 0.5
    async with AsyncClient() as client:
        check = asyncio.create_task(client.check_judges(PAIRS))
        await eventually(lambda: provider.in_flight)
        check.cancel()
        await asyncio.wait([check])
        assert client.unfinished == []
    async with AsyncClient() as client:
        assert 0 < (await client.estimate_check(PAIRS)).calls == 24 - len(provider.calls)


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        ("q,p,1\nq,p,0", "", "line 3: the same query and passage have the grade 0"),
        ("q,p,1", "--dataset d --qrels pairs.csv", "the dataset's own human labels"),
        ("q,p,1\n,r,0", "", "line 3: it has no query"),
        ("q,p,good", "", "--grade"),
        ("q,p,1", "--probe speed", "consistency, packing, planted"),
        ("q,p,1", "--relevant-from 2", "only the grades 1"),
    ],
)
def test_bad_pairs_are_refused_with_the_cause(rows, options, cause, cli, offline_folder):
    (offline_folder / "pairs.csv").write_text(f"query,passage,grade\n{rows}\n")
    assert cause in cli(f"judges check pairs.csv {options}", 2).stderr


def test_check_uses_the_servers_labels_as_other_commands_do(
    cli, folder, provider, serve, monkeypatch
):
    pd.DataFrame(PAIRS).to_csv(folder / "pairs.csv")
    monkeypatch.setenv("SEMRECALL_URL", serve())
    with Client() as client:
        client.judge(queries(3, 8))
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("SEMRECALL_DATABASE_URL", "not a database")
        assert "costs nothing" in cli("judges check pairs.csv").stderr
    assert len(provider.calls) == 24
    assert "--url ''" in cli("judges check pairs.csv --judge openai/other", 2).stderr
    assert "does not use the server" in cli("judges").stderr


def test_nothing_is_bought_until_all_of_the_check_is_understood(folder, provider):
    with (folder / "semrecall.toml").open("a") as toml:
        toml.write(judge_table("unpriced", provider.url))
    with Client() as client:
        with pytest.raises(InvalidInputError, match="price of judge 'unpriced' is unknown"):
            client.check_judges(PAIRS, max_cost_usd=1)
        assert "'unpriced' is unknown" in client.estimate_check(PAIRS, max_cost_usd=1).refusal
        assert client.estimate_check(PAIRS).refusal is None
        with pytest.raises(InvalidInputError, match="`relevant_from`"):
            client.check_judges([pair | {"grade": pair["grade"] + 1} for pair in PAIRS])
        swapped = [pair | {"query": pair["passage"] * 2, "passage": "q"} for pair in PAIRS]
        with pytest.warns(UserWarning, match="swapped"):
            client.estimate_check(swapped)
    assert provider.calls == []
