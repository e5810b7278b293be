"""The pages that a decision rests on, in headless Chromium, and a crawl of them all."""

import re
from collections import deque
from html.parser import HTMLParser
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
import pytest_asyncio
from playwright.async_api import expect

from tests.harness import queries, query
from tests.loopback import Reply, marked_grade
from tests.web.common import begin_review, fits, follow, press, run_of, store_run, words

pytestmark = pytest.mark.asyncio(loop_scope="module")
LONG = "a-very-long-name-" * 6


async def visit(tab, site, path, **params):
    reply = await tab.goto(f"{site.url}/datasets/{path}?{urlencode(params)}")
    assert reply.status == 200


def row(tab, table, name):
    found = tab.get_by_role("region", name=table, exact=True).locator("tbody tr")
    return found.filter(has=tab.locator("th bdi", has_text=re.compile(f"^{re.escape(name)}$")))


async def cells(tab, table, name):
    """Without the small print."""
    return [
        text.split("\n")[0] for text in await row(tab, table, name).locator("td").all_inner_texts()
    ]


async def download(tab):
    async with tab.expect_download() as started:
        await tab.get_by_role("link", name="Download report").click()
    return words((await (await started.value).path()).read_text())


async def add_people(site, dataset, asked, grade):
    labels = [
        {"query_id": q["id"], "doc_id": c["id"], "grade": grade(q, c)}
        for q in asked
        for c in q["candidates"]
    ]
    source = {"source": "ann", "kind": "human", "relevant_from": 2, "random_sample": True}
    await site.post(f"/v1/datasets/{dataset}/labels", source | {"labels": labels})


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def tagged(site):
    """`new` loses a relevant hit on the queries of kind b. People call every d0 not relevant."""
    tags = {f"tag-{n:02}": "x" for n in range(14)}
    asked = [query(f"q{n:02}", [3, 0, 2, 2], tags=tags | {"kind": "ab"[n % 2]}) for n in range(20)]
    asked[1]["text"] += " " + "long" * 100
    await site.batch(asked, dataset="tagged", score_kind="similarity")
    await add_people(site, "tagged", asked, lambda q, c: 2 * (c["id"] in ("d2", "d3")))
    worse = run_of(asked[::2], {1}) | run_of(asked[1::2], {3})
    for name, hits, cost in [
        ("old", run_of(asked, set()), 9),
        ("new", run_of(asked, {2, 3}), 1),
        ("new", worse, 2),
        (LONG, run_of(asked, {1}), 5),
    ]:
        await store_run(site, name, hits, "tagged", cost={"ms": cost}, params={"index": LONG})
    return asked


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def unjudged(site):
    asked = [query(f"u{n}", [3, 2, 0, 0]) for n in range(6)]
    await site.batch(asked, dataset="unjudged", strategy="on_demand")
    await store_run(site, "old", run_of(asked, set()), "unjudged", cost={"ms": 2})
    hits = run_of(asked[:4], {0}) | run_of(asked[4:], set())
    await store_run(site, "new", hits, "unjudged", cost={"ms": 1})


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def pooled(site):
    asked = [query(f"p{n}", [3, 0, 0], tags={"kind": "ab"[n % 2]}) for n in range(4)]
    await site.batch(asked, dataset="pooled", pool=True)
    best = {q["id"]: ["d0", "d1"] for q in asked}
    await store_run(site, "bm25", best, "pooled", cost={"ms": 1})
    await store_run(site, "dense", best | {"p1": ["d2", "d0", "unseen"]}, "pooled", cost={"ms": 2})


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def revised(site):
    """Revision 2 has `second`, and revision 3 a query and a tag that no run has seen."""
    asked = queries(3, 4, "r")
    await site.batch(asked[:2], dataset="revised")
    await store_run(site, "first", run_of(asked[:2], {3}), "revised", cost={"ms": 1})
    await site.batch(asked[2:], dataset="revised")
    await store_run(site, "second", run_of(asked, {0}), "revised", cost={"ms": 2})
    late = [query("late", [3, 0], tags={"fresh": "yes"})]
    await site.batch(late, dataset="revised")
    await add_people(site, "revised", late, lambda q, c: 0)


