import json

import numpy as np
import polars as pl
import pytest

from semrecall.core.data import packed, pairs
from semrecall.core.data.ids import are_empty, as_texts
from semrecall.core.data.packed import PackedIds, join_ids
from semrecall.core.data.pairs import ABSENT, Pairs

COLUMNS = {
    "integers": np.array,
    "Python's strings": lambda ids: np.array(list(map(str, ids)), dtype=object),
    "bytes": lambda ids: np.array(ids).astype("S2"),
    "wider bytes": lambda ids: np.array(ids).astype("S9"),
    "polars' strings": lambda ids: pl.Series(list(map(str, ids))),
}


@pytest.mark.parametrize("collide", [False, True])
@pytest.mark.parametrize("theirs", COLUMNS)
@pytest.mark.parametrize("ours", COLUMNS)
def test_pairs_are_found_as_in_a_dictionary(monkeypatch, ours, theirs, collide):
    if collide:
        real = pairs.hashes
        monkeypatch.setattr(pairs, "hashes", lambda ids, seed: real(ids, seed) * min(seed, 1))
    queries, docs = np.random.default_rng(0).integers([[[3]], [[30]]], size=(2, 2, 50)).tolist()
    known = Pairs(["a", "b", "c"], np.array(queries[0]), COLUMNS[ours](docs[0]))
    wanted = Pairs(["c", "x", "a"], np.array(queries[1]), COLUMNS[theirs](docs[1]))
    listed = list(map(known.at, range(50)))

    assert known.firsts.tolist() == list(map(listed.index, listed))
    for row, found in enumerate(known.rows_of(wanted).tolist()):
        assert wanted.at(row) not in listed if found == ABSENT else listed[found] == wanted.at(row)


@pytest.mark.parametrize(
    "odd", ["0", "-1", "007", "-0", "-2", "+7", "1 2", "1,2", "9" * 19, "7\n", '","', "é", "x" * 65]
)
def test_packed_ids_stay_what_they_were_whichever_way_they_are_held(monkeypatch, odd):
    monkeypatch.setattr(packed, "_LISTS_AT_ONCE", 1)
    lists = [["7", "9" * 18], [], [odd, "12"]]
    encode = json.JSONEncoder(ensure_ascii=False, separators=",:").encode
    column = join_ids([PackedIds(encode(ids).encode(), len(ids)) for ids in lists])
    assert as_texts(column) == ["7", "9" * 18, odd, "12"]
    assert are_empty(column).tolist() == [False, False, odd == "-1", False]
    wanted = Pairs(["q"], np.zeros(3, np.int64), np.array(["12", odd, "70"], object))
    assert Pairs(["q"], np.zeros(4, np.int64), column).rows_of(wanted).tolist() == [3, 2, ABSENT]
