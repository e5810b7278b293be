"""Puts a message's advice in the terms of the interface that shows it.

A message names a keyword or a route in backticks, as Python or HTTP spells it. The client rewords
a server's messages for Python, and the command line rewords whatever it prints.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from semrecall.core.errors import InvalidInputError


class Term(NamedTuple):
    python: str
    cli: str
    http: str | None = None
    """None if no server takes it. `{name}` stands for a dataset's name."""


def _option(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


_FIELDS = (
    "accept_model consensus cost depth drop_self_hits group_by judge_missing k kind last max_calls "
    "max_cost_usd min_share panel precision random_sample relevant_from rubric scale score_kind "
    "seed source tolerance truth_score_kind weights"
)
_KEYWORDS = "config corpus data_dir index queries skip_off_scale"

TERMS = [
    *(Term(field, _option(field), field) for field in _FIELDS.split()),
    *(Term(keyword, _option(keyword)) for keyword in _KEYWORDS.split()),
    Term("columns", "--column"),
    Term("columns=...", "--column FILE:ROLE=NAME"),
    Term("limits", "--fail-under", "limits"),
    Term("names", "--grade"),
    Term("url=''", "--url ''"),
    Term("sample", "--sample", "sample"),
    Term("skip_dangling", "semrecall judge --skip-dangling"),
    Term("humans", "--human"),
    Term("query_ids", "--queries"),
    Term("doc_ids", "--corpus"),
    Term("judges", "--judge", "judges"),
    Term("judged_fields", "semrecall judge --field", "judged_fields"),
    Term("judges=[]", "semrecall judge --no-judges", '"judges": []'),
    Term('strategy="on_demand"', "semrecall judge --on-demand", '"strategy": "on_demand"'),
    *(
        Term(
            f"Client.change_dataset({field}=...)",
            f"semrecall change NAME {_option(field)}",
            f'PATCH /v1/datasets/{{name}} {{"{field}": ...}}',
        )
        for field in ("consensus", "panel", "rubric", "score_kind")
    ),
    Term(
        "Client.change_dataset(update_thresholds=True)",
        "semrecall change NAME --update-thresholds",
        'PATCH /v1/datasets/{name} {"update_thresholds": true}',
    ),
    Term(
        "Client.restore_dataset", "semrecall delete NAME --undo", "POST /v1/datasets/{name}/restore"
    ),
    Term("Client.save_run", "semrecall metrics --save-as", "PUT /v1/datasets/{name}/runs/{run}"),
    Term("Client.agreement", "semrecall agreement", "GET /v1/datasets/{name}/agreement"),
    Term("revision=N", "--revision N", '"revision": N'),
    Term("group", "FILE::GROUP"),
]


def reword(message: str, interface: Literal["python", "cli"]) -> str:
    def spell(found: re.Match[str]) -> str:
        named = re.sub(r'(?<=/v1/datasets/).+?(?=/|$| {")', "{name}", found[1])
        for term in TERMS:
            if named in (term.python, term.http):
                spelt: str = getattr(term, interface)
                return spelt if spelt.startswith("--") else f"`{spelt}`"
        return found[0]

    return re.sub(r"`([^`\n]+)`", spell, message)


@contextmanager
def read_by(reader: str | None) -> Iterator[None]:
    """For a caller that lacks the keywords of the readers in `formats`.

    Errors then send its user to that reader, or go without such advice if no reader can help.
    """
    keyword = "`(columns|names|skip_off_scale|group)`"
    try:
        yield
    except InvalidInputError as error:
        if reader is None:
            error.args = (re.sub(rf"(, or [^,.]*| with) {keyword}", "", str(error)),)
        elif re.search(keyword, str(error)):
            message = re.sub(keyword, rf"`semrecall.formats.{reader}(path, \1=...)`", str(error))
            error.args = (f"{message}. Pass what that returns in place of the path",)
        raise