async def test_dataset_opens_on_the_pick_among_all_of_thirty_runs(tab, site):
    asked = [query(f"s{n}", [3, 3, 3, 0]) for n in range(3)]
    await site.batch(asked, dataset="sweep", score_kind="similarity")
    for n in range(30):
        hits = run_of(asked, {2, 3} if n < 2 else {3} if n < 20 else set())
        await store_run(site, f"run-{n}", hits, "sweep", cost={"ms": n + 1})
    picks = await site.post("/v1/datasets/sweep/pick", {"target": 0.95})
    await visit(tab, site, "sweep")
    assert picks["best"]["semantic_recall"]["run"] == "run-2"
    await expect(tab.locator("#answer .value")).to_have_text("run-2")
    await expect(tab.locator("#answer")).to_be_in_viewport()
    await expect(tab.locator("#answer")).to_contain_text("The pick by Recall run-20")
    names = [f"run-{n}" for n in range(30)]
    assert await tab.locator("#runs tbody th bdi").all_inner_texts() == names
    hints = await tab.locator("#frontier .dots title").all_text_contents()
    assert {hint.split()[0] for hint in hints} == {*names}

    await tab.get_by_label("Target", exact=True).fill("60%")
    await press(tab, "Enter")
    await follow(tab, "run-0")
    report = await download(tab)
    assert "The cheapest run that reaches 0.6 Semantic Recall run-0" in report
    assert all(f" {name} {n + 1} " in report for n, name in enumerate(names))
    assert "The run run-0" in report


async def test_a_held_out_figure_says_which_runs_it_covers(tab, site, tagged):
    await visit(tab, site, "tagged", target=0.6)
    await expect(tab.locator("#answer")).to_contain_text("3 stored runs for a target of 0.6")


async def test_runs_on_either_side_of_a_target_differ_and_weights_are_named(tab, site):
    asked = [query(name, [3, 3]) for name in ("w", "generated-1")]
    await site.batch(asked, dataset="close")
    hits = run_of(asked[:1], set()) | run_of(asked[1:], {1})
    await store_run(site, "r", hits, "close", cost={"ms": 1})
    for share, shown in [(0.2008, "0.8996"), (0.2, "0.9000"), (0.20004, "0.89998")]:
        weights = {"weights": {"w": 1 - share, "generated-1": share}}
        await site.call("PUT", "/v1/datasets/close/weights", weights)
        await visit(tab, site, "close", target=0.9)
        assert (await cells(tab, "Runs", "r"))[1] == shown
        await expect(tab.locator('[data-figure="Recall"] .value')).to_have_text(shown)
    await expect(tab.locator("#about-queries")).to_contain_text("The queries have weights")
    await expect(tab.locator("#about-queries")).to_contain_text("generated by an LLM: 1")


async def test_partial_run_is_marked_and_a_shallow_baseline_refused(tab, site):
    asked = [query(f"m{n}", [3] * 10) for n in range(7)]
    await site.batch(asked, dataset="uneven")
    whole = run_of(asked, set())
    shallow = {name: hits[:2] for name, hits in whole.items()}
    for cost, (name, hits) in enumerate(
        {"shallow": shallow, "part": run_of(asked[:3], set()), "whole": whole}.items()
    ):
        await store_run(site, name, hits, "uneven", cost={"ms": cost})
    await visit(tab, site, "uneven")
    await expect(row(tab, "Runs", "part")).to_contain_text("lacks 4 queries")
    await expect(tab.locator("#frontier svg .partial title")).to_contain_text("part at 1: 0.4286")
    await expect(row(tab, "Runs", "shallow")).to_contain_text("only 2 hits deep")

    await follow(tab, "Compare")
    await expect(tab.locator("#verdict")).to_contain_text("whole cannot be compared with shallow")
    await expect(tab.locator("#verdict")).to_contain_text("Set Top k to 2")
    await tab.get_by_label("Top k").fill("2")
    await press(tab, "Enter")
    assert (await cells(tab, "Runs against the baseline", "whole"))[2] == "+0.0000"
    await visit(tab, site, "uneven/compare", baseline="part")
    await expect(row(tab, "Runs against the baseline", "shallow")).to_contain_text("2 hits deep")
    await expect(row(tab, "Runs against the baseline", "whole")).to_contain_text("could hide a")
    await visit(tab, site, "uneven/compare", baseline="whole")
    await expect(row(tab, "Runs against the baseline", "part")).to_contain_text("lacks 4 queries")


