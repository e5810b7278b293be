"""The review page in Chromium: no slip of the hand or change under it makes a wrong label."""

import asyncio

import pytest
import pytest_asyncio
from playwright.async_api import expect

from tests.harness import judge_table, queries, query
from tests.loopback import Reply
from tests.web.common import fits, follow, press, run_of, sign_in, store_run

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def begin(tab, site, dataset, name="ann"):
    await tab.goto(f"{site.url}/datasets/{dataset}/review")
    await tab.get_by_label("Your name").fill(name)
    await press(tab, "Enter")


async def shown(tab):
    return await tab.locator(".shown").inner_text()


async def grades(site, dataset, name="ann"):
    labels = [item["labels"].get(name, {}) for item in await site.labels(dataset)]
    return [label["grade"] for label in labels if label.get("grade") is not None]


async def take(site, dataset, name):
    return (await site.post(f"/v1/datasets/{dataset}/review/next", {"reviewer": name}))["pair"]


async def test_double_click_gives_one_label(tab, site):
    await site.batch(queries(1, 4), dataset="double")
    await begin(tab, site, "double")
    button = tab.get_by_role("button", name="unrelated")
    box = await button.bounding_box()
    place = box["x"] + 60, box["y"] + 10
    async with tab.expect_navigation():
        await button.click()
    # Back to the page's first moment, which a busy machine has let pass.
    await button.evaluate(
        """b => { b.hidden = true; b.offsetWidth; b.hidden = false;
                  b.getAnimations()[0].pause() }"""
    )
    await tab.mouse.click(*place)
    await button.evaluate("b => b.getAnimations()[0].finish()")
    await tab.mouse.down(click_count=2)
    await tab.mouse.up(click_count=2)
    await asyncio.sleep(0.3)
    assert await grades(site, "double") == [0]
    async with tab.expect_navigation():
        await tab.mouse.click(*place)
    assert await grades(site, "double") == [0, 0]


async def test_undo_brings_back_a_skip_and_then_a_grade_and_says_which(tab, site):
    await site.batch(queries(1, 4), dataset="undo")
    await begin(tab, site, "undo")
    graded = await shown(tab)
    await press(tab, "2")
    await expect(tab.locator("#last")).to_contain_text(f"question q0 {graded}")
    skipped = await shown(tab)
    await press(tab, "s")
    for passage, words, left in ((skipped, "your skip", [2]), (graded, "your grade 2", [])):
        await press(tab, "u")
        await expect(tab.locator(".notice")).to_have_text(f"Undone: {words} of this pair.")
        assert (await shown(tab), await grades(site, "undo")) == (passage, left)
    await press(tab, "u")
    await expect(tab.get_by_role("alert")).to_contain_text("no answer or skip to take back")


async def test_passage_under_three_ids_is_one_pair(tab, site):
    copies = [{"id": doc_id, "text": "the same"} for doc_id in "xyz"]
    await site.batch([{"id": "q", "text": "question", "candidates": copies}], dataset="copies")
    await begin(tab, site, "copies")
    assert await take(site, "copies", "bob") is None
    await press(tab, "3")
    await expect(tab.get_by_text("Nothing is left for you")).to_be_visible()
    await expect(tab.locator("#progress")).to_contain_text("1 of 1")
    assert await grades(site, "copies") == [3, 3, 3]
    await press(tab, "u")
    assert await grades(site, "copies") == []


async def test_passage_posted_anew_gives_a_notice_and_stays_blind(tab, site, llm):
    llm.respond = lambda call: Reply.grade(3, "the judge's reason")
    await site.batch([query("anew", [0])], dataset="anew")
    await begin(tab, site, "anew")
    await site.batch([query("anew", [1])], dataset="anew")
    await press(tab, "0")
    await expect(tab.get_by_role("alert")).to_contain_text("replaced or removed while it was")
    assert (await shown(tab))[-1] == "1"
    assert "s reason" not in await tab.content()

    await site.batch([query("anew", [2])], dataset="anew")
    await take(site, "anew", "ann")  # as another tab would
    await press(tab, "1")
    await expect(tab.get_by_role("alert")).to_contain_text("that grade was not stored")
    assert ((await shown(tab))[-1], await grades(site, "anew")) == ("2", [])


