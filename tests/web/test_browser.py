"""The pages in headless Chromium."""

import json
from urllib.parse import quote

import pytest
import pytest_asyncio
from playwright.async_api import expect

from tests.harness import PRICED, judge_table, queries, query
from tests.loopback import Reply, marked_grade
from tests.web.common import (
    begin_review,
    fits,
    follow,
    press,
    run_of,
    scored_dataset,
    sign_in,
    store_run,
)

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def semantic_recall(tab):
    await follow(tab, "Overview")
    return await tab.locator('[data-figure="Semantic Recall"] .value').inner_text()


async def test_review_by_keyboard_is_blind_and_moves_the_figures(tab, site, llm):
    llm.respond = lambda call: Reply.grade(3, f"verdict on {call.passage[:9]}")
    asked = [query("q", [3, 3])]
    await site.batch(asked)
    await store_run(site, "r", run_of(asked, {1}))
    await tab.goto(f"{site.url}/datasets/d")
    assert await semantic_recall(tab) == "0.5000"

    await begin_review(tab, "Zoë")
    for _ in range(2):
        shown = (await tab.locator(".shown").inner_text())[:9]
        assert f"verdict on {shown}" not in await tab.content()
        await press(tab, "3" if shown == "passage 0" else "0")
        await expect(tab.locator("#last")).to_contain_text(f"verdict on {shown}")
    await expect(tab.get_by_text("Nothing is left for you")).to_be_visible()
    assert tab.url.endswith("/datasets/d/review")
    assert await semantic_recall(tab) == "1.0000"

    await follow(tab, "Review")
    for _ in range(2):
        await press(tab, "u")
    await expect(tab.locator("#answered")).to_have_text("0 answers")
    shown = await tab.locator(".shown").inner_text()
    await press(tab, "s")
    assert await tab.locator(".shown").inner_text() != shown
    assert await semantic_recall(tab) == "0.5000"

    await follow(tab, "Agreement")
    await tab.get_by_label("Calibrated.").check()
    await follow(tab, "Use for this dataset", "button")
    note = (await site.get("/v1/datasets/d/agreement"))["consensus_note"]
    await expect(tab.locator("#consensus")).to_contain_text(note)


def markup(what):
    return f"""<i id=made>"'><img src=x onerror=alert(1)> {what} ?a=1&b#c%20"""


async def test_markup_stays_text_and_any_id_works(tab, open_site, llm, tmp_path):
    def split(call):
        return Reply.grade(3 if call.model == "a" else 0, markup("reason"))

    llm.respond = split
    judges = (judge_table(json.dumps(markup(m)), llm.url, "explain = true", model=m) for m in "ab")
    api = await open_site("".join(judges))
    name, query_id = markup("dataset"), "../a/b\n" + markup("query id")
    candidates = [
        {
            "id": f"{n}//\r" + markup("doc id"),
            "text": f"{n}</p>" + markup("passage"),
            "score": 1 / n,
        }
        for n in (1, 2)
    ]
    asked = [
        {"id": query_id, "text": "</title>" + markup("query"), "candidates": candidates}
        | {"context": markup("context"), "tags": {markup("tag"): markup("value")}}
    ]
    rubric = {"name": markup("rubric"), "instructions": markup("instructions")}
    rubric |= {"grades": {0: markup("grade"), 3: "yes"}, "relevant_from": 3}
    await api.batch(asked, dataset=name, score_kind="similarity", rubric=rubric)
    for n in (0, 1):
        about = {"params": {markup("param"): markup("setting")}, "cost": {markup("cost"): n}}
        await store_run(api, quote(markup(f"run {n}")), run_of(asked, {n}), quote(name), **about)

    async def shows(*names):
        assert await tab.locator("#made, img[src=x]").count() == 0
        text = await tab.locator("main").text_content()
        assert [what for what in names if markup(what) not in text] == []
        await tab.set_viewport_size({"width": 360, "height": 700})
        assert await tab.evaluate("document.documentElement.scrollWidth") == 360
        await tab.set_viewport_size({"width": 1200, "height": 700})

    await tab.goto(api.url)
    await shows("dataset", "a")
    await follow(tab, name)
    await follow(tab, "History")
    await shows("run 1", "param", "setting", "cost")
    await follow(tab, "Compare")
    await tab.locator("select[name=baseline]").select_option(markup("run 1"))
    await tab.locator("select[name=run]").select_option(markup("run 0"))
    await follow(tab, "Show", "button")
    await shows("run 0", "run 1")
    await follow(tab, "Overview")
    async with tab.expect_navigation():
        await tab.locator("#groups .chip").last.click()
    await shows("query", "run 0", "param", "setting", "cost", "tag", "value", "rubric")
    assert markup("run 1") in await tab.locator("#frontier svg").text_content()
    async with tab.expect_download() as download:
        await tab.get_by_role("link", name="Download report").click()
    await (await download.value).save_as(tmp_path / "report.html")

    await follow(tab, asked[0]["text"])
    await tab.locator("select[name=run]").select_option(markup("run 0"))
    await follow(tab, "Show", "button")
    await shows("query id", "context", "doc id", "passage", "reason", "value", "run 1")
    await follow(tab, "Agreement")
    await shows("query", "passage", "reason", "a", "b")
    await begin_review(tab, markup("reviewer"))
    await press(tab, "3")
    await shows("reviewer", "query", "context", "passage", "instructions", "grade", "reason")

    await tab.goto((tmp_path / "report.html").as_uri())
    await shows("dataset", "run 0", "value", "query", "passage", "reason")
    assert await tab.locator("a, form, script, [src]").count() == 0
    await expect(tab.locator(".stats").first).to_have_css("display", "grid")


