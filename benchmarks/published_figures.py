"""The classic measures of official TREC runs, beside the figures that NIST published.

    python -m benchmarks.published_figures FOLDER

FOLDER holds TREC DL 2019's passage qrels as `dl19.qrels`, each run as `NAME.run.gz`, and
`published.json`: `{run: {report: {trec_eval's measure: figure}}}`. NIST's report `passages-eval`
counts grades from 2 as relevant, and `trec_eval` from 1.
"""

import argparse
import json
import sys
from pathlib import Path

import semrecall

RELEVANT_FROM = {"passages-eval": 2, "trec_eval": 1}
BINARY = {"map": "AP", "bpref": "Bpref", "recip_rank": "RR", "P": "P", "recall": "R"}


def measure_of(name, relevant_from):
    stem, _, cutoff = name.rpartition("_") if name[-1].isdigit() else (name, "", "")
    measure = f"{BINARY[stem]}(rel={relevant_from})" if stem in BINARY else "nDCG"
    return f"{measure}@{cutoff}" if cutoff else measure


def main(folder):
    equal = []
    for run, reports in json.loads((folder / "published.json").read_text()).items():
        for report, figures in reports.items():
            wanted = {measure_of(name, RELEVANT_FROM[report]): f for name, f in figures.items()}
            found = semrecall.evaluate(folder / "dl19.qrels", folder / f"{run}.run.gz", wanted)
            for name, figure in wanted.items():
                equal.append(f"{found.measures[name]:.4f}" == f"{figure:.4f}")
                if not equal[-1]:
                    print(f"{run}, {name}: {found.measures[name]:.4f}, published {figure:.4f}")
    print(f"{sum(equal)} of {len(equal)} figures are equal to four decimals.")
    return not all(equal)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    sys.exit(main(parser.parse_args().folder))
