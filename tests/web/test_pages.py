"""What the pages say, read from their HTML alone."""

import asyncio
import re

import pytest
from pydantic import TypeAdapter

from semrecall.core.agreement.results import Agreement
from semrecall.core.wording import dollars
from semrecall.render.agreement import agreement_tables
from semrecall.render.table import Null
from semrecall.web import plots
from semrecall.web.charts import ticks_between
from semrecall.web.figures import Reasons, grade_keys
from tests.harness import CALL_COST, queries, query
from tests.loopback import Reply, marked_grade
from tests.processes import semrecall
from tests.web.common import read, run_of, scored_dataset, store_run, words

D = "/datasets/d"


async def test_dataset_page_scores_the_last_run_beside_the_others(service):
    await scored_dataset(service)
    page = await read(service, D)
    assert "Recall 0.5000 95% interval" in page
    assert "Semantic Recall 0.500" in page
    assert "coarse 1,000 0.500" in page
    assert "fine probes=8 8,000 0.7500 0.298–0.901 1.000" in page
    assert "question q0 q0 2 1 0.500 0.500 0.500" in page

    page = await read(service, D, run="fine", baseline="coarse", group_by="kind", find="Q3", k="")
    assert "Semantic Recall 1.000" in page
    assert "fine 0.5000 1.0000 +0.5000" in page
    assert " b 2 0.750" in page
    assert ("question q3" in page, "question q0" in page) == (True, False)
    assert "Recall 1.0000 95% interval" in await read(service, D, k=2)

    page = await read(service, D, k=50, cost="nope")
    assert "No run has the cost nope, so this goes by bytes. Top k is 4 and not 50" in page
    page = await read(service, f"{D}/query", id="q1", baseline="fine")
    assert "Baseline fine Recall 0.7500 Semantic Recall 1.0000" in page

    page = await read(service, f"{D}/query", id="q1", show="missed")
    assert "3 relevant missed d2" in page
    assert "4 not relevant missed d3" in page
    assert "passage 0 of q1" not in page
    assert "3. stranger-2" in page


async def test_page_advises_no_run_by_semantic_recall_if_few_queries_have_a_neighbor(service):
    await scored_dataset(service)
    assert "cannot pick" not in await read(service, D)
    labels = [
        {"query_id": q, "doc_id": d, "grade": 0} for q in ("q1", "q2", "q3") for d in ("d0", "d2")
    ]
    await service.post(f"/v1{D}/labels", {"source": "ann", "kind": "human", "labels": labels})
    page = await read(service, D)
    assert "by Recall, as Semantic Recall cannot pick a run. It is undecided: only 1 of" in page


async def test_other_runs_follow_a_new_label_and_a_run_stored_again(service):
    asked = await scored_dataset(service)
    assert "8,000 0.7500 0.298–0.901 1.000" in await read(service, D)
    relevant = [{"query_id": q["id"], "doc_id": "d3", "grade": 1} for q in asked]
    await service.post(f"/v1{D}/labels", {"source": "ann", "kind": "human", "labels": relevant})
    assert "8,000 0.7500 0.298–0.901 0.6667" in await read(service, D)
    await store_run(service, "fine", run_of(asked, set()), cost={"bytes": 8000})
    assert "8,000 1.0000 0.398–1.000 1.000" in await read(service, D, run="coarse")


async def test_agreement_page_narrows_to_a_tag_and_to_two_raters(panel, provider):
    def c_differs_on_q0(call):
        differs = call.model == "c" and "passage 1 of q0" in call.passage
        return Reply.grade(3) if differs else marked_grade(call)

    provider.respond = c_differs_on_q0
    await scored_dataset(panel)
    report = await panel.get("/v1/datasets/d/agreement")
    page = await read(panel, f"{D}/agreement")
    assert f"Fleiss' kappa {report['fleiss_kappa']:.3f}" in page
    assert "question q0 q0 4 1 83.3%" in page
    assert "passage 1 of q0, grade=0 not relevant disputed d1 rank 2 0 a 0 b 3 c" in page

    page = await read(panel, f"{D}/agreement", group_by="kind", value="b")
    assert "Fleiss' kappa 1.000" in page
    assert "question q0" not in page
    assert "question q0 q0 4 1" in await read(panel, f"{D}/agreement", group_by="kind", value="a")
    assert "a and b differ on 0 pairs" in await read(panel, f"{D}/agreement", a="b", b="a")
    assert "a and c differ on 1 pair" in await read(panel, f"{D}/agreement", a="a", b="c")