async def test_unjudged_dataset_says_unknown_and_never_zero(tab, site, unjudged):
    await visit(tab, site, "unjudged")
    await expect(tab.locator("#answer")).to_contain_text("This goes by Recall")
    await visit(tab, site, "unjudged", measure="semantic_recall")
    await expect(row(tab, "Runs", "new")).to_contain_text(re.compile(r"unknown\d\s*bounds 0.\d+–1"))
    await expect(tab.locator("#frontier svg .undecided title").first).to_contain_text("new at 1")

    await follow(tab, "Compare")
    assert (await cells(tab, "Runs against the baseline", "new"))[5].startswith("unknown")
    await expect(tab.locator("#worse")).to_contain_text("Missing labels leave 4 queries open")
    await tab.get_by_label("Measure").select_option("recall")
    await follow(tab, "Show", "button")
    assert (await cells(tab, "Runs against the baseline", "new"))[5] == "4"
    await follow(tab, "question u0")
    await follow(tab, "relevant")
    await expect(tab.locator("#candidates")).to_contain_text("4 verdicts are undecided")


async def test_sampled_semantic_recall_is_marked_as_an_estimate(tab, site):
    asked = [query(f"e{n}", [3, 3, 3, 3, 3, 3 * (n % 2)]) for n in range(150)]
    await site.batch(asked, dataset="sampled", strategy="on_demand")
    await store_run(site, "r", run_of(asked, {5}), "sampled", cost={"ms": 1})
    body = {"run": "r", "judge_missing": True, "precision": 0.05}
    found = (await site.post("/v1/datasets/sampled/metrics", body, wait=60))["semantic_recall"]
    assert found["estimated"]
    await visit(tab, site, "sampled")
    for place in (row(tab, "Runs", "r"), tab.locator('[data-figure="Semantic Recall"]')):
        await expect(place).to_contain_text(re.compile(rf"{found['mean']:.4f}[\s\d.–]*estimate"))


async def test_comparison_leads_from_a_tag_to_both_ranked_lists(tab, site, tagged):
    body = {"baseline": "old", "run": "new", "measures": ["semantic_recall"]}
    found = await site.post("/v1/datasets/tagged/compare", body)
    change = found["measures"]["semantic_recall"]
    await visit(tab, site, "tagged/compare", run="new")
    shown = await cells(tab, "Runs against the baseline", "new")
    assert shown == ["1.0000", "0.7500", "-0.2500", shown[3], "0", "10", "worse"]
    assert float(shown[3]) == pytest.approx(change["p"], abs=0.001)
    assert await tab.locator("#tags .chip").count() == 16
    await follow(tab, "kind")
    assert [(await cells(tab, "Differences by tag", v))[1] for v in "ab"] == ["+0.0000", "-0.5000"]
    assert await tab.locator("#worse tbody tr").count() == 10
    report = await download(tab)
    assert "b 10 -0.5000" in report
    assert "question q19 q19 -0.5000" in report
    assert "Versions of new" in report

    await follow(tab, "question q03")
    old, new = await tab.locator("#lists ol").all()
    await expect(old.locator(".costly")).to_contain_text("passage 3 of q03")
    assert await new.locator("code").all_inner_texts() == ["d0", "d1", "d2", "stranger-3"]
    assert (await old.bounding_box())["y"] == (await new.bounding_box())["y"]


