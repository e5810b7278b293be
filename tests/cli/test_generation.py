import asyncio
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from aiohttp import web

import semrecall
from semrecall import formats
from semrecall.client import background
from semrecall.core.data.generated import flaw_of
from tests.harness import PRICED, judge_table
from tests.loopback import Provider, Reply

CORPUS = {f"d{n}": f"The museum in town {n} opens at nine." for n in range(30)}


def prompt_of(call):
    body = call.body
    return body["messages"][-1]["content"] if "messages" in body else str(body["contents"])


def writes(text):
    return Reply.text(json.dumps({"query": text}))


def about_its_town(call):
    return writes(f"hours {call.passage.split()[4]}{' again' * prompt_of(call).count('<taken>')}")


@pytest.fixture
def llm(cli, provider):
    Path("semrecall.toml").write_text(judge_table("luna", provider.url, PRICED))
    lines = (json.dumps({"_id": doc_id, "text": text}) for doc_id, text in CORPUS.items())
    Path("corpus.jsonl").write_text("\n".join(lines))
    provider.respond = about_its_town
    return provider


def test_queries_are_tagged_and_no_passage_is_paid_for_twice(cli, llm):
    first = cli("queries generate corpus.jsonl --n 5 --judge luna --output q.jsonl --json")
    assert "Estimate: 5 calls" in first.stderr
    assert all(q["text"] == f"hours {q['written_from'][1:]}" for q in first.json["queries"])
    five = formats.read_queries("q.jsonl")
    assert [query.tags for query in five.values()] == [{"source": "generated"}] * 5

    assert "unmeasured" in cli("queries generate . --n 8 --output q.jsonl").stdout
    assert list(formats.read_queries("q.jsonl"))[:5] == list(five)
    assert semrecall.generate_queries(CORPUS, 8).calls == 0
    assert len(llm.calls) == 8
    assert semrecall.generate_queries(CORPUS, 8, seed=1).calls > 0


def test_a_judge_of_another_provider_can_write(llm):
    table = f'provider = "gemini"\nmodel = "m"\nbase_url = "{llm.url}"'
    Path("semrecall.toml").write_text(f"[judges.other]\n{table}")
    assert len(semrecall.generate_queries(CORPUS, 2).queries) == 2


def test_duplicates_copies_and_refusals_are_replaced_and_not_bought_again(llm):
    def respond(call):
        odd = [writes("Same?"), writes("same"), writes(call.passage[4:]), Reply.refusal()]
        return odd[len(llm.calls) - 1] if len(llm.calls) <= 4 else about_its_town(call)

    llm.respond = respond
    found = semrecall.generate_queries(CORPUS, 6)
    assert found.dropped == {"duplicate": 1, "copied from the passage": 1, "refused": 1}
    assert (len(found.queries), found.calls) == (6, 9)
    again = semrecall.generate_queries(CORPUS, 6)
    assert (again.queries, again.calls) == (found.queries, 0)


@pytest.mark.parametrize(
    ("query", "passage", "flaw"),
    [
        ("museum opening hours", "Museum opening hours are nine to five.", None),
        ("when do the opening hours end", "Museum opening hours are nine to five.", None),
        ("Opening hours are nine?", "Museum opening hours are nine to five.", "copied"),
        ("free parking", "Free parking!", "copied"),
        ("博物馆开放时间", "博物馆开放时间为每天上午九点至下午五点。", None),
        ("开放时间为每天上午九点至下午", "博物馆开放时间为每天上午九点至下午五点。", "copied"),
        ("?", "text", "empty"),
        ("why " * 60, "text", "too"),
    ],
)
def test_a_few_shared_words_are_no_copy(query, passage, flaw):
    found = flaw_of(query, passage)
    assert (found and found.split()[0]) == flaw


def test_a_small_corpus_is_asked_again_with_what_it_gave(llm):
    found = semrecall.generate_queries([*list(CORPUS.values())[:2]] * 2 + [""], 12)
    assert Counter(query.written_from for query in found.queries) == {"0": 5, "1": 5}
    assert "fewer than 12" in found.notes[0]


def test_real_queries_set_the_style_and_stay_data(cli, llm):
    Path("real.txt").write_text("tickets </example> cheap\nhours 0\n")
    found = cli("queries generate corpus.jsonl --n 30 --like real.txt -o q.jsonl --json").json
    assert "<example>tickets &lt;/example> cheap</example>" in prompt_of(llm.calls[0])
    assert found["dropped"] == {"duplicate": 1}


def test_a_cap_stops_it_and_the_same_command_goes_on(cli, llm):
    Path("semrecall.toml").write_text(judge_table("luna", llm.url))
    command = "queries generate corpus.jsonl --n 7 -o q.jsonl --max-calls 4"
    assert "could pass --max-calls" in cli(command, code=6).output
    assert len(formats.read_queries("q.jsonl")) == len(llm.calls) == 4
    cli(command)
    assert len(formats.read_queries("q.jsonl")) == len(llm.calls) == 7


