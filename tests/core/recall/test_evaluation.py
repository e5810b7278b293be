import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

import semrecall
from semrecall.core.data.run import Ranking
from semrecall.core.data.votes import UNDECIDED
from semrecall.core.errors import InvalidInputError
from tests.core.common import evaluate, verdicts_from

CASES = json.loads(Path(__file__).with_name("recall.json").read_text())
FAISS_PADDING = float(np.finfo(np.float32).max)


def ranked(**scores):
    return Ranking(list(scores), list(scores.values()))


ABCD = ranked(a=0.9, b=0.8, c=0.7, d=0.6)


def score(truth, run, relevant="", **options):
    """One query, whose documents have one-letter ids."""
    truth = {"q": truth}
    options = {"score_kind": "similarity", "per_query": True} | options
    return evaluate(truth, {"q": run}, verdicts_from(truth, {"q": relevant}), **options)


def means(result):
    return result.recall.mean, result.semantic_recall.mean, result.tolerant_recall.mean


def labels(*verdicts):
    return np.array(verdicts, dtype=np.int8)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_worked_case(case):
    request = dict(case["request"])
    truth, run = (
        {
            q: Ranking([h["id"] for h in hits], [h["score"] for h in hits])
            for q, hits in side.items()
        }
        for side in (request.pop("truth"), request.pop("run"))
    )
    result = evaluate(truth, run, verdicts_from(truth, request.pop("relevant")), **request)
    assert {name: getattr(result, name).mean for name in case["expected"]} == case["expected"]


class TestTolerance:
    def test_a_score_exactly_on_the_threshold_counts(self):
        result = score(ranked(a=0.9, b=0.07), ranked(a=0.9, c=0.063), tolerance=0.1)
        assert result.tolerant_recall.mean == 1

    def test_a_hit_in_the_truth_takes_the_truths_score(self):
        run = ranked(a=0.9, b=0.8, c=0.7, d=0.1)
        assert score(ABCD, run).tolerant_recall.mean == 1

    def test_a_hit_below_the_cut_takes_the_deeper_truths_score(self):
        run = ranked(a=0.9, b=0.8, d=0.6999)
        assert score(ABCD, run, k=3).tolerant_recall.mean == 2 / 3

    def test_scores_on_another_scale_give_no_tolerant_recall(self):
        result = score(ABCD, ranked(a=0.95, b=0.9, c=0.85, e=0.7), "a")
        assert means(result) == (0.75, 1, None)
        assert "another scale" in result.tolerant_recall.reason
        assert result.score_error == pytest.approx(0.125)
        assert result.hits_beating_truth == 0

    @pytest.mark.parametrize(("factor", "expected"), [(1.004, 1.0), (1.006, None)])
    def test_scores_may_be_off_by_half_the_tolerance(self, factor, expected):
        run = Ranking(ABCD.ids, [s * factor for s in ABCD.scores])
        assert score(ABCD, run).tolerant_recall.mean == expected

    def test_rounding_is_not_an_estimate_at_zero_tolerance(self):
        run = Ranking(ABCD.ids, np.float32(ABCD.scores).tolist())
        assert score(ABCD, run, tolerance=0).tolerant_recall.mean == 1

    @pytest.mark.parametrize(
        ("truth", "run", "kind", "cause"),
        [
            (ABCD, Ranking("abce"), "similarity", "run has no scores"),
            (Ranking("abcd"), ranked(a=4, b=3, c=2, e=1), "similarity", "truth lacks scores"),
            (ABCD, ranked(a=0.9, b=0.8, c=0.7, e=None), "similarity", "query 'q'"),
            (ABCD, ranked(a=0.9, b=0.8, c=0.7, e=0.5), None, "score_kind"),
        ],
    )
    def test_without_comparable_scores_the_reason_is_given(self, truth, run, kind, cause):
        result = score(truth, run, "a", score_kind=kind)
        assert means(result) == (0.75, 1, None)
        assert cause in result.tolerant_recall.reason

    def test_rounding_on_a_querys_zero_distance_to_itself_is_not_an_estimate(self):
        result = score(ranked(a=0, b=0.5), ranked(a=2e-7, z=0.501), score_kind="squared_l2")
        assert result.tolerant_recall.mean == 1

    def test_only_hits_outside_the_truth_need_a_score(self):
        result = score(ABCD, ranked(a=None, b=None, c=None, e=0.599))
        assert result.tolerant_recall.mean == 1
        assert "could not be checked" in result.notes[-1]

    @pytest.mark.parametrize(
        ("kind", "scores", "expected"),
        [
            ("similarity", [0.8, 0.7, 0.6, 0.5], 0.1 / 0.8),
            ("similarity", [-0.5, -0.6, -0.7, -0.9], 0.2 / 0.5),
            ("l2", [0, 2, 3, 4], 1 / 4),
            ("squared_l2", [0, 4, 9, 16], 1 / 4),
            ("cosine_distance", [0.2, 0.3, 0.4, 0.5], 0.1 / 0.8),
        ],
    )
    def test_automatic_tolerance(self, kind, scores, expected):
        truth = Ranking("abcd", scores)
        result = score(truth, truth, tolerance="auto", score_kind=kind)
        assert result.tolerance == pytest.approx(expected)

    def test_automatic_tolerance_skips_a_zero_divisor(self):
        truth = {"zero": ranked(a=0, b=-1, c=-2), "q": ranked(a=1, b=0.75, c=0.5)}
        assert (
            evaluate(truth, truth, None, tolerance="auto", score_kind="similarity").tolerance
            == 0.25
        )
        result = score(truth["zero"], truth["zero"], tolerance="auto")
        assert (result.tolerance, result.tolerant_recall.mean) == (None, None)

    @pytest.mark.parametrize("tolerance", [-0.01, 1, float("nan"), "high"])
    def test_a_tolerance_that_is_no_fraction_is_refused(self, tolerance):
        with pytest.raises(InvalidInputError, match="tolerance"):
            score(ABCD, ABCD, tolerance=tolerance)


