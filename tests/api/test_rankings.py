"""A large body's hits are parsed apart, with the same results and errors as a small one's."""

import json

from semrecall.api import bodies, rankings

GOOD = [{"id": "a", "score": 0.9}, {"id": 7, "score": 0.5}, {"id": 'é"\\,', "score": 0}]
PLAIN = [
    GOOD,
    GOOD[::-1],
    [],
    [{"id": "a"}, {"id": "a"}, {"id": -1}],
    [{"id": "a", "score": 1e39}],
    [{"id": "a", "score": 0.9}, {"id": "-1", "score": -3.5e38}],
    {"ids": ["a", 7], "scores": [0.9, 0.5]},
    {"ids": ["a"], "scores": None},
]
OTHER = [
    [{"id": "a", "score": 0.9}, {"id": "b"}],
    *([{"id": bad}] for bad in ("", "a\0", "\ud800", None, True, 1.5, 7.0, 10**30)),
    *([{"id": "a", "score": odd}] for odd in ("0.9", "x", True, float("nan"), 10**400)),
    [{"id": "a", "distance": 0.1}],
    {"ids": ["a"], "scores": [1, 2]},
    {"ids": ["a"], "score": [1]},
    {"a": 0.9},
    ["a"],
    None,
]


async def test_hits_give_the_same_reply_by_either_parser(start, monkeypatch):
    api, taken, pack = await start(worker=False), [], rankings._rankings
    monkeypatch.setattr(rankings, "_rankings", lambda raw: taken.append(pack(raw)) or taken[-1])

    async def check(body, path="/v1/metrics"):
        replies = []
        taken.clear()
        for large_from in 10**9, 0:
            monkeypatch.setattr(bodies, "_IN_A_THREAD_FROM", large_from)
            headers = {"Content-Type": "application/json"}
            reply = await api.client.post(path, content=body, headers=headers)
            replies.append((reply.status_code, reply.json()))
        assert replies[0] == replies[1], body
        return replies[0][0]

    base = {"truth": {"q": GOOD, "r": GOOD}, "run": {"q": GOOD}, "relevant": {"q": ["a"]}}
    base |= {"score_kind": "similarity", "per_query": True}
    for hits in PLAIN + OTHER:
        for side in "truth", "run":
            await check(json.dumps(base | {side: {"q": hits, "r": GOOD}}))
            assert len(taken) == 2 or hits not in PLAIN
    whole = json.dumps(base).encode()
    assert await check(whole) == await check(b"\xef\xbb\xbf" + whole) == 200
    for broken in whole[:-9], whole.replace(b'"a"', b'"\xff"'), b"[]", b"{}", b'{"run": 1, "x": 2}':
        assert await check(broken) == 422
    several = base | {"run": None, "baseline": {"q": GOOD}, "runs": {"x": {"q": GOOD[1:]}}, "k": 2}
    assert (await check(json.dumps(several), "/v1/compare"), len(taken)) == (200, 3)
