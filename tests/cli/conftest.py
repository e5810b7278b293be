import json
import shlex

import pytest
from typer.testing import CliRunner

from semrecall.cli import app
from tests.cli.common import COMMANDS, unknown_options
from tests.client.common import EXACT, FOUND, PASSAGES, QUESTIONS, folder, offline_folder, serve  # noqa: F401


def trec_run(scores, ids):
    return "".join(
        f"q{row} Q0 p{doc} {rank + 1} {scores[row, rank]:.2f} tag\n"
        for row in range(len(ids))
        for rank, doc in enumerate(ids[row])
    )


@pytest.fixture
def cli(offline_folder, monkeypatch):  # noqa: F811
    """Runs a command line in a folder that is a BEIR collection, with runs and qrels.

    Every option that the command advises must be one of its own.
    """
    monkeypatch.setattr("semrecall.cli.prepare_process", lambda: None)
    for name, prefix, texts in (("queries", "q", QUESTIONS), ("corpus", "p", PASSAGES)):
        lines = (json.dumps({"_id": f"{prefix}{n}", "text": t}) for n, t in enumerate(texts))
        (offline_folder / f"{name}.jsonl").write_text("\n".join(lines))
    (offline_folder / "exact.run").write_text(trec_run(*EXACT))
    (offline_folder / "found.run").write_text(trec_run(*FOUND))
    (offline_folder / "nist.qrels").write_text("q0 0 p0 3\nq0 0 p1 1\nq0 0 p2 2\nq1 0 p4 3\n")

    def run(line, code=0):
        result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == code, result.output
        command = max((name for name in COMMANDS if line.startswith(name)), key=len, default=None)
        assert not command or not unknown_options(result.stderr, [command]), result.stderr
        result.json = json.loads(result.stdout) if "--json" in line and result.stdout else None
        return result

    return run