class TestTies:
    def test_a_tied_hit_stands_for_a_missed_member_in_all_three(self):
        result = score(ranked(a=0.9, b=0.5), ranked(a=0.9, z=0.5), "b", tolerance=0)
        assert means(result) == (1, 1, 1)
        assert result.tied_hits == result.per_query["q"].tied_hits == 1

    def test_it_stands_for_one_only_and_only_for_one_with_that_score(self):
        truth = ranked(a=0.9, b=0.8, c=0.5, d=0.5)
        assert score(truth, ranked(a=0.9, z=0.5), k=4).recall.mean == 0.5
        assert score(truth, ranked(a=0.9, c=0.5, d=0.5, z=0.5)).recall.mean == 0.75

    @pytest.mark.parametrize("relevant", "bc")
    def test_it_stands_for_a_relevant_member_wherever_that_is_listed(self, relevant):
        result = score(ranked(a=0.9, b=0.5, c=0.5), ranked(a=0.9, z=0.5, y=0.1), relevant)
        assert means(result) == (2 / 3, 1, 2 / 3)

    def test_a_deeper_truth_shows_a_tie_without_run_scores(self):
        result = score(ranked(a=0.9, b=0.5, c=0.5), Ranking("ac"), "b", k=2, score_kind=None)
        assert means(result) == (1, 1, None)

    def test_an_estimate_that_happens_to_equal_the_last_score_is_no_tie(self):
        assert score(ranked(a=0.9, b=0.5), ranked(a=0.901, z=0.5)).tied_hits == 0

    def test_a_tie_may_be_off_by_the_rounding_that_the_run_shows_and_no_more(self):
        truth = ranked(a=0.9, b=0.5)
        assert score(truth, ranked(a=0.9000002, z=0.4999999)).tied_hits == 1
        assert score(truth, ranked(a=0.9, z=0.4999999)).tied_hits == 0


