"""A query's page reads only that query's labels, and shows the figures of the whole run."""

import pytest

from semrecall.core.arrays import defined
from semrecall.schemas.metrics import ScoreOptions
from semrecall.schemas.pages import QueryChoice
from semrecall.services.datasets.history import score_stored
from semrecall.services.pages.query import read_query
from semrecall.store.cache import labels
from semrecall.store.datasets import aligned_grades
from tests.harness import queries, query
from tests.web.common import read

D = "/v1/datasets/d"


async def store(service, name, **hits):
    run = {q: [f"d{rank}" for rank in ranks] for q, ranks in hits.items()}
    await service.call("PUT", f"{D}/runs/{name}", {"run": run})


@pytest.mark.parametrize("pool", [False, True])
async def test_figures_beside_a_baseline_are_those_of_the_whole_runs(service, pool):
    await service.batch(queries(4, 4), pool=pool)
    await store(service, "old", q0="0189", q1="3210", q2="6789")
    await service.batch([query("q1", [3, 0, 3, 2, 2]), query("q4", [2, 3])], strategy="on_demand")
    await store(service, "new", q0="1239", q1="0149", q2="0123", q3="3", q4="10")
    for query_id in "q0", "q1", "q2", "q3", "q4":
        k = None if pool else 4
        choice = QueryChoice(id=query_id, run="new", baseline="old", measure="nDCG@3", k=k)
        view = await read_query(service.context, "d", choice)
        options = ScoreOptions(measures=view.selection.measures, k=k)
        async with service.context.reading("d") as reading:
            whole = await score_stored(*reading, view.selection.stored, options, competing=False)
        for one in whole:
            assert [*view.lists.figures[one.stored.id]] == options.measures
            for name, shown in view.lists.figures[one.stored.id].items():
                own = one.scores[name].of_queries([query_id])
                bounds = defined(own.low[0]), defined(own.high[0])
                assert (shown.bounds or (shown.value,) * 2) == bounds, (query_id, name)
                assert shown.value == defined(own.value[0]) or name == "semantic_recall"


@pytest.mark.parametrize("pool", [False, True])
async def test_each_list_has_the_texts_and_verdicts_that_its_run_searched(service, pool):
    await service.batch([query("q", [3, 0])], pool=pool)
    await store(service, "old", q="01")
    await service.batch([query("q", [0, 2])], pool=pool)
    await store(service, "new", q="10")
    shown = {
        "old": "P@1 1.0000 1 3 relevant d0 {} passage 0 of q, grade=3",
        "new": "P@1 1.0000 1 2 relevant d1 {} passage 1 of q, grade=2",
    }
    for baseline, run in ("old", "new"), ("new", "old"):
        chosen = {"id": "q", "baseline": baseline, "run": run, "measure": "P@1"}
        page = await read(service, "/datasets/d/query", **chosen)
        assert shown[baseline].format("lost") in page
        assert shown[run].format("new") in page


async def test_new_label_makes_the_page_read_only_its_own_query_and_failed_ones(
    service, monkeypatch
):
    await service.batch(queries(3, 4))
    await store(service, "r", q0="0189", q1="0123", q2="0123")
    choice = QueryChoice(id="q0", baseline="r", measure="nDCG@3")
    assert (await read_query(service.context, "d", choice)).result.query.semantic_recall == 0
    await service.sql(
        """WITH gone AS (DELETE FROM labels USING candidate_lists AS list
                         WHERE query_id = 'q1' AND passage_hash = passage_hashes[1]
                         RETURNING judge_id, list.query_hash, passage_hash)
           INSERT INTO failures SELECT *, 'refused', '' FROM gone"""
    )
    await service.sql("UPDATE labels SET grade = 3")
    seen, real = set(), labels.read_grades

    def watched(connection, judges, lists):
        seen.update(ranked.query_id for ranked in lists)
        return real(connection, judges, lists)

    monkeypatch.setattr(labels, "read_grades", watched)
    monkeypatch.setattr(aligned_grades, "read", None)
    view = await read_query(service.context, "d", choice)
    assert (view.result.query.semantic_recall, seen) == (0.5, {"q0", "q1"})
    assert [failure.error for failure in view.heading.failures] == ["refused"]
