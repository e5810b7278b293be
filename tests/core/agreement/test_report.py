import json
from dataclasses import asdict, replace

import krippendorff
import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score, confusion_matrix, f1_score
from statsmodels.stats.inter_rater import aggregate_raters, fleiss_kappa

from semrecall.core.agreement.report import agreement
from semrecall.core.data.votes import MISSING, Rater, Votes
from semrecall.core.errors import InvalidInputError

SCALE = (0, 1, 2, 3)
A, B, C = (Rater(name, "judge", SCALE, 2, in_panel=True) for name in "abc")
HUMAN = Rater("people", "human", SCALE, 2, in_panel=False)


def votes(raters, grades, lengths=None):
    grades = np.array(grades, dtype=np.int8)
    lengths = [grades.shape[1]] if lengths is None else lengths
    return Votes(raters, grades, [f"q{i}" for i in range(len(lengths))], np.cumsum([0, *lengths]))


def noisy_votes(seed, queries, longest=90):
    """Three judges and a human, whose noise varies by query and who each skip some candidates."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(0, longest, queries)
    noise = np.repeat(rng.uniform(0.1, 2, queries), lengths)
    grades = (rng.integers(4, size=len(noise)) + rng.normal(0, noise, (4, len(noise)))).round()
    grades = np.where(rng.random(grades.shape) < 0.15, MISSING, grades.clip(0, 3))
    return votes([A, B, C, HUMAN], grades, lengths)


def only(given, queries):
    parts = [given.grades[:, given.offsets[q] : given.offsets[q + 1]] for q in queries]
    chosen = votes(given.raters, np.hstack(parts), [part.shape[1] for part in parts])
    return replace(chosen, query_ids=[given.query_ids[q] for q in queries])


@pytest.mark.parametrize(("seed", "queries", "longest"), [(0, 5, 200), (1, 30, 90), (2, 1500, 30)])
def test_statistics_equal_those_of_independent_libraries(seed, queries, longest):
    given = noisy_votes(seed, queries, longest)
    report = agreement(given)
    rows = {rater.name: row for rater, row in zip(given.raters, given.grades, strict=True)}
    assert len(report.pairs) == 6
    for pair in report.pairs:
        both = (rows[pair.a] != MISSING) & (rows[pair.b] != MISSING)
        a, b = rows[pair.a][both], rows[pair.b][both]
        assert pair.n == len(a)
        assert pair.confusion == confusion_matrix(a, b).tolist()
        assert pair.binary_confusion == confusion_matrix(a >= 2, b >= 2).tolist()
        assert pair.agreement == pytest.approx(np.mean((a >= 2) == (b >= 2)))
        assert pair.agreement_relevant == pytest.approx(f1_score(a >= 2, b >= 2))
        assert pair.agreement_not_relevant == pytest.approx(f1_score(a < 2, b < 2))
        assert pair.kappa == pytest.approx(cohen_kappa_score(a >= 2, b >= 2))
        assert pair.graded_kappa == pytest.approx(cohen_kappa_score(a, b))
        assert pair.graded_alpha == pytest.approx(
            krippendorff.alpha(np.array([a, b]), level_of_measurement="ordinal")
        )

    graded = np.where(given.grades[:3] == MISSING, np.nan, given.grades[:3])
    complete = ~np.isnan(graded).any(axis=0)
    for labels, level, kappa, alpha in (
        (graded // 2, "nominal", report.fleiss_kappa, report.krippendorff_alpha),
        (graded, "ordinal", report.graded_fleiss_kappa, report.graded_alpha),
    ):
        assert kappa == pytest.approx(fleiss_kappa(aggregate_raters(labels.T[complete])[0]))
        assert alpha == pytest.approx(krippendorff.alpha(labels, level_of_measurement=level))
    assert report.judges["a"].relevant_rate == pytest.approx(np.nanmean(graded[0] // 2))


@pytest.mark.parametrize(("queries", "longest"), [(40, 200), (2500, 8)])
def test_intervals_are_those_of_resampling_whole_queries(queries, longest):
    given = noisy_votes(3, queries, longest)
    query = np.repeat(np.arange(queries), np.diff(given.offsets))
    a, b = given.grades[:2]
    both = (a != MISSING) & (b != MISSING)
    tables = np.zeros((queries, 2, 2))
    np.add.at(tables, (query[both], a[both] // 2, b[both] // 2), 1)
    rng = np.random.default_rng(0)
    kappas = []
    for _ in range(2000):
        table = tables[rng.integers(queries, size=queries)].sum(axis=0)
        table /= table.sum()
        chance = table.sum(axis=0) @ table.sum(axis=1)
        kappas.append((table.trace() - chance) / (1 - chance))
    low, high = np.quantile(kappas, [0.025, 0.975])

    report = agreement(replace(given, raters=[A, B], grades=given.grades[:2]))
    # For two raters who are equally lenient, the three coefficients all but coincide.
    for ours in (
        report.pairs[0].kappa_ci95,
        report.fleiss_kappa_ci95,
        report.krippendorff_alpha_ci95,
    ):
        assert ours == pytest.approx((low, high), abs=0.1 * (high - low))


def test_the_order_of_queries_changes_no_digit():
    given = noisy_votes(4, 40)
    shuffled = only(given, np.random.default_rng(0).permutation(40))
    tags = {q: q[-1] for q in given.query_ids[:20]}
    assert agreement(given, tags=tags) == agreement(shuffled, tags=tags)


def test_each_tag_gets_the_report_of_its_own_queries():
    given = noisy_votes(5, 6)
    tagged, untagged = agreement(given, tags={"q1": "th", "q4": "th"}).by_tag
    assert (tagged.tag, untagged.tag, untagged.queries) == ("th", None, 4)
    assert tagged.pairs == agreement(only(given, [1, 4])).pairs


def test_queries_come_worst_first_and_the_list_says_how_many_it_left_out(monkeypatch):
    monkeypatch.setattr("semrecall.core.agreement.report.WORST_QUERIES", 2)
    grades = [[0, 3, 0, 0, 3, 3], [0, 3, 3, 0, 0, MISSING], [0, 0, 3, 0, 0, 0]]
    report = agreement(votes([A, B, HUMAN], grades, [2, 2, 0, 1, 1]))
    assert [(q.query_id, q.agreement, q.disputed) for q in report.per_query] == [
        ("q3", 0, 1),
        ("q1", 0.5, 1),
    ]
    assert (report.per_query_total, report.per_query_raters) == (3, ["a", "b"])


def test_a_lone_judge_is_compared_with_the_human_query_by_query():
    report = agreement(votes([A, HUMAN], [[3, 3], [3, 0]]))
    assert (report.fleiss_kappa, report.panel) == (None, ["a"])
    assert report.per_query[0].agreement == 0.5
    assert report.pairs[0].more_lenient == "a"


@pytest.mark.parametrize(
    ("other", "grades"),
    [
        (replace(B, graded=False), [0, 2, 2, 2]),
        (replace(B, scale=(-1, 1), relevant_from=1), [-1, 1, 1, 1]),
    ],
)
def test_without_a_shared_graded_scale_only_relevance_is_compared(other, grades):
    report = agreement(votes([A, other], [[0, 1, 2, 3], grades]))
    (pair,) = report.pairs
    assert (pair.kappa, pair.confusion, pair.more_lenient) == (0.5, [[1, 1], [0, 2]], "b")
    assert pair.graded_kappa is pair.graded_alpha is pair.scale is report.graded_alpha is None


def test_raters_who_always_say_the_same_have_agreement_but_no_kappa():
    report = agreement(votes([A, B], [[3] * 4] * 2, [2, 2]))
    (pair,) = report.pairs
    assert (pair.agreement, pair.agreement_ci95) == (1, pytest.approx((0.025**0.5, 1)))
    assert pair.kappa is pair.kappa_ci95 is pair.graded_alpha is pair.agreement_not_relevant is None
    assert report.fleiss_kappa is report.krippendorff_alpha is report.graded_fleiss_kappa is None


def test_one_query_gives_no_interval():
    (pair,) = agreement(votes([A, B], [[0, 3, 3], [0, 3, MISSING]], [2, 1])).pairs
    assert (pair.kappa, pair.kappa_ci95) == (1, None)


@pytest.mark.parametrize(
    "given",
    [
        votes([], np.empty((0, 3))),
        votes([A], [[0, 3]]),
        votes([A, B], [[], []]),
        votes([A, B], [[], []], []),
        votes([A, B], [[0, MISSING], [MISSING, 3]], [1, 1]),
    ],
    ids=["no raters", "one rater", "no candidates", "no queries", "nothing in common"],
)
def test_with_nothing_to_compare_every_statistic_is_null(given):
    report = agreement(given, tags={})
    assert report.fleiss_kappa is report.krippendorff_alpha is report.graded_alpha is None
    assert report.pairs == []
    assert report.per_query == []
    json.dumps(asdict(report), allow_nan=False)


def test_the_report_is_plain_json():
    report = json.loads(json.dumps(asdict(agreement(noisy_votes(6, 5))), allow_nan=False))
    assert report["judges"]["people"]["kind"] == "human"
    assert len(report["pairs"][0]["kappa_ci95"]) == 2


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (votes([A, A], [[0], [0]]), "named 'a'"),
        (votes([A, B], [[0]]), "shape"),
        (votes([A], [[0, 10]], [1, 1]), "query 'q1': 'a' gave the grade 10"),
    ],
)
def test_malformed_votes_are_refused(given, message):
    with pytest.raises(InvalidInputError, match=message):
        agreement(given)


def test_of_many_raters_only_those_who_share_a_candidate_make_a_pair():
    raters = [replace(HUMAN, name=f"r{n}") for n in range(200)]
    grades = np.where(np.eye(200), 3, MISSING)
    grades[7, 150] = 0
    report = agreement(votes(raters, grades))
    assert [(pair.a, pair.b, pair.n) for pair in report.pairs] == [("r7", "r150", 1)]