class TestDepth:
    def test_k_is_needed_when_the_depths_differ(self):
        with pytest.raises(InvalidInputError, match="length 4 and the run's has 2"):
            score(ABCD, Ranking("ab"))

    def test_k_beyond_the_truth_is_cut_for_the_run_too(self):
        result = score(ranked(a=0.9, b=0.8), Ranking("azb"), k=10)
        assert (result.k, result.requested_k, result.recall.mean) == (2, 10, 0.5)
        assert "cut from 10 to 2" in result.notes[0]

    def test_verdicts_below_the_cut_do_not_count(self):
        result = evaluate({"q": ABCD}, {"q": ABCD}, {"q": labels(1, 0, 1, UNDECIDED)}, k=2)
        assert result.semantic_recall.undecided_candidates == 0
        assert result.groups[1].queries == 1

    @pytest.mark.parametrize("k", [0, -1, 2.5])
    def test_k_must_be_a_positive_whole_number(self, k):
        with pytest.raises(InvalidInputError, match="k is"):
            score(ABCD, ABCD, k=k)

    @pytest.mark.parametrize("padding", [FAISS_PADDING, float("inf"), 0.0])
    def test_padding_is_an_empty_slot_on_both_sides(self, padding):
        truth = Ranking(["a", "b", "-1", "-1"], [1, 2, padding, padding])
        run = Ranking(["a", "-1", "-1", "-1"], [1, padding, padding, padding])
        result = score(truth, run, ["a", "b", "-1"], score_kind="l2")
        assert (result.k, *means(result)) == (2, 0.5, 0.5, 0.5)

    def test_a_gap_in_the_truth_closes_with_its_verdicts(self):
        result = score(Ranking(["-1", "a", "b"], [0, 0.9, 0.8]), ranked(b=0.8, z=0.1), "b")
        assert means(result) == (0.5, 1, 0.5)