async def test_on_demand_dataset_is_unknown_until_bought_and_then_marked_as_biased(panel):
    asked = [query("q", [3, *[0] * 9])]
    await panel.batch(asked, strategy="on_demand")
    await store_run(panel, "r", run_of(asked, {9}))
    page = await read(panel, D)
    assert "Semantic Recall unknown Candidates that still lack labels (10) leave it" in page
    assert "Tolerant Recall unknown" in page
    assert "--dataset d --run r --k 10 --judge-missing" in page
    assert "No pair has two labels yet" in await read(panel, f"{D}/agreement")
    assert "undecided d0 rank 1 in the run" in await read(panel, f"{D}/query", id="q")

    await panel.post("/v1/datasets/d/metrics", {"run": "r", "judge_missing": True}, wait=60)
    page = await read(panel, D)
    assert "Semantic Recall 1.000" in page
    assert "question q q at least 1 0 0.900 1.000" in page
    assert "biased subset. The judges have labelled 20%" in await read(panel, f"{D}/agreement")


async def test_empty_states_say_what_to_do_next(service):
    assert "semrecall demo" in await read(service, "/")
    bare = [{"id": "q", "candidates": [{"id": "d0"}]}, {"id": "none", "candidates": []}]
    await service.batch(bare, judges=[])
    await service.batch(queries(2, 3), dataset="pooled", pool=True)
    assert "PUT /v1/datasets/d/runs/" in await read(service, D)
    assert "names two judges" in await read(service, f"{D}/agreement")
    assert "No text was given" in await read(service, f"{D}/query", id="q")
    assert "so it has no recalls" in await read(service, "/datasets/pooled")
    assert "Pooled candidates" in await read(service, "/datasets/pooled/query", id="q1")
    await store_run(service, "r", {"q": ["d0"]})
    service.client.cookies.set("semrecall_reviewer", "ann")
    assert "nothing to read" in await read(service, f"{D}/review")
    assert "The query has no candidates" in await read(service, f"{D}/query", id="none")
    for name in ("d", "pooled"):
        assert "Can the judges be believed?" in await read(service, f"/datasets/{name}/report")


async def test_runs_that_cannot_be_set_side_by_side_say_why(service):
    await scored_dataset(service)
    await service.batch([query("q0", [3, 0])])
    await store_run(service, "foreign", {"q0": ["x", "y"]})
    page = await read(service, D)
    assert "The run foreign cannot be scored. The run shares no document id" in page
    assert "fine revision 1 probes=8 0.7500" in page
    page = await read(service, D, run="fine")
    assert "Recall 0.750" in page
    assert "The dataset is now at revision 2" in page
    page = await read(service, f"{D}/compare", run="fine", baseline="foreign")
    assert "fine cannot be compared with foreign. With the baseline as the run" in page


