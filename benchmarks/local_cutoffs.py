"""Choose the local judges' cut-offs on half of the queries, and report on the other half.

    python benchmarks/local_cutoffs.py FOLDER

FOLDER holds TREC Deep Learning passages in BEIR layout (corpus.jsonl.gz, queries.jsonl and
qrels/test.tsv, with NIST's grades), and corpus.npy and queries.npy: unit vectors in row order.
"""

import argparse
import asyncio
import csv
import gzip
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.metrics import cohen_kappa_score, precision_score, recall_score, roc_auc_score

from semrecall.core.data.answers import Failure, Pair
from semrecall.core.data.rubric import GRADED
from semrecall.judges.local.judge import LocalJudge
from semrecall.judges.local_catalog import MODELS

DEPTH = 100
RELEVANT_FROM = 2
IN_FLIGHT = 64


@dataclass
class Sample:
    pairs: list[Pair]
    query: np.ndarray
    """The row of each pair's query."""
    relevant: np.ndarray


def draw_sample(folder: Path, per_query: int) -> Sample:
    """Random members of each query's exact top 100, less those that NIST did not grade."""
    with gzip.open(folder / "corpus.jsonl.gz") as file:
        passages = [json.loads(line) for line in file]
    with (folder / "queries.jsonl").open("rb") as file:
        queries = [json.loads(line) for line in file]
    with (folder / "qrels/test.tsv").open() as file:
        rows = csv.DictReader(file, delimiter="\t")
        grades = {(row["query-id"], row["corpus-id"]): int(row["score"]) for row in rows}
    cosines = np.load(folder / "queries.npy") @ np.load(folder / "corpus.npy").astype("f4").T

    rng = np.random.default_rng(0)
    pairs, query_rows, relevant = [], [], []
    for row, query in enumerate(queries):
        top = np.argsort(-cosines[row], kind="stable")[:DEPTH]
        for passage in (passages[at] for at in rng.permutation(top)[:per_query]):
            if (grade := grades.get((query["_id"], passage["_id"]))) is not None:
                pairs.append(Pair(query["text"], passage["text"]))
                query_rows.append(row)
                relevant.append(grade >= RELEVANT_FROM)
    return Sample(pairs, np.array(query_rows), np.array(relevant))


async def score(model: str, pairs: list[Pair]) -> list[float]:
    """NaN where the judge gave no score."""
    judge, slots = LocalJudge(model), asyncio.Semaphore(IN_FLIGHT)

    async def ask(pair: Pair) -> float:
        async with slots:
            (answer,) = await judge.ask([pair], GRADED)
        if not isinstance(answer, Failure):
            return answer.score
        if answer.error != "unsupported_language":
            raise SystemExit(answer.detail)
        return np.nan

    scores = await asyncio.gather(*map(ask, pairs))
    await judge.aclose()
    return scores


def choose_cut_offs(scores: np.ndarray, relevant: np.ndarray) -> np.ndarray:
    """The lowest cut-offs, at one quantile for all judges, that pass no more pairs than NIST.

    `scores` is pairs × judges. A tie counts as relevant, so one vote of two passes a pair.
    """
    for quantile in np.linspace(0, 1, 1001):
        cut_offs = np.quantile(scores, quantile, axis=0).round(2)
        if (scores >= cut_offs).any(axis=1).sum() <= relevant.sum():
            break
    return cut_offs


def kappa_interval(votes: np.ndarray, relevant: np.ndarray, query: np.ndarray) -> np.ndarray:
    """95%, resampling queries."""
    rng = np.random.default_rng(0)
    groups = [np.flatnonzero(query == row) for row in np.unique(query)]
    kappas = []
    for _ in range(1000):
        drawn = np.concatenate([groups[at] for at in rng.integers(len(groups), size=len(groups))])
        kappas.append(cohen_kappa_score(relevant[drawn], votes[drawn]))
    return np.quantile(kappas, [0.025, 0.975])


def report(scores: np.ndarray, relevant: np.ndarray, query: np.ndarray) -> None:
    votes = scores >= [model.cut_off for model in MODELS.values()]
    raters = [
        (model.name, votes[:, at], f"{roc_auc_score(relevant, scores[:, at]):.2f}")
        for at, model in enumerate(MODELS.values())
    ]
    print(f"NIST calls {relevant.mean():.1%} relevant. With the shipped cut-offs:\n")
    print("| Judge | Called relevant | Precision | Recall | Kappa (95% interval) | AUC |")
    print("|---|---|---|---|---|---|")
    for name, said, auc in [*raters, ("panel", votes.any(axis=1), "")]:
        low, high = kappa_interval(said, relevant, query)
        print(
            f"| {name} | {said.mean():.1%} | {precision_score(relevant, said):.2f} "
            f"| {recall_score(relevant, said):.2f} "
            f"| {cohen_kappa_score(relevant, said):.2f} ({low:.2f} to {high:.2f}) | {auc} |"
        )
    print(f"\nKappa between the judges: {cohen_kappa_score(*votes.T):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--per-query", type=int, default=40, help="candidates drawn per query")
    args = parser.parse_args()

    sample = draw_sample(args.folder, args.per_query)
    scores = np.column_stack([asyncio.run(score(model, sample.pairs)) for model in MODELS])
    scored = ~np.isnan(scores).any(axis=1)
    print(f"{len(scored)} graded pairs drawn; {(~scored).sum()} failed as unsupported_language")
    choosing, held_out = (scored & (sample.query % 2 == half) for half in (0, 1))

    print(f"Chosen on {choosing.sum()} pairs of {len(set(sample.query[choosing]))} queries:")
    cut_offs = choose_cut_offs(scores[choosing], sample.relevant[choosing])
    for model, cut_off in zip(MODELS.values(), cut_offs, strict=True):
        print(f"  {model.name}: {cut_off:.2f} (shipped: {model.cut_off:.2f})")
    print(f"\nHeld out: {held_out.sum()} pairs of {len(set(sample.query[held_out]))} queries.")
    report(scores[held_out], sample.relevant[held_out], sample.query[held_out])


if __name__ == "__main__":
    main()