class TestDiagnostics:
    def test_a_hit_that_beats_the_truth_suggests_that_it_is_stale(self):
        result = score(ABCD, ranked(new=0.95, a=0.9, b=0.8, c=0.7))
        assert (result.hits_beating_truth, result.run_equals_truth) == (1, False)
        assert "out of date" in result.notes[0]

    def test_a_run_equal_to_the_truth_is_pointed_out(self):
        result = score(ABCD, ABCD)
        assert result.run_equals_truth
        assert "exact search" in result.notes[0]

    def test_an_ordinary_run_has_no_notes(self):
        assert score(ABCD, ranked(a=0.9, b=0.8, c=0.7, e=0.5)).notes == []

    def test_absent_queries_score_zero_and_empty_ones_are_left_out(self):
        truth = {"q": ABCD, "absent": ABCD, "no hits": ABCD, "empty": Ranking([], [])}
        run = {"q": ABCD, "no hits": Ranking([]), "empty": ABCD, "extra": ABCD}
        verdicts = verdicts_from(truth, dict.fromkeys(truth, "a"))
        result = evaluate(truth, run, verdicts, score_kind="similarity", per_query=True)
        assert (result.queries, *means(result)) == (3, 1 / 3, 1 / 3, 1 / 3)
        assert result.semantic_recall.no_semantic_neighbors == 0
        assert result.missing_queries == ["absent", "no hits"]
        assert (result.empty_queries, result.unknown_queries) == (["empty"], ["extra"])
        assert result.per_query["empty"].recall is None

    def test_a_slightly_unordered_run_is_ranked_as_listed(self):
        result = score(ABCD, ranked(a=0.9, c=0.7, b=0.8, d=0.6), k=3)
        assert (result.recall.mean, result.unordered_queries) == (1, 1)
        assert score(ABCD, ranked(a=0.9, c=0.7, b=0.8, d=0.6), k=2).recall.mean == 0.5

    def test_one_reversed_list_among_many_is_refused_only_if_too_long_for_chance(self):
        forward = Ranking("abcdefgh", list(range(8, 0, -1)))
        truth = dict.fromkeys("pqr", forward)
        short = truth | {"q": Ranking("ba", [7, 8])}
        assert evaluate(truth, short, None, score_kind="similarity").unordered_queries == 1
        run = truth | {"q": Ranking(forward.ids[::-1], forward.scores[::-1])}
        with pytest.raises(InvalidInputError, match="query 'q'"):
            evaluate(truth, run, None, score_kind="similarity")

    @pytest.mark.parametrize(
        ("truth", "run", "message"),
        [
            ({}, {"q": ABCD}, "no queries"),
            ({"q": Ranking(["-1"])}, {"q": ABCD}, "no candidates"),
            ({"q": ABCD}, {"Q": ABCD}, "no query id.*'q'.*'Q'"),
            ({"q": ABCD}, {"q": Ranking("wxyz")}, "no document id.*'a'.*'w'"),
            ({"q": Ranking(["a", "-1"])}, {"q": Ranking(["z", "-1"])}, "no document id"),
            ({"q": Ranking("abca")}, {"q": ABCD}, "'q'.*'a' more than once"),
            ({"q": ABCD}, {"q": Ranking("abcd", [1.0])}, "4 ids but 1 scores"),
            (
                {"q": ABCD},
                {"q": ranked(a=1, b=None, c=float("nan"), d=0)},
                "run: .*score at rank 3",
            ),
            ({"q": ranked(a=1, b=-FAISS_PADDING)}, {"q": Ranking("ab")}, "truth: .*at rank 2"),
            ({"q": ranked(a=1, b=2)}, {"q": Ranking("ab")}, "'q'.*fall down the list"),
            ({"q": ABCD}, {"q": ranked(a=0.1, b=0.2, c=0.3, d=0.4)}, "run: .*'q'.*contradicts"),
        ],
    )
    def test_bad_input_is_refused_with_its_cause(self, truth, run, message):
        with pytest.raises(InvalidInputError, match=message):
            evaluate(truth, run, None, score_kind="similarity")

    def test_relevant_ids_for_other_queries_only_are_refused(self):
        with pytest.raises(InvalidInputError, match=r"lists none.*'Q', 'a'.*'q', 'a'"):
            semrecall.metrics({"q": ABCD}, {"q": ABCD}, {"Q": ["a"]})


class TestUndecided:
    def test_without_labels_there_is_no_semantic_recall(self):
        result = evaluate({"q": ABCD}, {"q": ABCD}, None, per_query=True)
        assert (result.semantic_recall.mean, result.semantic_recall.bounds) == (None, None)
        assert "no relevance labels" in result.semantic_recall.reason
        assert (result.groups, result.per_query["q"].semantic_neighbors) == ([], None)

    @pytest.mark.parametrize(("queries", "mean"), [(99, None), (100, 1.0)])
    def test_the_mean_waits_for_bounds_within_half_a_point(self, queries, mean):
        truth = {str(q): Ranking("ab") for q in range(queries)}
        verdicts = dict.fromkeys(truth, labels(1, 0)) | {"0": labels(1, UNDECIDED)}
        result = evaluate(truth, dict.fromkeys(truth, Ranking("az")), verdicts).semantic_recall
        assert (result.mean, result.undecided_queries) == (mean, 1)
        assert result.bounds == pytest.approx((1 - 0.5 / queries, 1))

    def test_a_settled_score_is_given_while_its_group_stays_unknown(self):
        verdicts = {"q": labels(1, UNDECIDED, UNDECIDED, UNDECIDED, 0)}
        result = evaluate(
            {"q": Ranking("abcde")}, {"q": Ranking("abcdz")}, verdicts, per_query=True
        )
        assert result.semantic_recall.mean == result.per_query["q"].semantic_recall == 1
        assert result.per_query["q"].semantic_neighbors is None
        assert [g.name for g in result.groups if g.queries] == ["unknown"]

    def test_there_is_no_mean_until_some_query_surely_has_a_neighbor(self):
        result = evaluate({"q": ABCD}, {"q": ABCD}, {}).semantic_recall
        assert (result.mean, result.bounds, result.no_semantic_neighbors) == (None, (1, 1), 0)
        assert "still lack labels" in result.reason


