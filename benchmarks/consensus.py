"""Binary kappa of each consensus against NIST, over random panels of three judges of three teams.

    python -m benchmarks.consensus FOLDER

FOLDER holds LLMJudge's `human.qrels`, by NIST's assessors, and the teams' labels in `judges/`.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
from sklearn.metrics import cohen_kappa_score

from benchmarks.public_labels import grades_of, read_qrels, votes_of
from semrecall.core.consensus.calibrated import calibrate
from semrecall.core.consensus.features import PanelAnswers
from semrecall.core.consensus.learned import decide, learn
from semrecall.core.consensus.majority import majority
from semrecall.core.data.rubric import GRADED
from semrecall.core.data.votes import MISSING, UNDECIDED
from semrecall.core.review.sampling import most_doubtful


def draw_panel(names, rng):
    while True:
        panel = rng.choice(names, 3, replace=False).tolist()
        if len({name.split("-")[0] for name in panel}) == 3:
            return panel


def pick_by_doubt(votes, truth, count, rng):
    """One at a time, learning from each answer, as the review queue does."""
    panel, keys = PanelAnswers.of(votes), rng.random(len(truth))
    known = np.full(len(truth), UNDECIDED, np.int8)
    for _ in range(count):
        column = most_doubtful(calibrate(panel, known, len(votes.query_ids)).doubt(), keys)
        known[column] = truth[column]
    return known != UNDECIDED


def kappas(lists, judges, nist, labels, rng):
    truth = nist >= GRADED.relevant_from

    def kappa(method, reviewed, scored):
        votes = votes_of(lists, judges, np.where(reviewed, nist, MISSING))
        plain = majority(votes, GRADED)
        verdicts = decide(learn(method, votes, plain), votes, GRADED, plain).relevant
        return cohen_kappa_score(truth[scored], verdicts[scored] == 1)

    every = np.ones(len(nist), np.bool_)
    random = rng.permutation(len(nist)) < labels
    doubted = pick_by_doubt(votes_of(lists, judges), truth, labels, rng)
    return {
        "majority": kappa("majority", ~every, every),
        "weighted": kappa("weighted", ~every, every),
        "calibrated, random labels, on the other pairs": kappa("calibrated", random, ~random),
        "calibrated, random labels, on all pairs": kappa("calibrated", random, every),
        "calibrated, uncertain labels, on all pairs": kappa("calibrated", doubted, every),
    }


def main(folder, panels, labels, seed):
    human, lists = read_qrels(folder / "human.qrels"), defaultdict(list)
    for query, doc in human:
        lists[query].append(doc)
    nist = grades_of(human, lists)
    judges = {p.stem: grades_of(read_qrels(p), lists) for p in sorted(folder.glob("judges/*"))}
    rng = np.random.default_rng(seed)
    found = [
        kappas(lists, {n: judges[n] for n in draw_panel(list(judges), rng)}, nist, labels, rng)
        for _ in range(panels)
    ]
    print(f"{panels} panels, {labels} human labels: mean kappa ± standard error, and the worst")
    for name in found[0]:
        values = np.array([row[name] for row in found])
        error = values.std(ddof=1) / np.sqrt(panels)
        print(f"{name:46} {values.mean():.3f} ± {error:.3f}  {values.min():.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--panels", type=int, default=100)
    parser.add_argument("--labels", type=int, default=400)
    parser.add_argument("--seed", type=int, default=2028)
    main(**vars(parser.parse_args()))
