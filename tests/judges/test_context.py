"""Servers whose context is full. The stand-ins reply as Ollama 0.24 and llama.cpp b9222 did."""

import asyncio
import json

import pytest

from semrecall.core.data.answers import Grade, Pair, Remedy
from semrecall.core.data.rubric import GRADED
from semrecall.judges.registry import open_judge
from semrecall.judges.retry import Pack
from tests.judges.common import PAIR, PRICES
from tests.loopback import Reply, grades_for, in_turn

OVERHEAD, ANSWER = 125, 8
"""Tokens of the rubric and the chat template, and of the reply."""


class Ollama:
    """Grades 3 if it read the whole prompt and 0 if not. To it, each word is a token.

    `halves` is what later versions do, by their source.
    """

    def __init__(self, server, context=4096, halves=False, tells_context=True, signs=True):
        self.context, self.halves, self.signs = context, halves, signs
        server.respond = self.respond
        if tells_context:
            other = {"name": "other:latest", "context_length": 131_072}
            loaded = [other, {"name": "m:latest", "context_length": context}]
            server.documents["/api/ps"] = {"models": loaded}

    def respond(self, call):
        read = OVERHEAD + len(call.body["messages"][-1]["content"].split()) - 1
        whole = read + ANSWER <= self.context
        if read > self.context:
            read = self.context - (self.context - 4) // 2 if self.halves else self.context
        written = min(ANSWER, call.body["max_tokens"])
        choice = {
            "message": {"content": grades_for(call, [3 * whole] * len(call.passages)).content},
            "finish_reason": "stop" if written == ANSWER else "length",
        }
        usage = {"prompt_tokens": read, "completion_tokens": written}
        signature = {"system_fingerprint": "fp_ollama"} if self.signs else {}
        return Reply.error(200, {"choices": [choice], "usage": usage, **signature})


def prompt_of(tokens, word="a"):
    return Pair("q", " ".join([word] * (tokens - OVERHEAD)))


def outcome(answer):
    return answer.grade if isinstance(answer, Grade) else answer.error


@pytest.mark.parametrize("context", [512, 4096, 5000])
@pytest.mark.parametrize("halves", [False, True])
@pytest.mark.parametrize("tells_context", [True, False])
async def test_ollama_gives_a_grade_exactly_when_prompt_and_answer_fit(
    context, halves, tells_context, judge_for, server
):
    Ollama(server, context, halves, tells_context)
    judge = judge_for(base_url=f"{server.url}/v1", max_passage_chars=100_000)
    around = [*range(context // 2, context // 2 + 4), *range(context - 14, context + 3)]
    for tokens in [200, *around, 3 * context]:
        answer = outcome(await judge.ask(prompt_of(tokens), GRADED))
        if tokens + ANSWER > context:
            assert answer == "too_long", tokens
        elif tokens + ANSWER + 4 <= context or tells_context:
            assert answer == 3, tokens


@pytest.mark.parametrize("word", ["a", "Donaudampfschifffahrt", "ภาษาไทย"])
async def test_prompt_that_fits_is_sent_once_however_many_bytes_a_token_has(
    word, judge_for, server
):
    Ollama(server)
    judge = judge_for(base_url=f"{server.url}/v1", max_passage_chars=100_000)
    assert (await judge.ask(prompt_of(4000, word), GRADED)).grade == 3
    assert len(server.calls) == 1


@pytest.mark.parametrize("signs", [True, False])
async def test_pack_that_ollama_cuts_is_halved_until_it_fits(signs, judge_for, server):
    Ollama(server, signs=signs)
    judge = await open_judge(judge_for(base_url=f"{server.url}/v1", pack=10).config)
    pack = Pack([Pair("q", "a " * 400)] * 10, size=10)
    await pack.judge(lambda pairs: judge.ask(pairs, GRADED))
    await judge.aclose()
    assert list(map(outcome, pack.answers)) == [3] * 10
    assert [len(call.passages) for call in server.calls][-3:] == [10, 5, 5]


@pytest.mark.parametrize("halves", [False, True])
async def test_cut_is_noticed_behind_a_gateway_that_hides_ollama(halves, judge_for, server):
    Ollama(server, halves=halves, tells_context=False, signs=False)
    judge = judge_for(prices=PRICES)
    for tokens, expected in [(2048, 3), (2050, 3), (3000, 3), (4100, "too_long")]:
        assert outcome(await judge.ask(prompt_of(tokens), GRADED)) == expected, tokens
    usage = (await judge.ask(prompt_of(2048), GRADED)).usage
    assert (usage.input_tokens, usage.output_tokens) == (2 * 2048 + ANSWER + 4, 2 * ANSWER)


async def test_count_too_low_to_be_true_is_a_cut(judge_for, server):
    server.respond = in_turn(Reply.grade(0, input_tokens=2000), Reply.grade(0, input_tokens=3100))
    judge, long = judge_for(), Pair("q", "cat " * 2900)
    assert [outcome(await judge.ask(long, GRADED)) for _ in range(2)] == ["too_long", 0]


async def test_doubt_that_the_second_request_cannot_settle_gives_no_grade(judge_for, server):
    doubtful = Reply.grade(0, input_tokens=4096)
    server.respond = in_turn(*[doubtful, Reply.error(503)] * 4)
    answer = await judge_for().ask(PAIR, GRADED)
    assert (answer.error, answer.usage.input_tokens) == ("server_error", 4 * 4096)


async def test_calls_that_fill_llama_cpps_context_together_are_retried_alone(judge_for, server):
    message = {"code": 500, "message": "Context size has been exceeded.", "type": "server_error"}
    full = Reply.error(500, json.dumps({"error": message}))
    server.delay = 0.01
    server.respond = lambda call: full if server.in_flight > 1 else Reply.grade(1)
    judge = judge_for()
    answers = await asyncio.gather(*(judge.ask(PAIR, GRADED) for _ in range(16)))
    assert list(map(outcome, answers)) == [1] * 16
    assert 16 < len(server.calls) <= 32

    server.respond, server.peak_in_flight = in_turn(Reply.grade(1)), 0
    await asyncio.gather(*(judge.ask(PAIR, GRADED) for _ in range(60)))
    assert server.peak_in_flight == 2

    server.respond = in_turn(full)
    assert (await judge.ask(PAIR, GRADED)).remedy is Remedy.RETRY
