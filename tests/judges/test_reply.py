import pytest

from semrecall.core.data.rubric import GRADED
from semrecall.judges.reply import ParsedGrade, parse_reply


@pytest.mark.parametrize(
    "text",
    [
        ' {"grade": 2}\n',
        '{"grade": 2.0, "score": 3}',
        '```json\n{"grade": 2}\n```',
        '```\n{"grade": 2}```\n',
        '<think>maybe {"grade": 3}</think>\n```JSON\n{"grade": 2}\n```',
        'the opening tag was in the prompt</think>{"grade": 2}',
    ],
)
def test_grade_is_read_from_its_field(text):
    assert parse_reply(text, GRADED)[0] == ParsedGrade(2, None)


def test_reason_may_hold_fences_and_think_tags():
    reason = "quotes ``` and </think>"
    assert parse_reply(f'{{"grade": 0, "reason": "{reason}"}}', GRADED) == [ParsedGrade(0, reason)]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "2",
        "Error 503",
        'I would say {"grade": 2}',
        '{"grade": 2} or {"grade": 3}',
        '<think>{"grade": 2}',
        '[{"grade": 2}]',
        '{"result": {"grade": 2}}',
        '{"grade": 0, "grade": 3}',
        *(f'{{"grade": {v}}}' for v in ("10", "-1", "1.5", "true", "null", '"2"', "[2]", "NaN")),
        pytest.param("[" * 100_000, id="deep"),
    ],
)
def test_anything_else_is_malformed(text):
    assert parse_reply(text, GRADED)[0].code == "malformed"
