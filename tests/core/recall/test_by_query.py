import numpy as np
import pytest

from semrecall.core.data.hits import run_from_hits
from semrecall.core.data.run import Ranking
from semrecall.core.recall.by_query import RecallsByQuery
from tests.core.common import draw_verdicts, evaluate, searches


@pytest.mark.parametrize("k", [3, 8])
def test_one_querys_figures_are_those_of_the_whole_run(k):
    rng = np.random.default_rng(k)
    truth, run = searches(rng, 200, 8, [0.2, 0.5, 0.505, 0.9])
    truth |= {"none": Ranking([]), "gap": Ranking(["d0", "-1", "d1"], [0.9, None, 0.5])}
    verdicts = draw_verdicts(rng, truth, [-1, 0, 1, 1]) | {"gap": np.int8([0, 0, 1])}
    whole = evaluate(truth, run, verdicts, "similarity", k=k, per_query=True)
    sides = (run_from_hits("", hits, "similarity") for hits in (truth, run))
    alone = RecallsByQuery(*sides, k, whole.tolerance)
    assert whole.tied_hits
    assert {q: alone.of(q, truth[q].ids, verdicts[q]) for q in truth} == whole.per_query