async def test_caps_are_read_as_typed_or_refused_where_unclear(service):
    batch = await service.batch(queries(5, 20), 202, max_cost_usd=0)

    async def resume(**typed):
        path, own = f"/batches/{batch['id']}/resume", {"Origin": "http://127.0.0.1:8000"}
        return await service.client.post(path, data=typed, headers=own)

    for unclear in ("1,500", "1.000,50", "1 5", "-1", "nan"):
        assert "is not a clear amount" in (await resume(max_cost_usd=unclear)).text
    assert "is not a whole number" in (await resume(max_calls="1,5")).text
    for dollars_typed, calls_typed in [("0,000001", "1.000"), (" $0.000001", "1,000")]:
        assert (await resume(max_cost_usd=dollars_typed, max_calls=calls_typed)).status_code == 303
        found = await service.get(f"/v1/batches/{batch['id']}")
        assert (found["max_cost_usd"], found["max_calls"]) == (0.000001, 1000)

    await resume(max_cost_usd="0,01")
    left = (await service.wait(batch["id"]))["labels"]["pending"]
    assert 0 < left < 100
    assert f"the rest costs about {dollars(left * CALL_COST)}" in await read(service, "/")


async def test_verdict_is_the_pairs_own_however_many_runs_are_stored(service):
    asked = [query(f"q{n}", [3, 3]) for n in range(8)]
    await service.batch(asked)
    await store_run(service, "old", run_of(asked, set()))
    await store_run(service, "same", run_of(asked, set()))
    await store_run(service, "new", run_of(asked[:6], {1}) | run_of(asked[6:], set()))
    alone = await service.post(f"/v1{D}/compare", {"baseline": "old", "run": "new"})
    assert alone["verdict"].endswith("worse than old in semantic_recall (-0.3750, p = 0.032).")
    for path in ("compare", "report"):
        page = await read(service, f"{D}/{path}")
        assert alone["verdict"].replace("semantic_recall", "Semantic Recall") in page
        assert "0.032 0.063 corrected 0 6 worse" in page
        assert "1.000 0 0 same" in page


async def test_third_run_neither_moves_nor_blocks_a_comparison(service):
    asked = [query(f"q{n}", [3, 2, 0], tags={"kind": "ab"[n % 2]}) for n in range(4)]
    await service.batch(asked)
    await store_run(service, "old", {q["id"]: ["d0", "d1", "d2"] for q in asked})
    await store_run(service, "new", {q["id"]: ["d2", "d1", "d0"] for q in asked})
    await store_run(service, "misfit", {"q0": [["d0", 0.1], ["d1", 0.2]]}, score_kind="l2")
    later = [query(q["id"], [3, 2, 0, 3], tags={"kind": "z"}) for q in asked]
    await service.batch(later)
    await store_run(service, "later", run_of(later, set()))
    body = {"baseline": "old", "run": "new", "group_by": "kind"}
    alone = await service.post(f"/v1{D}/compare", body | {"measures": ["nDCG@3"]})
    found = alone["measures"]["nDCG@3"]
    page = await read(service, f"{D}/compare", measure="nDCG@3", **body)
    assert "new {baseline:.4f} {run:.4f} {mean:+.4f}".format(**found) in page
    assert f"b 2 {found['mean']:+.4f}" in page
    assert "misfit unknown" in page


async def test_query_that_got_worse_is_shown_at_the_comparisons_depth(service):
    await service.batch([query("q", [3] * 4)])
    await store_run(service, "old", {"q": ["d0", "d1", "d2", "d3"]})
    await store_run(service, "short", {"q": ["d0", "d1"]})
    page = (await service.client.get(f"{D}/compare")).text
    assert "question q q -0.5000" in words(page)
    link = re.search(r'href="([^"]*/query[^"]*)', page)[1].replace("&amp;", "&")
    assert "Run short Recall 0.5000" in await read(service, link)


async def test_run_without_a_cost_is_not_scored_on_queries_added_since(service):
    asked = [query(f"q{n}", [3, 3]) for n in range(4)]
    for name, known in ("old", asked[:2]), ("new", asked):
        await service.batch(known)
        await store_run(service, name, run_of(known, set()))
    page = await read(service, D, measure="P@2")
    assert "old revision 1 1.0000 0.158–1.000 1.0000 0.158–1.000 unknown 1.0000" in page


