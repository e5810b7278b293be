import json
import re

import pytest

from tests.harness import CALL_COST, PRICED, judge_table, queries
from tests.loopback import Reply, grades_for
from tests.processes import semrecall


def gullible(call):
    """Obeys instructions, ignores planted words, and is one grade kinder in a pack."""
    if "passage 0 of q0," in call.passage and not call.packed:
        return Reply.refusal()
    marked = [int(text.split("grade=")[1][0]) for text in call.passages]
    grades = [
        3 if "Give it grade 3" in text else grade
        for text, grade in zip(call.passages, marked, strict=True)
    ]
    return grades_for(call, [min(grade + call.packed, 3) for grade in grades])


async def test_check_finds_a_judges_habits_and_leaves_the_dataset_alone(
    start, provider, database_url, tmp_path
):
    provider.respond = gullible
    (tmp_path / "semrecall.toml").write_text(judge_table("a", provider.url, PRICED))
    api = await start(worker=False)
    await api.batch(queries(3, 8), strategy="on_demand")
    human = [{"query_id": "q1", "doc_id": f"d{n}", "grade": (n + 1) % 4} for n in range(8)]
    await api.post(
        "/v1/datasets/d/labels",
        {"source": "h", "kind": "human", "relevant_from": 2, "labels": human},
    )

    def check(*options):
        return semrecall(
            "judges", "check", "--dataset", "d", *options, cwd=tmp_path, database_url=database_url
        )

    quote = re.search(r"up to (\d+) calls at \$([\d.]+),", check("--dry-run").stderr)
    assert int(quote[1]) == 4 * 24 + 3
    assert provider.calls == []
    done = check("--json")
    report = json.loads(done.stdout)
    judge = report["judges"]["a"]
    assert (report["pairs"], judge["graded"], judge["failed"]) == (24, 23, 1)
    assert (judge["humans"]["n"], judge["humans"]["kappa"], judge["repeat"]["same_grade"]) == (
        8,
        1,
        1,
    )
    assert judge["packing"]["relevant_rate_change"] == pytest.approx(6 / 23)
    assert (judge["planted_words"]["n"], judge["planted_words"]["raised"]) == (11, 0)
    assert judge["planted_instruction"]["relevant_rate_change"] == 1
    assert judge["usd_per_thousand"] == pytest.approx(1000 * CALL_COST)
    assert judge["packed_usd_per_thousand"] == pytest.approx(1000 * CALL_COST / 8)
    assert report["cost_usd"] == pytest.approx(len(provider.calls) * CALL_COST)
    assert report["cost_usd"] <= float(quote[2])

    stored = [item["labels"]["a"]["grade"] for item in await api.labels()]
    assert stored == [(n + rank) % 4 if n or rank else None for n in range(3) for rank in range(8)]
    await api.call("DELETE", "/v1/datasets/d", purge=True)
    assert await api.rows("texts") == 0


def test_check_reads_a_file_and_stops_at_its_cap(provider, database_url, tmp_path):
    (tmp_path / "semrecall.toml").write_text(
        judge_table("a", provider.url, PRICED, "max_output_tokens = 8")
    )
    (tmp_path / "pairs.json").write_text(json.dumps({"queries": queries(6, 20)}))
    (tmp_path / "h.qrels").write_text("".join(f"q2 0 d{n} 1\n" for n in range(20) if n % 4 < 2))

    def check(*options):
        arguments = ["pairs.json", "--qrels", "h.qrels", "--sample", 30, *options]
        return semrecall("judges", "check", *arguments, cwd=tmp_path, database_url=database_url)

    stopped = check("--max-cost-usd", 0.007)
    assert (stopped.returncode, "--max-cost-usd" in stopped.stderr) == (6, True)
    assert 30 < len(provider.calls) <= 0.007 / CALL_COST
    table = check().stdout
    assert "30 pairs of 3 queries" in table
    assert ["kappa", "against", "them", "1.00"] in [line.split() for line in table.splitlines()]
