import numpy as np
import polars as pl
import pytest

from semrecall.core.data import pairs
from semrecall.core.data.pairs import ABSENT, Pairs

COLUMNS = {
    "integers": np.array,
    "Python's strings": lambda ids: np.array(list(map(str, ids)), dtype=object),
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