async def test_home_follows_a_batch_and_resumes_and_cancels_it(tab, site, llm):
    await tab.clock.install()
    await tab.goto(site.url)
    capped = await site.batch(queries(1, 3, "capped"), 202, dataset="capped", max_cost_usd=0)
    await tab.clock.fast_forward(5000)
    batch = tab.locator(".batch").first
    await expect(batch).to_contain_text("Resume with a higher cap")

    await tab.get_by_label("New cap in dollars").press_sequentially("2,5")
    await site.batch(queries(1, 1, "first"), dataset="newer")
    await tab.clock.fast_forward(5000)
    await expect(tab.locator("#batches .batch").first).to_contain_text("newer")
    await expect(tab.get_by_label("New cap in dollars")).to_be_focused()
    llm.respond = lambda call: Reply.grade(1, model="other")
    await follow(tab, "Resume", "button")
    await tab.get_by_label("Accept the answers of the new model").check()
    await follow(tab, "Resume", "button")
    resumed = tab.locator(f"#batch-{capped['id']}")
    await expect(resumed).to_contain_text("done")
    await expect(resumed).to_contain_text("cap $2.50")

    llm.respond = marked_grade
    doomed = await site.batch(queries(1, 3, "doomed"), 202, max_cost_usd=0)
    await tab.reload()
    tab.once("dialog", lambda dialog: dialog.accept())
    await follow(tab, "Cancel", "button")
    await expect(batch).to_contain_text("cancelled")
    assert (await site.wait(doomed["id"]))["status"] == "cancelled"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def locked(open_site, module_provider):
    """A server with keys, under a subpath."""
    judges = "".join(judge_table(name, module_provider.url, PRICED) for name in "ab")
    public_url = "http://127.0.0.1/tools/judge"
    api = await open_site(judges, api_keys="key", read_keys="look", public_url=public_url)
    api.url += "/tools/judge"
    await scored_dataset(api)
    return api


async def test_sign_in_and_every_page_work_under_a_subpath(tab, locked):
    root, visited = locked.url, []
    tab.on("request", lambda request: visited.append(request.url))

    await tab.goto(f"{root}/datasets/d?run=fine")
    await tab.keyboard.type("key")
    await press(tab, "Enter")
    await expect(tab.locator('[data-figure="Recall"] .value')).to_have_text("0.7500")
    await follow(tab, "question q0")
    await follow(tab, "Agreement")
    await begin_review(tab, "ann")
    await press(tab, "1")
    await expect(tab.locator("#answered")).to_have_text("1 answer")
    await follow(tab, "API")
    await expect(tab.get_by_text("/v1/batches").first).to_be_visible()
    await expect(tab.get_by_text("first press Authorize")).to_be_visible()
    await tab.goto(root)
    await follow(tab, "Sign out", "button")
    await expect(tab.get_by_label("Key")).to_be_visible()
    assert [url for url in visited if not url.startswith((root, "data:"))] == []


async def test_sign_out_works_from_the_tab_of_an_earlier_sign_in(tab, locked):
    newer = await tab.context.new_page()
    await sign_in(tab, locked, "key")
    await tab.context.clear_cookies()
    await sign_in(newer, locked, "key")
    await follow(tab, "Sign out", "button")
    await expect(tab.get_by_label("Key")).to_be_visible()
    await follow(newer, "Sign out", "button")
    await expect(newer.get_by_label("Key")).to_be_visible()


async def test_unknown_address_is_a_page_whose_header_fits_a_phone(tab, locked):
    await tab.set_viewport_size({"width": 320, "height": 700})
    await sign_in(tab, locked, "look")
    for path, status in (("/nowhere", 404), ("/datasets/d/", 404), ("/sign-out", 405)):
        assert (await tab.goto(locked.url + path)).status == status
        await expect(tab.get_by_role("alert")).to_have_text("There is no page at this address.")
    await expect(tab.get_by_text("read only")).to_be_visible()
    assert await fits(tab)
    assert await locked.get("/nowhere", 404) == "Not Found"


async def test_advice_names_a_command_and_not_a_route(tab, site):
    await site.batch(queries(1, 1), dataset="gone")
    await site.call("DELETE", "/v1/datasets/gone")
    await tab.goto(f"{site.url}/datasets/gone")
    await expect(tab.get_by_role("alert").locator("code")).to_have_text(
        "semrecall delete NAME --undo"
    )