class TestBreakdowns:
    @pytest.mark.parametrize(
        ("k", "sizes", "middle"), [(10, [2, 6, 3], "2 ≤ SN < 8"), (7, [2, 4, 2], "2 ≤ SN < 6")]
    )
    def test_groups_split_at_a_fifth_and_four_fifths_of_k(self, k, sizes, middle):
        ids = "abcdefghij"[:k]
        truth = {str(n): Ranking(ids) for n in range(k + 1)}
        result = evaluate(truth, truth, verdicts_from(truth, {q: ids[: int(q)] for q in truth}))
        assert [group.queries for group in result.groups] == sizes
        assert result.groups[1].label == middle
        assert result.groups[0].semantic_recall.no_semantic_neighbors == 1

    def test_untagged_queries_form_their_own_group(self):
        truth = dict.fromkeys("pqr", ABCD)
        run = {"p": ABCD, "q": Ranking("ab"), "r": Ranking("a")}
        result = evaluate(truth, run, None, tags={"p": "th", "q": "th", "elsewhere": "en"})
        assert [(g.tag, g.recall.mean) for g in result.by_tag] == [("th", 0.75), (None, 0.25)]
        assert result.by_tag[0].recall.std == pytest.approx(np.std([1, 0.5], ddof=1))
        assert result.by_tag[1].recall.ci95 is None


class TestArrays:
    @pytest.mark.parametrize("base", [0, 10**10, 2**62])
    def test_arrays_give_the_same_result_as_rankings(self, base):
        rng = np.random.default_rng(1)
        sides = []
        for width in 12, 10:
            ids = np.argsort(rng.random((40, 20)), axis=1)[:, :width]
            ids.sort(axis=1)
            empty = np.arange(width) >= rng.integers(0, 30, (40, 1))
            distances = np.where(empty, FAISS_PADDING, 50 + ids // 2).astype(np.float32)
            sides.append((np.where(empty, -1, ids + base), distances))
        verdicts = rng.integers(-1, 2, (40, 12)).astype(np.int8)
        names = [f"{q:02}" for q in range(40)]
        truth, run = (
            {
                q: Ranking(ids[i].astype(str).tolist(), scores[i].tolist())
                for i, q in enumerate(names)
            }
            for ids, scores in sides
        )
        options = {"k": 8, "score_kind": "squared_l2", "per_query": True}
        relevant = np.where(verdicts == UNDECIDED, np.nan, verdicts)
        result = semrecall.metrics(*sides, relevant, query_ids=names, **options)
        assert result == evaluate(truth, run, dict(zip(names, verdicts, strict=True)), **options)
        assert result.tied_hits > 0
        assert result.tolerant_recall.mean > result.recall.mean
        json.dumps(asdict(result), allow_nan=False)

    @pytest.mark.parametrize(
        ("truth", "run", "message"),
        [
            ([[0.5, 0.4]], [[1, 2]], "must be integers"),
            ([[1, 2]], [[1, 2], [1, 2]], "1 queries but run has 2"),
            ([[1, 2], [3, 3]], [[1, 2], [3, 4]], "query '1'.*'3' more than once"),
            ([[1, -1]], [[2, -1]], "no document id"),
        ],
    )
    def test_bad_arrays_are_refused(self, truth, run, message):
        with pytest.raises(InvalidInputError, match=message):
            semrecall.metrics(np.array(truth), np.array(run))
