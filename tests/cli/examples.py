"""Runs the `python` and `sh` blocks of a document, in their order, and checks what they print.

- A block is left out if the line above it is `<!-- not run -->`.
- A `text` or `json` block that is the next block after an example, in the same section, is its
  output. It may leave out lines or fields, and `"..."` stands for any JSON value. Ids, times and
  durations need not match.
- Under `<!-- digits vary -->`, an output's decimal numbers may be off by a tenth of their value.
  Under `<!-- numbers vary -->`, only its words must match: a local judge's scores, and so its
  counts, depend on the processor.
"""

import io
import json
import os
import re
import shlex
import subprocess
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent
from unittest.mock import patch

import pytest

from semrecall import Client
from tests.processes import Cluster
from tests.replies import differences

_BLOCK_OR_HEADING = re.compile(
    r"^(?: *<!-- ([^\n]*) -->\n+)? *```(\w*)\n(.*?)^ *```|^#", re.MULTILINE | re.DOTALL
)
_COMMAND = re.compile(r"""(?:'[^']*'|"[^"]*"|#.*|\\\n|.)+""")
_ID_OR_TIME = re.compile(
    r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b(?=\d*[a-f])[0-9a-f]{8,}\b"
    r"|\d{4}-\d\d-\d\d([T ][\d:.]+Z?)?|[\d,.]+ ?m?s\b"
)
_DECIMAL = re.compile(r"(\d+\.\d+)")
_NUMBER = re.compile(r"(< )?[+-]?\d[\d,]*(\.\d+)?")
ADDRESS = "http://127.0.0.1:8000"


@dataclass
class Block:
    mark: str | None
    language: str | None
    text: str


def examples_of(text):
    """Each example, with its output or None."""
    found = (match.groups() for match in _BLOCK_OR_HEADING.finditer(text))
    blocks = [Block(mark, language, dedent(code or "")) for mark, language, code in found]
    return [
        (block, after if after and after.language in ("text", "json") else None)
        for block, after in zip(blocks, [*blocks[1:], None], strict=False)
        if block.language in ("python", "sh") and block.mark != "not run"
    ]


def check_output(shown, printed):
    def alike(expected, found):
        if not isinstance(expected, str) or not isinstance(found, str):
            return expected in ("...", found) or expected == pytest.approx(found)
        return expected == "..." or parts(expected, float) == parts(found, near)

    def parts(line, number):
        if shown.mark == "numbers vary":
            return _NUMBER.sub("#", line).replace("=", "").split()
        split = _DECIMAL.split(" ".join(_ID_OR_TIME.sub("#", line).split()))
        return [number(part) if index % 2 else part for index, part in enumerate(split)]

    def near(number):
        return pytest.approx(float(number), rel=0.1 if shown.mark == "digits vary" else 0)

    if shown.language == "json":
        assert list(differences(json.loads(shown.text), json.loads(printed[-1]), alike)) == []
        return
    lines = iter("\n".join(printed).splitlines())
    for line in filter(str.strip, shown.text.splitlines()):
        if line.strip() != "...":
            assert any(alike(line, other) for other in lines), f"{line!r} is not in {printed}"


class Shell:
    """`semrecall` runs in this process, which is quicker. `serve` and `curl` are real."""

    def __init__(self, cli, stack):
        self.cli, self.stack, self.server = cli, stack, None

    def run(self, line):
        """What it prints."""
        words = [os.path.expandvars(word) for word in shlex.split(line, comments=True)]
        match words:
            case [] | ["make", "test"] | ["pip", "install", *_]:
                return ""
            case ["make", "demo"]:
                return self.cli("demo").output
            case ["semrecall", "serve", "&"]:
                self.serve()
                return ""
            case ["semrecall", command, *_] if command not in ("serve", "worker"):
                return self.cli(shlex.join(words[1:])).output
            case ["curl", *_]:
                return self.curl(line)
            case [setting, *rest] if re.match(r"[A-Z_]+=", setting) and rest:
                with patch.dict(os.environ, [setting.split("=", 1)]):
                    return self.run(shlex.join(rest))
        pytest.fail(f"cannot run {line!r}; put <!-- not run --> above its block")

    def serve(self):
        """Like a shell, it does not wait for the server to listen."""
        toml, url = Path("semrecall.toml").read_text(), os.environ["SEMRECALL_DATABASE_URL"]
        cluster = self.stack.enter_context(Cluster(Path.cwd(), toml, database_url=url))
        self.server = cluster.serve(wait=False)
        return cluster

    def curl(self, line):
        assert line.count("://") == line.count(ADDRESS) > 0, f"{line!r} must call {ADDRESS}"
        if self.server is None:
            self.serve().ready(self.server)
        strict = 'curl() { command curl -q --fail-with-body --noproxy "*" "$@"; }\n'
        script = strict + line.replace(ADDRESS, self.server.url)
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", script], capture_output=True, text=True
        )
        assert done.returncode == 0, f"{line}\n{done.stdout}\n{done.stderr}"
        return done.stdout


def run_examples(text, cli, variables):
    examples = examples_of(text)
    assert examples
    with ExitStack() as stack:
        stack.callback(lambda: [v.close() for v in variables.values() if isinstance(v, Client)])
        shell = Shell(cli, stack)
        for example, shown in examples:
            if example.language == "python":
                with redirect_stdout(io.StringIO()) as output:
                    exec(example.text, variables)
                printed = [output.getvalue()]
            else:
                lines = _COMMAND.findall(example.text)
                printed = [shell.run(line.replace("\\\n", " ")) for line in lines]
            if shown:
                check_output(shown, printed)
