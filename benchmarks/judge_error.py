"""How often the interval for judge error holds the Semantic Recall that NIST's labels give.

    python -m benchmarks.judge_error FOLDER

FOLDER holds TREC DL in BEIR's layout, with `corpus.npy`, `queries.npy` and `model-labels/`. The
models are the panel, and NIST's assessors answer the review queue. Needs faiss-cpu.
"""

import argparse
import gzip
import json
from pathlib import Path

import faiss
import numpy as np

from benchmarks.public_labels import grades_of, read_qrels, votes_of
from semrecall.core.consensus.calibrated import calibrate
from semrecall.core.consensus.features import PanelAnswers
from semrecall.core.consensus.learned import MAJORITY
from semrecall.core.consensus.majority import majority
from semrecall.core.data.qrels import Relevance
from semrecall.core.data.rubric import GRADED
from semrecall.core.data.run import Run
from semrecall.core.data.votes import UNDECIDED
from semrecall.core.recall.evaluation import evaluate_recalls
from semrecall.core.recall.misses_first import HIT, coverage_by_query
from semrecall.core.review.accuracy import accuracy
from semrecall.core.review.judge_error import judge_error
from semrecall.core.review.sampling import Sample, Sampler, random_keys, stratify

K = 100


def search(folder, nprobes):
    """The exact top-k, and a run of FAISS's IVF512,SQ8 for each nprobe."""
    with gzip.open(folder / "corpus.jsonl.gz") as lines:
        docs = np.array([json.loads(line)["_id"] for line in lines])
    lines = (folder / "queries.jsonl").read_text().splitlines()
    query_ids = [json.loads(line)["_id"] for line in lines]
    corpus, queries = (np.load(folder / f"{n}.npy").astype("f4") for n in ("corpus", "queries"))

    def ranked(rows):
        return Run.from_arrays("run", rows).with_ids(query_ids, docs.tolist())

    index = faiss.index_factory(corpus.shape[1], "IVF512,SQ8", faiss.METRIC_INNER_PRODUCT)
    index.train(corpus)
    index.add(corpus)
    runs = {}
    for index.nprobe in nprobes:
        runs[index.nprobe] = ranked(index.search(queries, K)[1])
    return ranked(np.argsort(-queries @ corpus.T, axis=1)[:, :K]), runs


def review(sampler, panel, relevant, labels):
    """The random sample that this many answers to the queue leave."""
    known = np.full(len(relevant), UNDECIDED, np.int8)
    drawn = np.zeros(len(relevant), np.bool_)

    def doubt():
        return calibrate(panel, known, panel.queries[-1] + 1).doubt()

    for turn in range(labels):
        draw = sampler.draw(turn, known == UNDECIDED, doubt)
        known[draw.column], drawn[draw.column] = relevant[draw.column], draw.reason == "random"
    members = sampler.reached(known != UNDECIDED, drawn)
    return Sample(sampler.strata, members, known)


def trial(truth, run, votes, relevant, options):
    def semantic_recall(verdicts):
        return evaluate_recalls(truth, run, Relevance(truth, verdicts), k=K).semantic_recall.mean

    verdicts, panel = majority(votes, GRADED).relevant, PanelAnswers.of(votes)
    covered = coverage_by_query(truth, run, K)
    missed = np.concatenate([covered[query].roles != HIT for query in truth.query_ids])
    recalls, accuracies, sizes = [], [], []
    for draw in range(options.draws):
        seed = f"{options.seed}-{draw}"
        numbers = random_keys(seed, truth.query_ids, [r.ids for r in truth.rankings().values()])
        sampler = Sampler(seed, numbers, stratify(missed, votes.offsets), np.ones_like(missed))
        sample = review(sampler, panel, relevant, options.labels)
        recalls.append(judge_error(votes, sample, lambda: covered).ci95)
        accuracies.append(accuracy(votes, GRADED, MAJORITY, sample).panel.accuracy_ci95)
        sizes.append(sample.members.sum())
    by_judges = semantic_recall(verdicts)
    print(f"  random sample {np.median(sizes):.0f}, the judges' Semantic Recall {by_judges:.4f}")
    report("Semantic Recall", semantic_recall(relevant), recalls)
    report("panel's accuracy", (verdicts == relevant).mean(), accuracies)


def report(name, true, intervals):
    """A draw without an interval counts as a failure."""
    low, high = np.array([ends or (np.nan, np.nan) for ends in intervals]).T
    held = ((low <= true) & (true <= high)).mean()
    print(f"  {name} {true:.4f}: held in {held:.1%}, median width {np.nanmedian(high - low):.4f}")


def main(options):
    truth, runs = search(options.folder, options.nprobe)
    lists = {query: ranking.ids for query, ranking in truth.rankings().items()}
    nist = grades_of(read_qrels(options.folder / "qrels/test.tsv"), lists)
    judges = {
        path.stem: grades_of(read_qrels(path), lists)
        for path in sorted(options.folder.glob("model-labels/*.qrels"))
        if not options.judges or path.stem in options.judges
    }
    relevant = (nist >= GRADED.relevant_from).astype(np.int8)
    for nprobe, run in runs.items():
        print(f"nprobe {nprobe}, panel {', '.join(judges)}", flush=True)
        trial(truth, run, votes_of(lists, judges), relevant, options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--nprobe", type=int, nargs="+", default=[4, 11, 45])
    parser.add_argument("--judges", nargs="+", help="by default all of them")
    parser.add_argument("--labels", type=int, default=400)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--seed", type=int, default=2027)
    main(parser.parse_args())
