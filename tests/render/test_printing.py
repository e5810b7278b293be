import json
import pickle
import subprocess
import sys
from html.parser import HTMLParser
from importlib import import_module

import numpy as np
import pytest

from semrecall.core.agreement.report import agreement
from semrecall.core.data.run import Ranking
from semrecall.core.data.votes import Rater, Votes
from semrecall.core.result import Result
from semrecall.render import printing
from semrecall.render.table import Null, Table, as_text
from tests.core.common import compare, evaluate, lettered, verdicts

ODD = "<b>&amp;\x1b[2J\x9b\n\u202e"


def votes(names, query_id="q"):
    grades = np.random.default_rng(0).integers(4, size=(len(names), 40), dtype=np.int8)
    raters = [Rater(name, "model", (0, 1, 2, 3), 2, True) for name in names]
    return Votes(raters, grades, [query_id, "other"], np.array([0, 20, 40]))


def with_odd_text():
    truth, run = {ODD: Ranking([ODD, "b"], [2, 1])}, {ODD: Ranking(["b", "c"], [1, 0.5])}
    labels, options = {ODD: np.int8([1, 0])}, {"score_kind": "similarity", "per_query": True}
    yield evaluate(truth, run, labels, tags={ODD: ODD}, analysis=True, **options)
    yield compare(truth, truth, run, labels, **options)
    yield agreement(votes([ODD, "b", "c"], ODD), tags={ODD: ODD})


@pytest.mark.parametrize("result", [*with_odd_text()], ids=lambda result: type(result).__name__)
def test_users_text_stays_text(result):
    shown = r"<b>&amp;\x1b[2J\x9b\n\u202e"
    assert shown in repr(result)
    assert str(result).replace("\n", "").isprintable()

    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.add(tag)
    parser.handle_data = texts.append
    parser.feed(result._repr_html_())
    assert "b" not in tags
    assert shown in texts
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False)) == result.to_dict()


def test_columns_line_up_and_a_null_is_a_dash_with_its_reason():
    rows = [["日本語", "0.500"], ["x", Null("it is unknown")]]
    assert as_text([Table("Title", ["Tag", "Mean"], rows)]).splitlines() == [
        "Title",
        "Tag      Mean",
        "------  -----",
        "日本語  0.500",
        "x           –",
        "– Mean (x): it is unknown.",
    ]


def test_metrics_print_the_papers_table_and_no_zero_for_what_is_undefined():
    result = evaluate(
        lettered(p="ab", q="ab"), lettered(p="ax", q="ab"), verdicts(p="1?", q="11"), analysis=True
    )
    lines = [" ".join(line.split()) for line in str(result).splitlines()]
    assert {
        "All 2 0.750 – –",
        "bounds 0.750 to 1.000",
        "SN ≥ 2 1 1.000 1.000 –",
        "Rank and relevance (fully judged queries only: 1 of 2)",
        "– Tolerant: the truth lacks scores, first for query 'p'.",
    } <= set(lines)
    assert "– Semantic (All, 95% interval): candidates that still lack labels (1) leave it" in str(
        result
    )


def test_many_judges_print_a_line_each_and_only_the_extreme_pairs():
    report = agreement(votes([f"judge-{n}" for n in range(33)]))
    lines = str(report).splitlines()
    assert len(lines) < 70
    assert max(map(len, lines)) <= 100
    lowest = min(report.pairs, key=lambda pair: pair.kappa)
    assert [lowest.a, lowest.b] in [line.split()[:2] for line in lines]


def test_a_result_prints_in_a_process_that_only_unpickled_it():
    result = next(with_odd_text())
    script = "import pickle, sys; print(ascii(pickle.load(sys.stdin.buffer)))"
    done = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps(result), capture_output=True, check=True
    )
    assert done.stdout.decode() == ascii(result) + "\n"


def test_reason_for_a_dash_names_its_row_if_other_rows_have_a_figure():
    rows = [["All", "1.000"], ["SN = 0", Null("no semantic neighbor")]]
    notes = Table("", ["Group", "Semantic"], rows).printable()[2]
    assert notes == ["– Semantic (SN = 0): no semantic neighbor."]


def test_every_kind_of_result_finds_its_tables_by_name():
    for path in *printing._ALONE.values(), *printing._IN_A_LIST.values():
        module, name = path.split(".")
        assert hasattr(import_module(f"semrecall.render.{module}"), name), path
    kinds = {kind.__name__ for kind in Result.__subclasses__() if not issubclass(kind, list)}
    assert kinds <= {*printing._ALONE, *printing._IN_A_LIST}


def test_one_judge_and_people_print_their_agreement_for_each_tag():
    judge = Rater("luna", "model", (0, 1), 1, True)
    person = Rater("ann", "human", (0, 1), 1, False)
    grades = np.int8([[0, 1, 0, 1], [0, 1, 1, 0]])
    found = Votes([judge, person], grades, ["p", "q"], np.array([0, 2, 4]))
    report = agreement(found, tags={"p": "easy", "q": "hard"})
    rows = [line.split()[:6] for line in str(report).splitlines()]
    assert ["easy", "luna", "ann", "2", "1.000", "1.000"] in rows
    assert ["hard", "luna", "ann", "2", "0.000", "-1.000"] in rows