async def test_pool_picks_and_compares_on_a_classic_measure(tab, site, pooled):
    await visit(tab, site, "pooled", measure="P@10")
    await expect(tab.locator("#answer")).to_contain_text("reaches 0.1 P@10 bm25")
    await visit(tab, site, "pooled", target=0.5)
    await expect(tab.locator("#answer")).to_contain_text("reaches 0.5 nDCG@10 bm25")
    await follow(tab, "Compare")
    await tab.get_by_label("Measure").select_option("RR")
    await follow(tab, "Show", "button")
    assert (await cells(tab, "Runs against the baseline", "dense"))[:2] == ["1.0000", "0.8750"]
    await follow(tab, "question p1")
    await expect(tab.locator("#lists ol").last).to_contain_text(re.compile(r"d0\s*was 1"))
    await expect(tab.locator("#lists .facts")).to_contain_text(["RR 1.0000", "RR 0.5000"])


async def test_history_has_each_measure_of_each_version(tab, site, tagged):
    await visit(tab, site, "tagged/history", run="new")
    assert (await cells(tab, "Versions", "new@1"))[:2] == ["0.5000", "0.0000"]
    assert (await cells(tab, "Versions", "new@2"))[:2] == ["0.7500", "0.7500"]
    assert await tab.locator("#over-time svg .dots").count() == 3 * 2
    await follow(tab, "What changed")
    await expect(tab.locator("#verdict")).to_contain_text("new is better than new@1")


async def test_judge_against_people_is_one_click_from_agreement(tab, site, tagged):
    await visit(tab, site, "tagged/agreement")
    assert (await cells(tab, "Judges against people", "a"))[:3] == ["80", "0.667", "1.000"]
    assert "Nothing is disputed" not in await tab.content()
    await follow(tab, "20 wrong pairs")
    assert {*await tab.locator("#wrong-1 header code").all_inner_texts()} == {"d0"}
    assert "Where a is wrong It differs from people on 20 pairs" in await download(tab)

    await follow(tab, "kind")
    await follow(tab, "b")
    assert (await cells(tab, "Judges against people", "a"))[0] == "40"
    await expect(tab.locator("#accuracy")).to_contain_text("all the queries, and not for b alone")


async def test_tabs_and_links_keep_the_run_baseline_tag_and_page(tab, site, tagged):
    chosen = {"run": "new", "baseline": "old", "group_by": "kind", "page": "2"}
    await visit(tab, site, "tagged", **chosen)
    for link in ("question q18", "← All queries", "Compare", "History"):
        await follow(tab, link)
    await begin_review(tab, "eve")
    await press(tab, "s")
    await expect(tab.locator("#last")).to_contain_text("You skipped it")
    await tab.keyboard.press("7")
    await expect(tab.get_by_role("alert")).to_contain_text("No grade has that key")
    await press(tab, "u")
    await follow(tab, "Finish", "button")
    await follow(tab, "Agreement")
    assert "The run new Recall" in await download(tab)
    await follow(tab, "Use for this dataset", "button")
    await follow(tab, "Overview")
    assert dict(parse_qsl(urlsplit(tab.url).query)) == chosen


async def test_calibrated_without_labels_shows_the_consensus_in_use(tab, site):
    await site.batch(queries(1, 2, "c"), dataset="few")
    await visit(tab, site, "few/agreement")
    await tab.get_by_label("Calibrated.").check()
    await follow(tab, "Use for this dataset", "button")
    await expect(tab.locator(".option", has_text="in use")).to_contain_text("Majority")
    for page in ("Overview", "Review"):
        await follow(tab, page)
        assert "consensus calibrated" not in words(await tab.content())


async def test_revised_dataset_has_no_dead_end(tab, site, revised):
    await visit(tab, site, "revised/agreement", judge="a")
    await follow(tab, "question late")
    await expect(tab.locator("main")).to_contain_text("revision 2, which lacks this query")
    await follow(tab, "← All queries")
    await expect(tab.locator("#queries tbody tr")).to_have_count(4)
    await tab.get_by_role("searchbox").fill("late")
    await press(tab, "Enter")
    await expect(tab.locator("#queries tbody")).to_contain_text("question late")

    for typed in ("1%", " 0,01"):
        await tab.get_by_label("Tolerance", exact=True).fill(typed)
        await press(tab, "Enter")
        await expect(tab.locator("main")).to_contain_text("scores within 1% of it")
    await tab.get_by_label("Tolerance", exact=True).fill("one")
    assert await tab.locator("input:invalid").count() == 1
    await visit(tab, site, "revised/compare", run="first", baseline="second")
    await expect(tab.locator("main")).to_contain_text("compared on the 2 queries that both have")


