"""The recalls and the agreement report, beside pytrec_eval, ir_measures and scikit-learn.

    python -m benchmarks.scoring_rate [--llmjudge FOLDER]

FOLDER holds LLMJudge's labels in `judges/`. Without it, 33 judges of as many pairs are made up.
Each peer's result is checked against ours.
"""

import argparse
import json
import math
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

import semrecall
from benchmarks.public_labels import read_qrels
from benchmarks.searches import Searches
from benchmarks.timing import PEERS, fresh_seed, ratio_header, ratio_row, run_peer, run_process


def timed(function, *arguments, **options):
    began = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - began, result


def from_arrays(searches, folder):
    np.savez(folder / "arrays.npz", **vars(searches))
    seconds, ours = timed(
        semrecall.metrics,
        (searches.exact_scores, searches.exact),
        (searches.found_scores, searches.found),
        searches.grades >= 2,
        score_kind="similarity",
    )
    peer = run_peer("scorers", "pytrec_eval_recall", folder / "arrays.npz")
    assert math.isclose(ours.recall.mean, peer["recall"])
    assert None not in (ours.semantic_recall.mean, ours.tolerant_recall.mean)
    return seconds, peer["seconds"]


def from_files(searches, folder):
    searches.write(folder)
    options = "--qrels labels.qrels --relevant-from 2 --score-kind similarity --json"
    command = f"metrics --truth exact.run --run index.run {options}".split()
    ours = run_process(Path(sys.executable).with_name("semrecall"), *command, cwd=folder)
    command = ["exact.qrels", "index.run", "R@100"]
    peer = run_process(PEERS / "scorers/bin/ir_measures", *command, cwd=folder)
    assert abs(json.loads(ours.output)["recall"]["mean"] - float(peer.output.split()[1])) < 1e-4
    return ours.seconds, peer.seconds


def agreeing(raters, folder):
    (folder / "raters.json").write_text(json.dumps(raters))
    seconds, ours = timed(semrecall.agreement, raters, relevant_from=2, scale=range(4))
    peer = run_peer("scorers", "agreement_loop", folder / "raters.json")
    assert math.isclose(np.mean([pair.graded_alpha for pair in ours.pairs]), peer["alpha"])
    return seconds, peer["seconds"]


def published_raters(folder):
    raters = defaultdict(lambda: defaultdict(dict))
    for path in sorted(folder.glob("judges/*.txt")):
        for (query, doc), grade in read_qrels(path).items():
            if grade <= 3:
                raters[path.stem][query][doc] = grade
    return raters


def made_up_raters(seed):
    draw = np.random.default_rng(seed)
    true = draw.integers(4, size=(25, 177))
    grades = np.clip(true + draw.integers(-1, 2, (33, *true.shape)), 0, 3).tolist()
    return {
        f"judge{j}": {f"q{q}": {f"d{d}": g for d, g in enumerate(r)} for q, r in enumerate(rows)}
        for j, rows in enumerate(grades)
    }


def main(llmjudge, queries, repeats):
    seed = fresh_seed()
    seeds = range(seed, seed + repeats)
    searches = [Searches.draw(queries, 100, seed) for seed in seeds]
    raters = [published_raters(llmjudge) if llmjudge else made_up_raters(seed) for seed in seeds]
    ratio_header()
    for work, measure, inputs, peer in (
        ("Three recalls from arrays", from_arrays, searches, "pytrec_eval, recall alone"),
        ("`semrecall metrics` on files", from_files, searches, "`ir_measures`, recall alone"),
        ("Agreement of 33 judges", agreeing, raters, "scikit-learn and krippendorff"),
    ):
        with tempfile.TemporaryDirectory() as folder:
            ours, theirs = zip(*(measure(given, Path(folder)) for given in inputs), strict=True)
        ratio_row(work, ours, peer, theirs, "s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llmjudge", type=Path, metavar="FOLDER")
    parser.add_argument("--queries", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    main(options.llmjudge, options.queries, options.repeats)