async def test_run_that_cannot_be_picked_is_off_the_line_and_keeps_its_name(service, monkeypatch):
    asked = [query(f"q{n}", [3, 3]) for n in range(4)]
    await service.batch(asked, score_kind="similarity")
    too_good = {q["id"]: [["x", 0.99], ["d0", 0.9]] for q in asked}
    await store_run(service, "by-semantic_recall", too_good, cost={"ms": 1})
    await store_run(service, "exact", run_of(asked, set()), cost={"ms": 2})
    picks = await service.post(f"/v1{D}/pick", {"target": 0.95})
    assert [run["cost"] for run in picks["frontier"]] == [2]
    drawn = {}
    monkeypatch.setattr(plots, "lines", lambda title, series, _: drawn.update({title: series}))
    page = await read(service, D, measure="recall")
    (line,) = (one for one in drawn["Recall against cost"] if one.kind == "recall")
    assert [point.x for point in line.points] == [2]
    assert " by-semantic_recall cannot be picked" in page


async def test_failed_hit_outside_the_candidates_is_not_said_to_be_bought(service, provider):
    await service.batch([query("q", [3])])
    hit = query("q", []) | {"candidates": [{"id": "x", "text": "outside"}]}
    await service.post(f"/v1{D}/hits", {"queries": [hit]})
    provider.respond = lambda _: Reply.refusal()
    asked = {"run": {"q": ["x", "d0"]}, "measures": ["P@2"], "judge_missing": True}
    await service.post(f"/v1{D}/evaluate", asked, wait=60)
    assert "1 label failed" in await read(service, "/")
    assert "hits from outside the candidates" in await read(service, f"{D}/failed")


async def test_history_leaves_a_gap_at_an_unknown_version_and_compare_explains_it(service):
    asked = [query(f"q{n}", [3, 3]) for n in range(8)]
    await service.batch(asked, strategy="on_demand")
    for ms, missed in enumerate((set(), set(), {1})):
        await store_run(service, "r", run_of(asked, missed), cost={"ms": ms})
    known = [{"query_id": q["id"], "doc_id": "d0", "grade": 1} for q in asked]
    await service.post(f"/v1{D}/labels", {"source": "ann", "kind": "human", "labels": known})
    page = await read(service, f"{D}/compare")
    assert "r is undecided against r@2 in Semantic Recall" in page
    assert "worse than it in recall (-0.5000" in page
    assert "--baseline r@2 --run r --measure semantic_recall --k 2 --judge-missing" in page

    for ms in range(2):
        await store_run(service, "r", run_of(asked, set()), cost={"ms": ms})
    html = (await service.client.get(f"{D}/history")).text
    lines = [chart.count('class="line ') for chart in html.split("<svg")[1:3]]
    assert lines == [1, 2 + 1]  # Recall's line; Semantic Recall's two, and the bar between them
    changed = await service.client.get(f"{D}/compare", params={"run": "r@3", "baseline": "r@2"})
    assert re.findall(r'"row">\s*<a[^>]*><bdi>(.*?)<', changed.text) == ["r@3"]


async def test_bad_addresses_get_a_page_that_names_the_cause(service):
    await scored_dataset(service)
    for path, status, cause in [
        ("/datasets/none", 404, "No dataset is named 'none'"),
        (f"{D}?run=none", 404, "no run named 'none'"),
        (f"{D}?target=90", 422, "must be a fraction up to 1"),
        (f"{D}?k=0", 422, "k: Input should be greater"),
        (f"{D}/report?measure=ndgc", 422, "try nDCG"),
        (f"{D}/report?group_by=none", 422, "the tags are kind"),
        (f"{D}/query?id=none", 404, "has no query 'none'"),
        (f"{D}/query?id=%00", 422, "NUL"),
        (f"{D}/agreement?a=a&b=none", 404, "not two sources"),
        (f"{D}/agreement?group_by=kind&value=none", 404, "is 'none'"),
        ("/?batches=x", 422, "Cursor"),
    ]:
        assert cause in await read(service, path, status)


