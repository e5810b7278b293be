"""Published labels as the core's votes."""

import numpy as np

from semrecall.core.data.rubric import GRADED
from semrecall.core.data.votes import Rater, Votes


def read_qrels(path):
    """TREC's four columns, or BEIR's three under a header."""
    rows = (line.split() for line in path.read_text().splitlines())
    return {(row[0], row[-2]): int(row[-1]) for row in rows if row[-1].isdigit()}


def grades_of(qrels, lists, unlisted=0):
    """A few published grades lie above the scale, and count as its highest."""
    found = [qrels.get((query, doc), unlisted) for query, docs in lists.items() for doc in docs]
    return np.minimum(found, GRADED.scale[-1]).astype(np.int8)


def votes_of(lists, judges, human=None):
    """`lists` has each query's documents, and `judges` each judge's grades for them."""
    raters = [Rater(name, "model", GRADED.scale, GRADED.relevant_from, True) for name in judges]
    grades = list(judges.values())
    if human is not None:
        raters.append(Rater("people", "human", GRADED.scale, GRADED.relevant_from, False))
        grades.append(human)
    offsets = np.cumsum([0, *map(len, lists.values())])
    return Votes(raters, np.array(grades, np.int8), list(lists), offsets)