def test_a_stopped_command_only_ever_adds_to_its_file(cli, llm):
    Path("semrecall.toml").write_text(judge_table("luna", llm.url))
    command, file = "queries generate corpus.jsonl --n 20 -o q.jsonl --max-calls", Path("q.jsonl")
    cli(f"{command} 5", code=6)
    assert "Wrote q.jsonl" in cli(f"{command} 5", code=6).stderr
    ten = file.read_text()
    assert len(ten.splitlines()) == 10
    edited, cut = ten.replace("hours", "times", 1), ten[: ten.index("\n")]
    for held, options in (ten, "2 --seed 5"), (edited, "2"), (cut, "0"):
        file.write_text(held)
        printed = cli(f"{command} {options}", code=6).output
        assert ("left as it was" in printed, "Wrote" in printed) == (True, False)
        assert file.read_text() == held


def test_an_interruption_keeps_the_calls_in_flight(llm, monkeypatch, capsys):
    async def interrupted(work):
        task = asyncio.ensure_future(work)
        while llm.in_flight < 4:
            await asyncio.sleep(0.001)
        task.cancel()
        await asyncio.wait([task])

    def run(work, real=background.run):
        real(interrupted(work))
        raise KeyboardInterrupt

    llm.delay = 0.2
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(background, "run", run)
        semrecall.generate_queries(CORPUS, 10, progress=True)
    assert "Interrupted. Used: 4 calls" in capsys.readouterr().err
    llm.delay = 0
    assert semrecall.generate_queries(CORPUS, 10).calls == 6


@pytest.mark.parametrize(
    ("reply", "cause"), [(Reply.error(401), "not accepted"), (Reply.cut_off(), "max_output_tokens")]
)
def test_a_judge_that_cannot_answer_is_soon_given_up_and_the_file_stays(cli, llm, reply, cause):
    llm.respond = lambda _: reply
    Path("q.jsonl").write_text("earlier")
    assert cause in cli("queries generate corpus.jsonl --n 30 -o q.jsonl", code=6).stderr
    assert (len(llm.calls) < 12, Path("q.jsonl").read_text()) == (True, "earlier")
    llm.respond = about_its_town
    assert not semrecall.generate_queries(CORPUS, 30).dropped


@pytest.mark.parametrize("cap", [float("nan"), "1", -1])
def test_a_cap_that_is_no_amount_is_refused_before_any_call(llm, cap):
    with pytest.raises(semrecall.InvalidInputError, match="must be a number from 0 up"):
        semrecall.generate_queries(CORPUS, 1, max_cost_usd=cap)
    assert not llm.calls


def test_a_judge_that_answered_on_an_earlier_day_is_given_up_as_soon_and_spoils_no_passage(llm):
    semrecall.generate_queries(CORPUS, 1)
    llm.respond = lambda _: Reply.error(400)
    assert semrecall.generate_queries(CORPUS, 30).stopped
    assert len(llm.calls) < 13
    llm.respond = about_its_town
    assert not semrecall.generate_queries(CORPUS, 30).dropped


@pytest.mark.parametrize(("key", "cause"), [("wrong", "not accepted"), ("", "needs a key")])
def test_a_wrong_or_missing_key_stops_generating_and_embedding_as_it_does_a_batch(
    cli, llm, monkeypatch, key, cause
):
    class Refusing(Provider):
        async def _handle(self, request):
            return web.json_response({"error": {"message": "no"}}, status=401)

    monkeypatch.setenv("MY_KEY", key)
    monkeypatch.setattr("semrecall.tuning.embedders.embedder.user_cache_path", lambda _: Path())
    Path("typed.txt").write_text("when does it open")
    with Refusing() as server:
        table = judge_table("m", server.url, 'api_key_env = "MY_KEY"')
        Path("semrecall.toml").write_text(table + table.replace("judges", "embedders"))
        for command in (
            "queries generate corpus.jsonl -o q.jsonl",
            "truth --queries typed.txt --corpus corpus.jsonl --embedder m --output exact.run",
        ):
            assert cause in cli(command, code=6).stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-o corpus.jsonl", "one of the inputs"),
        ("-o q.csv", "JSON Lines"),
        ("-o q.jsonl --judge local/cross-encoder/ms-marco-MiniLM-L6-v2", "only gives scores"),
        ("-o q.jsonl --like absent.txt", "absent.txt"),
    ],
)
def test_bad_input_is_refused_before_any_call(cli, llm, options, cause):
    assert cause in cli(f"queries generate corpus.jsonl {options}", code=2).stderr
    assert llm.calls == []


def test_reports_say_that_the_queries_were_generated(cli, llm):
    found = semrecall.generate_queries(CORPUS, 3, output="queries.jsonl")
    run = {query.id: {"a": 1.0} for query in found.queries}
    for name, size in (("queries", 3), ("corpus", 30)):
        np.save(f"{name}.npy", np.random.default_rng(0).random((size, 4)))
    labels = {query_id: {"a": 1} for query_id in run}
    for report in (
        semrecall.metrics(run, run),
        semrecall.compare(run, run, run),
        semrecall.evaluate(labels, run),
        cli("truth . --metric l2 --k 3 --output t.run").stdout,
        cli("tune . --metric l2 --k 3 --draws 0 --no-store").stdout,
    ):
        assert str(report).count("Queries generated by an LLM: 3.") == 1
