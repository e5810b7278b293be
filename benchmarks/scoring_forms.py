"""The processor time that scoring takes for each form of input. It uses only public names.

    python -m benchmarks.scoring_forms [--queries 10000]

To compare two versions, run it with each one's `app` folder in PYTHONPATH.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import semrecall
from benchmarks.searches import Searches


def by_query(ids, values, shape):
    rows = zip(ids.tolist(), values.tolist(), strict=True)
    return {
        f"q{q}": shape(zip(map("d{}".format, i), v, strict=True)) for q, (i, v) in enumerate(rows)
    }


def forms(searches, folder):
    """Each form's truth, run and labels."""
    exact, found = (searches.exact, searches.exact_scores), (searches.found, searches.found_scores)
    qrels = by_query(searches.exact, searches.grades, dict)
    keyed = by_query(*exact, dict), by_query(*found, dict), qrels
    searches.write(folder)
    for name, data in zip(("truth", "run", "qrels"), keyed, strict=True):
        (folder / f"{name}.json").write_text(json.dumps(data))
    return {
        "arrays": (exact, found, searches.grades),
        "dictionaries": keyed,
        "lists of pairs": (by_query(*exact, list), by_query(*found, list), qrels),
        "TREC files": [folder / name for name in ("exact.run", "index.run", "labels.qrels")],
        "JSON files": [folder / f"{name}.json" for name in ("truth", "run", "qrels")],
    }


def least_seconds(repeats, function, *arguments, **options):
    seconds = []
    for _ in range(repeats):
        began = time.process_time()
        function(*arguments, **options)
        seconds.append(time.process_time() - began)
    return f"{min(seconds):.3f}"


def main(queries, repeats):
    print("| Form | `metrics`, s | `evaluate`, s |\n|---|---|---|")
    searches, options = Searches.draw(queries, 100, 0), {"score_kind": "similarity"}
    with tempfile.TemporaryDirectory() as folder:
        for name, (truth, run, labels) in forms(searches, Path(folder)).items():
            qrels, least = labels, {"relevant_from": 2}
            if name == "arrays":
                rows = zip(truth[0].tolist(), labels.tolist(), strict=True)
                qrels = [dict(zip(*row, strict=True)) for row in rows]
                labels, least = labels >= 2, {}
            recalls = least_seconds(
                repeats, semrecall.metrics, truth, run, labels, **least, **options
            )
            classic = least_seconds(repeats, semrecall.evaluate, qrels, run, "nDCG@10")
            print(f"| {name} | {recalls} | {classic} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    main(given.queries, given.repeats)
