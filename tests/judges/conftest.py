import asyncio

import google.auth
import pytest

from semrecall.judges import retry
from semrecall.judges.config import JudgeConfig
from semrecall.judges.registry import open_judge
from semrecall.judges.retry import Pack
from tests.judges.common import KEY
from tests.loopback import Provider


@pytest.fixture
def server(monkeypatch):
    def search(*args, **kwargs):
        pytest.fail("Google's credential search calls a metadata address, and must never run")

    monkeypatch.setattr(google.auth, "default", search)
    monkeypatch.setattr(retry, "FIRST_BACKOFF", 0.001)
    with Provider() as provider:
        yield provider


@pytest.fixture
async def judge_for(server, monkeypatch):
    """Opens judges of any provider on the loopback server, with a dummy key."""
    monkeypatch.setenv("JUDGE_KEY", KEY)
    opened = []

    def open_one(provider="openai", **settings):
        usual = {"model": "m", "base_url": server.url, "api_key_env": "JUDGE_KEY"}
        opened.append(Retrying(JudgeConfig(provider=provider, **usual | settings)))
        return opened[-1]

    yield open_one
    for retrying in opened:
        if retrying.judge:
            await retrying.judge.aclose()


class Retrying:
    """A judge under the retry policy, as a worker uses it."""

    def __init__(self, config):
        self.config, self.judge, self.opening = config, None, asyncio.Lock()

    async def ask(self, pair, rubric, sleep=asyncio.sleep):
        async with self.opening:
            self.judge = self.judge or await open_judge(self.config)
        pack = Pack([pair])
        await pack.judge(lambda pairs: self.judge.ask(pairs, rubric), sleep)
        return pack.answers[0]
