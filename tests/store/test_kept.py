"""Nothing that a process keeps between requests outlives a change, whoever makes it."""

import re
import subprocess
import sys

import pytest

from semrecall.services.backup import back_up, restore
from semrecall.store import kept
from semrecall.store.datasets import aligned_grades
from tests.harness import PRICED, judge_table, queries, query

D = "/v1/datasets/d"


def run(*ranks):
    return {"run": {f"q{n}": [f"d{rank}" for rank in ranks] for n in range(3)}}


async def figures(api):
    both = {"baseline": "r", "measures": ["semantic_recall", "nDCG@4"], **run(3, 2, 8, 9)}
    pages = [await api.client.get(f"/datasets/d{page}") for page in ("", "/query?id=q1", "/report")]
    assert [page.status_code for page in pages] == [200] * 3
    return [
        await api.post(f"{D}/metrics", {"run": "r", "per_query": True}),
        await api.post(f"{D}/compare", both),
        await api.get(f"{D}/agreement"),
        *(re.findall(r"\d\.\d+", re.sub("<[^>]*>", " ", page.text)) for page in pages),
    ]


async def test_no_figure_is_stale_after_any_change(start, provider, monkeypatch, tmp_path):
    api = await start("".join(judge_table(name, provider.url, PRICED) for name in "ab"))
    monkeypatch.setattr(kept, "forget", lambda: None)  # as if another process made the changes
    monkeypatch.setattr(kept, "_entries", {})
    seen = [None]

    async def check(change):
        warm, entries = await figures(api), kept._entries
        kept._entries = {}
        await api.sql("DELETE FROM aligned_grades")
        assert warm == await figures(api), change
        assert warm != seen[-1], change
        kept._entries = entries
        seen.append(warm)

    async def create(lists, **settings):
        await api.batch(lists, score_kind="similarity", **settings)
        await api.call("PUT", f"{D}/runs/r", run(0, 1, 2, 9))

    await create(queries(3, 4), strategy="on_demand")
    await check("the start")
    await api.batch(queries(2, 4), dataset="other")
    await check("labels that another dataset bought")
    await api.sql(
        """INSERT INTO failures SELECT judges.id, query_hash, passage_hashes[4], 'refused', ''
           FROM candidate_lists, judges WHERE query_id = 'q2'"""
    )
    await check("a failure")
    await api.batch(queries(3, 4))
    await check("the other labels")
    await api.sql(
        "UPDATE labels SET grade = 3 - grade WHERE judge_id = (SELECT min(id) FROM judges)"
    )
    await check("a writer that knows nothing of stamps")
    await api.call("PATCH", D, {"rubric": {"name": "graded", "relevant_from": 3}})
    await check("the threshold")
    await api.call("PATCH", D, {"panel": ["a"]})
    await check("the panel")
    for grade in 3, 0:
        rows = [{"query_id": "q1", "doc_id": "d3", "grade": grade}]
        source = {"source": "s", "kind": "human", "scale": [0, 1, 2, 3], "relevant_from": 2}
        await api.post(f"{D}/labels", source | {"labels": rows})
        await check("an import")
    for undone in False, True:
        ann = {"reviewer": "ann"}
        if undone:
            await api.post(f"{D}/review/undo", ann)
        else:
            pair = (await api.post(f"{D}/review/next", ann))["pair"]
            ids = {key: pair[key] for key in ("query_id", "doc_id")}
            await api.post(f"{D}/review/answer", ann | ids | {"grade": 3})
        await check("a review")
    await api.call("PUT", f"{D}/weights", {"weights": {"q0": 5, "q1": 1, "q2": 2}})
    await check("the weights")
    await api.call("PATCH", D, {"consensus": "calibrated"})
    await check("the consensus")
    await api.call("PUT", f"{D}/runs/r", run(3, 0, 8, 9))
    await check("a run's next version")
    await back_up(api.context, tmp_path / "backup")
    at_backup = seen[-1]
    await create([query("q1", [3, 3, 3, 0])])
    await check("a revision")
    await api.call("DELETE", D)
    await create(queries(3, 4)[::-1], rubric="binary")
    await check("a new dataset of that name, with another rubric")
    for name in "d", "other":
        await api.call("DELETE", f"/v1/datasets/{name}", purge=True)
    await restore(api.context, tmp_path / "backup")
    await check("a restore")
    assert seen[-1] == at_backup
    await create([query("q1", [0, 0, 3, 3])])
    await check("another revision under a number that was used before the restore")
    await api.sql("DELETE FROM labels WHERE grade = 3")
    await check("lost labels")

    kept._entries = {}
    monkeypatch.setattr(aligned_grades, "read_grades", None)  # a new process reads the copy
    assert await figures(api) == seen[-1]


async def test_review_draws_from_todays_lists_after_a_restore(service, monkeypatch, tmp_path):
    monkeypatch.setattr(kept, "forget", lambda: None)
    await service.batch(queries(1, 2), dataset="d")
    await back_up(service.context, tmp_path / "backup")
    for query_id in "before", "after":
        await service.batch([query(query_id, [0, 3])], dataset="d", replace=True)
        drawn = await service.post(f"{D}/review/next", {"reviewer": "ann"})
        assert drawn["pair"]["query_id"] == query_id
        await service.call("DELETE", D, purge=True)
        await restore(service.context, tmp_path / "backup")


_FORK = """
import os, signal, threading
from semrecall.store import kept

kept._lock.acquire()
threading.Timer(0.2, kept._lock.release).start()
if os.fork() == 0:
    signal.alarm(10)
    kept.forget()
    os._exit(0)
assert os.wait()[1] == 0
"""


def test_process_that_forks_while_another_thread_keeps_a_value_goes_on():
    subprocess.run([sys.executable, "-W", "ignore", "-c", _FORK], check=True, timeout=60)


async def test_the_longest_unused_values_make_room(monkeypatch):
    monkeypatch.setattr(kept, "_entries", {})
    monkeypatch.setattr(kept, "MOST_BYTES", 10)
    loaded = []

    async def get(key, size=4):
        async def load():
            loaded.append(key)

        await kept.get(key, (), load, lambda _: size)

    for key in "abacab":
        await get(key)
    await get("huge", 11)
    await get("a")
    assert (loaded, [*kept._entries]) == ([*"abcb", "huge"], ["b", "a"])


@pytest.mark.parametrize(("versions", "is_kept"), [((1, 1), True), ((1, 2), False)])
async def test_value_that_changed_while_it_was_read_is_not_kept(monkeypatch, versions, is_kept):
    monkeypatch.setattr(kept, "_entries", {})
    left = iter(versions)

    async def version():
        return next(left)

    async def load():
        return "value"

    assert await kept.get("key", version, load, len) == "value"
    assert bool(kept._entries) == is_kept