async def test_reviews_still_count_after_new_queries_and_a_second_run(tab, site):
    asked = queries(12, 10)
    await site.batch(asked, dataset="grown", judges=[])
    await store_run(site, "first", run_of(asked, {9}), "grown")
    for _ in range(16):
        pair = await take(site, "grown", "ann")
        given = {"reviewer": "ann", "query_id": pair["query_id"], "doc_id": pair["doc_id"]}
        await site.post("/v1/datasets/grown/review/answer", given | {"grade": 1})

    async def sampled():
        await tab.goto(f"{site.url}/datasets/grown/review")
        return int(await tab.locator("#sampled").inner_text())

    assert await sampled() == 16
    await store_run(site, "second", run_of(asked, {5, 6, 7}), "grown")
    assert await sampled() == 16
    await site.batch(queries(2, 10, "new"), dataset="grown", judges=[])
    assert await sampled() == 16
    await site.call("DELETE", "/v1/datasets/grown/runs/first")
    left_out = 16 - await sampled()
    await expect(tab.locator("#progress .notice")).to_contain_text(f"{left_out} random answers are")
    await expect(tab.locator("#progress .notice")).to_contain_text("open pairs must be reviewed")


async def test_grades_fit_a_low_screen_or_a_phone_and_keys_scroll_a_long_passage(tab, site):
    long = [{"id": n, "text": f"{n} " + "many words " * 900} for n in "ab"]
    await site.batch([{"text": "question " * 30, "candidates": long}], dataset="long", judges=[])
    await tab.set_viewport_size({"width": 1366, "height": 650})
    await begin(tab, site, "long")
    await press(tab, "1")
    for part in ("#grading", "#pair"):
        await expect(tab.locator(part)).to_be_in_viewport(ratio=1)
    await expect(tab.get_by_text("The passage goes on")).to_be_visible()
    await expect(tab.locator(".shown")).to_be_focused()
    await tab.keyboard.press("ArrowDown")
    await expect(tab.locator(".shown")).not_to_have_js_property("scrollTop", 0)
    await tab.set_viewport_size({"width": 360, "height": 650})
    assert await fits(tab)
    for part in ("#pair", ".grades"):
        await expect(tab.locator(part)).to_be_in_viewport(ratio=1)


async def test_finish_frees_the_pair_and_a_name_in_other_capitals_is_questioned(tab, site):
    await site.batch(queries(1, 2), dataset="finish")
    await begin(tab, site, "finish")
    await press(tab, "1")
    left_open = await shown(tab)
    await follow(tab, "Finish", "button")
    assert (await take(site, "finish", "bob"))["passage"] == left_open
    await begin(tab, site, "finish", "Ann")
    await expect(tab.get_by_role("alert")).to_contain_text("If that is you, type it as 'ann'")
    await expect(tab.get_by_label("Your name")).to_be_visible()


async def test_answer_after_the_hold_has_expired_gets_a_notice_and_the_next_pair(tab, site):
    await site.batch(queries(1, 2), dataset="away", judges=[])
    await begin(tab, site, "away")
    await site.sql("UPDATE reviews SET touched_at = now() - interval '16 minutes'")
    lost = await shown(tab)
    assert (await take(site, "away", "bob"))["passage"] == lost
    await press(tab, "1")
    await expect(tab.get_by_role("alert")).to_contain_text("no longer assigned to you")
    assert await shown(tab) != lost


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def locked(open_site, module_provider):
    api = await open_site(judge_table("a", module_provider.url), api_keys="one,two")
    await api.batch(queries(1, 4), judges=[])
    return api


async def test_next_person_to_sign_in_is_asked_for_their_name(tab, locked):
    await sign_in(tab, locked, "one")
    await begin(tab, locked, "d", "cy")
    await follow(tab, "Sign out", "button")
    await sign_in(tab, locked, "two")
    await begin(tab, locked, "d", "di")
    await tab.context.clear_cookies(name="semrecall_session")
    await sign_in(tab, locked, "one")
    await tab.goto(f"{locked.url}/datasets/d/review")
    await expect(tab.get_by_label("Your name")).to_be_visible()


async def test_answer_outlasts_an_ended_sign_in(tab, locked):
    await sign_in(tab, locked, "one")
    await begin(tab, locked, "d")
    await tab.context.clear_cookies(name="semrecall_session")
    await press(tab, "2")
    await expect(tab.get_by_role("status")).to_contain_text("stored as soon as you sign in")
    for key in ("mistyped", "one"):
        assert await grades(locked, "d") == []
        await tab.get_by_label("Key").fill(key)
        await press(tab, "Enter")
    assert await grades(locked, "d") == [2]
    await press(tab, "s")
    await expect(tab.locator("#answered")).to_have_text("1 answer")
