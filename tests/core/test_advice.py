"""Whatever a message tells its reader to use exists in the interface that shows it."""

import ast
import inspect
import re
from pathlib import Path
from types import SimpleNamespace
from typing import get_args, get_type_hints, is_typeddict

import polars as pl
import pytest

import semrecall
from semrecall import formats
from semrecall.api.app import create_app
from semrecall.client import comparing, judge_check, scoring, stored_runs, upload
from semrecall.core.advice import TERMS, reword
from semrecall.settings import Settings
from tests.cli.common import COMMANDS, unknown_options

SOURCE = Path(semrecall.__file__).parent
SERVER = ("api/", "services/", "worker/", "store/")
# Only these commands reach these files, which may therefore name options.
ONLY_FOR = {
    "cli/": list(COMMANDS),
    "tuning/": ["truth", "tune"],
    "render/tuning.py": ["truth", "tune"],
    "api/server.py": ["serve"],
}
SQL_OR_HTML = "SELECT|UPDATE|INSERT|DELETE FROM|::text|<div"
ROUTE = r"(?:GET|POST|PUT|PATCH|DELETE) /v1/[^`\s]+"


def messages():
    """Each string of several words, with {name} for what is filled in. No docstring or SQL."""
    for path in SOURCE.rglob("*.py"):
        file, skipped = path.relative_to(SOURCE).as_posix(), set()
        for node in ast.walk(ast.parse(path.read_text())) if path.name != "advice.py" else ():
            is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
            is_word_list = isinstance(node, ast.Attribute) and node.attr == "split"
            if is_docstring or is_word_list or getattr(node, "arg", "") == "description":
                skipped.update(ast.walk(node))
            if node in skipped or not isinstance(node, ast.JoinedStr | ast.Constant):
                continue
            parts = getattr(node, "values", [node])
            skipped.update(parts)
            text = "".join(str(p.value) if type(p) is ast.Constant else "{name}" for p in parts)
            if text.count(" ") > 1 and not re.search(SQL_OR_HTML, text):
                yield file, text


MESSAGES = list(messages())


def python_keywords():
    functions = [getattr(semrecall, name) for name in semrecall.__all__]
    functions += [getattr(formats, name) for name in formats.__all__]
    functions += vars(semrecall.Client).values()
    for function in filter(inspect.isfunction, functions):
        for name, parameter in inspect.signature(function).parameters.items():
            yield name
            if parameter.kind is parameter.VAR_KEYWORD:
                for options in get_args(parameter.annotation):
                    yield from get_type_hints(options)
    # The client's annotations are not resolved.
    for module in comparing, judge_check, scoring, stored_runs, upload:
        for options in filter(is_typeddict, vars(module).values()):
            yield from get_type_hints(options)


def test_every_term_exists_in_python():
    known = {*python_keywords(), *(f"Client.{name}" for name in vars(semrecall.Client))}
    named = {name for term in TERMS for name in term.python.partition("=")[0].split("(")}
    assert named - known == set()


def test_every_term_exists_on_the_command_line():
    assert [term for term in TERMS if unknown_options(f"`{term.cli}`", COMMANDS)] == []


def test_every_field_and_route_exists_over_http():
    api = create_app(SimpleNamespace(settings=Settings())).openapi()
    known = {f"{verb.upper()} {path}" for path, verbs in api["paths"].items() for verb in verbs}
    known |= {
        f for kind in api["components"]["schemas"].values() for f in kind.get("properties", ())
    }
    named = {re.split(r'":| {"', term.http)[0].strip('"') for term in TERMS if term.http}
    named |= {route for _, text in MESSAGES for route in re.findall(f"`({ROUTE})", text)}
    assert named - known == set()


def test_options_are_named_only_where_the_command_line_alone_shows_them():
    def commands(file):
        return [name for start in ONLY_FOR if file.startswith(start) for name in ONLY_FOR[start]]

    assert [(f, text) for f, text in MESSAGES if unknown_options(text, commands(f))] == []