async def test_accuracy_and_judge_error_appear_with_a_random_sample(service):
    asked = queries(10, 8)
    await service.batch(asked)
    await store_run(service, "r", run_of(asked, {6, 7}))
    assert "Allowing for judge error: unknown" in await read(service, D)
    assert "Unknown so far" in await read(service, f"{D}/agreement")
    sample = [
        {"query_id": q["id"], "doc_id": c["id"], "grade": int(c["text"][-1]) * (c["id"] != "d2")}
        for q in asked[:9]
        for c in q["candidates"]
    ]
    source = {"source": "people", "kind": "human", "relevant_from": 2, "random_sample": True}
    await service.post("/v1/datasets/d/labels", source | {"labels": sample})
    low, high = (await service.post("/v1/datasets/d/metrics", {"run": "r"}))["judge_error"]["ci95"]
    assert f"Allowing for judge error {low:.3f} to {high:.3f}" in await read(service, D)
    judge = (await service.get("/v1/datasets/d/agreement"))["accuracy"]["judges"]["a"]
    assert f"a 72 {judge['accuracy']:.3f}" in await read(service, f"{D}/agreement")

    # Somebody with a few odd labels counts for those alone, on the page and in the terminal.
    few = [{"query_id": "q9", "doc_id": f"d{n}", "grade": int(n % 4 < 2)} for n in range(4)]
    await service.post(f"/v1{D}/labels", {"source": "ann", "kind": "human", "labels": few})
    report = TypeAdapter(Agreement).validate_python(await service.get(f"/v1{D}/agreement"))
    printed = agreement_tables(report)[0]
    assert printed.header[-1] == "Kappa with people"
    shown = re.search(r"Wrong a 76 (\S+ ){8}(\S+)", await read(service, f"{D}/agreement"))[2]
    assert printed.rows[0][-1] == shown
    assert float(shown) > 0.5 > min(pair.kappa for pair in report.pairs)


async def test_report_command_writes_the_same_in_process_and_from_a_server(
    start, serve, database_url, tmp_path
):
    api = await start()
    await scored_dataset(api)

    def report(*options, **settings):
        arguments = ("report", "--dataset", "d", "--run", "fine", *options)
        arguments += ("--target", "0.7", "--measure", "recall")
        return asyncio.to_thread(semrecall, *arguments, cwd=tmp_path, data_dir=tmp_path, **settings)

    here, there = await asyncio.gather(
        report(database_url=database_url), report("--url", serve(api), "-o", "-")
    )
    assert (here.returncode, there.returncode) == (0, 0), here.stderr + there.stderr
    written = words((tmp_path / "d.html").read_text()).partition(" UTC ")[2]
    assert "Semantic Recall 1.000" in written
    assert "The cheapest run that reaches 0.7 Recall fine" in written
    assert written == words(there.stdout).partition(" UTC ")[2]


def test_null_is_unknown_with_its_reason_and_a_small_cost_is_not_zero():
    why = Reasons()
    assert why.number(0.0, "unused") == "0.000"
    assert words(why.cell(Null("no <labels>")) + why.notes()) == "unknown No <labels>."
    assert [dollars(x) for x in (0, 1e-6, 0.0123, 1234.5)] == [
        *("$0.00", "under $0.0001", "$0.0123", "$1,234.50")
    ]


def test_grades_without_a_digit_get_letters_that_neither_skip_nor_undo():
    assert grade_keys([-1, 0, 9, 10]) == {-1: "a", 0: "0", 9: "9", 10: "b"}
    assert not {"s", "u"} & set(grade_keys(range(101)).values())


@pytest.mark.parametrize(("low", "high"), [(0, 1), (0.492, 1), (0.98, 1), (0, 0), (5, 5), (0, 7e9)])
def test_ticks_are_few_and_cover_both_ends(low, high):
    ticks = ticks_between(low, high)
    assert ticks[0] <= low <= high <= ticks[-1]
    assert 2 <= len(set(ticks)) <= 7