@pytest.mark.parametrize("path", ["", "/compare", "/history", "/agreement", "/query", "/failed"])
async def test_no_figure_is_cut_off_at_any_width(tab, site, tagged, path):
    await visit(tab, site, f"tagged{path}", id="q01", baseline="old", group_by="kind")
    cut = (
        "all => all.filter(one => one.scrollWidth > one.clientWidth + 1).map(one => one.ariaLabel)"
    )
    for width in (360, 640, 861, 900, 1024, 1025, 1366):
        await tab.set_viewport_size({"width": width, "height": 700})
        assert await fits(tab), width
        assert await tab.locator(".scroll").evaluate_all(cut) == [], width


class Targets(HTMLParser):
    """A page's links, and its forms as they stand and with each option of each list."""

    def __init__(self, page):
        super().__init__()
        self.requests = []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "a":
            self.requests.append(("get", given["href"], {}))
        elif tag == "form":
            self.form, self.fields, self.others = given, {}, []
        elif tag == "select":
            self.name = given["name"]
        elif tag == "option" or (tag == "input" and "name" in given):
            field = {given.get("name") or self.name: given.get("value", "")}
            if tag == "option" or given.get("type") == "radio":
                self.others.append(field)
            self.fields = (
                self.fields | field if {"selected", "checked"} & {*given} else field | self.fields
            )
        elif "formaction" in given:
            self.requests.append(("post", given["formaction"], {}))

    def handle_endtag(self, tag):
        if tag == "form":
            fields = self.fields | {"reviewer": "bob"} if "reviewer" in self.fields else self.fields
            method = self.form.get("method", "get")
            self.requests += [
                (method, self.form.get("action", ""), fields | one) for one in [{}, *self.others]
            ]


async def crawl(site, start, within):
    """The paths that it reached. It goes on from `start` and from the pages `within`.

    Choices multiply, so a page is fetched again only for a parameter's value that is new to it.
    """
    waiting, seen = deque([("get", start, {})]), set()
    while waiting:
        method, address, fields = waiting.popleft()
        parts = urlsplit(address)
        params = dict(parse_qsl(parts.query))
        own = {(method, parts.path, *item) for item in [(), *(params | fields).items()]}
        if not parts.path or own <= seen:
            continue
        seen |= own
        reply = await site.client.request(
            method,
            parts.path,
            params=params | fields if method == "get" else params,
            data=fields if method == "post" else None,
            headers={"Origin": "http://127.0.0.1:8000"},
            follow_redirects=True,
        )
        assert reply.status_code == 200, (method, address, fields, words(reply.text))
        if parts.path == start or parts.path.startswith(within):
            waiting += Targets(reply.text).requests
    return {path for _, path, *_ in seen}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def empty(site):
    await site.batch([{"id": "none", "candidates": []}], dataset="empty", judges=[])


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def failed(site, module_provider):
    def fail_some(call):
        return Reply.refusal() if "passage 1" in call.passage else marked_grade(call)

    module_provider.respond, asked = fail_some, queries(2, 3, "f")
    batch = await site.batch(asked, dataset="failed", judges=["a", "b"])
    module_provider.respond = marked_grade
    assert batch["status"] == "partial"
    for n in (1, 2):
        await store_run(site, f"r{n}", run_of(asked, {n}), "failed")


async def test_crawl_of_every_link_and_form_meets_no_error_page(
    site, empty, unjudged, failed, pooled, revised
):
    for name in ("empty", "unjudged", "failed", "pooled", "revised"):
        root = f"/datasets/{name}"
        pages = {path.removeprefix(root) for path in await crawl(site, root, root)}
        assert pages >= {"", "/compare", "/history", "/query", "/report", "/consensus"}
        assert "/review/finish" in pages
    assert {"/docs", "/datasets/failed/failed"} <= await crawl(site, "/", "/batches")