def test_keywords_and_routes_are_named_so_that_they_can_be_reworded():
    keywords = "|".join(term.python for term in TERMS if re.fullmatch(r"\w+_\w+", term.python))

    def reworded(text):
        text = text.replace('{"{name}": ...}', '{"rubric": ...}')
        # Nothing else stands for this route, and only its own callers are told of it.
        return reword(text, "cli").replace("`POST /v1/judge`", "")

    stray = [
        (file, text)
        for file, text in MESSAGES
        if re.search(rf"\b({keywords})\b|{ROUTE}", reworded(text))
        # They speak of their own keys.
        and not file.startswith(("api/", "web/", "config.py", "judges/config.py"))
    ]
    assert stray == []


def test_a_server_advises_nothing_that_only_python_takes():
    # `config` and `data_dir` come up only where the service runs in its user's own process.
    only_python = [
        f"`{t.python}`" for t in TERMS if not t.http and t.python not in ("config", "data_dir")
    ]
    assert [
        (file, text)
        for file, text in MESSAGES
        if file.startswith(SERVER) and any(term in text for term in only_python)
    ] == []


@pytest.mark.parametrize(
    ("interface", "expected"),
    [
        ("python", "'score_kind', `k`, `text`, `Client.change_dataset(panel=...)`"),
        ("cli", "'score_kind', --k, `text`, `semrecall change NAME --panel`"),
    ],
)
def test_only_known_terms_in_backticks_are_reworded(interface, expected):
    message = """'score_kind', `k`, `text`, `PATCH /v1/datasets/a b {"panel": ...}`"""
    assert reword(message, interface) == expected


GOOD = {"1": {"a": 1, "b": 0}}
TAKING_LABELS = [
    lambda labels: semrecall.metrics(GOOD, GOOD, labels),
    lambda labels: semrecall.compare(GOOD, GOOD, GOOD, labels),
    lambda labels: semrecall.evaluate(labels, GOOD),
    lambda labels: semrecall.agreement({"ours": GOOD, "theirs": labels}),
]
TAKING_RUNS = [
    lambda run: semrecall.metrics(run, GOOD),
    lambda run: semrecall.compare(GOOD, run, GOOD),
    lambda run: semrecall.evaluate(GOOD, run),
]
FIXES = {"names": {"good": 1}, "skip_off_scale": True}


def follow(function, text, columns, folder):
    """Gives it a table that needs one of a reader's keywords, and does as the errors say."""
    (path := folder / "table.csv").write_text(text)
    with pytest.raises(semrecall.InvalidInputError) as of_path:
        function(path)
    with pytest.raises(semrecall.InvalidInputError) as of_frame:
        function(pl.read_csv(path))
    for error in of_path, of_frame:
        bare = set(re.findall(r"`(\w+)`", str(error.value)))
        assert bare <= {"scale", "score_kind", "queries", "corpus"}
    assert "formats" not in str(of_frame.value)
    advised = re.findall(r"`semrecall\.formats\.(\w+)\(path, (\w+)=", str(of_path.value))
    assert advised
    for reader, keyword in advised:
        function(getattr(formats, reader)(path, **{keyword: FIXES.get(keyword, columns)}))


LABEL_TABLES = [
    ("qid,docid,grade\n1,a,1\n1,b,good\n", None),
    ("qid,docid,grade,label\n1,a,1,0\n", {"grade": "grade"}),
]


@pytest.mark.parametrize("function", TAKING_LABELS)
@pytest.mark.parametrize(("text", "columns"), LABEL_TABLES)
def test_advice_on_labels_can_be_followed_in_each_function(function, text, columns, tmp_path):
    follow(function, text, columns, tmp_path)


@pytest.mark.parametrize("function", TAKING_RUNS)
def test_advice_on_runs_can_be_followed_in_each_function(function, tmp_path):
    follow(function, "qid,docid,bm25\n1,a,7.5\n1,b,2\n", {"score": "bm25"}, tmp_path)
