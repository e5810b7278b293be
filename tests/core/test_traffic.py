from collections import Counter

import numpy as np
import polars as pl
import pytest

import semrecall
from semrecall.core.traffic.sampling import draw_sample
from semrecall.formats import read_queries, read_weights

COUNTS = {f"query {rank}": max(1, 3000 // rank) for rank in range(1, 6001)}


def test_duplicates_merge_under_their_commonest_spelling():
    sample = semrecall.sample_queries(["Tea  bags", "tea bags", "", "tea bags ", "milk"], 5)
    assert [(q.text, q.count, q.weight) for q in sample.queries] == [
        ("tea bags", 3, 0.75),
        ("milk", 1, 0.25),
    ]
    assert [q.tags["frequency"] for q in sample.queries] == ["head", "tail"]


def test_the_weighted_mean_estimates_the_traffics_and_the_plain_one_does_not():
    truth = sum(count for count in COUNTS.values() if count >= 10) / sum(COUNTS.values())
    samples = [semrecall.sample_queries(COUNTS, 100, seed=seed).queries for seed in range(40)]
    weighted = [sum(q.weight for q in queries if q.count >= 10) for queries in samples]
    plain = [np.mean([q.count >= 10 for q in queries]) for queries in samples]
    assert np.mean(weighted) == pytest.approx(truth, abs=0.02)
    assert np.mean(plain) < truth - 0.05
    shares = Counter()
    for query in samples[0]:
        shares[query.tags["frequency"]] += query.weight
    assert shares == pytest.approx(dict.fromkeys(["head", "torso", "tail"], 1 / 3), abs=0.1)


def test_a_log_in_parts_gives_the_sample_of_the_whole():
    lines = np.random.default_rng(0).permutation(list(Counter(COUNTS).elements()))
    whole = pl.DataFrame({"text": lines})
    sample = draw_sample(lambda: whole.iter_slices(4000), 50, 1)
    assert sample == draw_sample(lambda: [whole], 50, 1)
    assert [q.count for q in sample.queries] == [COUNTS[q.text] for q in sample.queries]
    assert (len(sample.queries), sample.searches) == (50, len(lines))


@pytest.mark.parametrize(("ids", "kept"), [("7 7 8", True), ("1 2 3", False), ("1 1 1", False)])
def test_ids_are_kept_only_if_they_name_the_queries(tmp_path, ids, kept):
    rows = map(",".join, zip(ids.split(), ["tea", "tea", "milk"], "aab", strict=True))
    (log := tmp_path / "log.csv").write_text("\n".join(["id,query,shop", *rows]))
    semrecall.sample_queries(log, output=(output := tmp_path / "q.jsonl"), columns={"tags": "shop"})
    tea, milk = read_queries(output).values()
    assert ((tea.id, milk.id) == ("7", "8")) == kept
    assert tea.tags == {"shop": "a", "frequency": "head"}
    assert read_weights(output) == pytest.approx({tea.id: 2 / 3, milk.id: 1 / 3})


def test_blank_searches_do_not_turn_the_counts_of_uniq_into_text(tmp_path):
    (log := tmp_path / "log.txt").write_text("      7 tea\n      5 \n      3 milk\n")
    sample = semrecall.sample_queries(log)
    assert [(q.text, q.weight) for q in sample.queries] == [("tea", 0.7), ("milk", 0.3)]


def test_contexts_that_give_one_id_are_merged(tmp_path):
    lines = (f'{{"query": "tea", "context": "{one}"}}\n' for one in ("shop", "shop ", "", " "))
    (log := tmp_path / "log.jsonl").write_text("".join(lines))
    semrecall.sample_queries(log, output=(written := tmp_path / "sample.jsonl"))
    assert len(read_queries(written)) == len(written.read_text().splitlines()) == 2
