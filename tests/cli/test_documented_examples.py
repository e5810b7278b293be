"""The examples of the README and the manual, on made-up data. examples.py has the rules."""

import json
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from semrecall import Client, formats
from semrecall.config import _File
from semrecall.core.data.rubric import Example
from semrecall.inputs.runs import to_run
from semrecall.judges.config import JudgeConfig, Prices
from semrecall.judges.embedder_config import EmbedderConfig
from semrecall.schemas.rubrics import RubricTable
from semrecall.settings import Settings
from tests.cli.examples import Block, check_output, examples_of, run_examples
from tests.harness import PRICED, judge_table
from tests.loopback import Reply, marked_grade
from tests.tuning.shop import CORPUS, QUERIES

ROOT = Path(__file__).parents[2]
DOCUMENTS = ["README.md", *sorted(str(p.relative_to(ROOT)) for p in ROOT.glob("docs/**/*.md"))]
WITH_OWN_TESTS = ["docs/tutorial.md", "docs/tune.md", "docs/queries.md"]
"""That of the tuning page is with the stores' tests."""
RELEVANT = {"There is free parking for 40 cars.", "Staff get 25 days a year."}
UNIT = CORPUS / np.linalg.norm(CORPUS, axis=1, keepdims=True)
PASSAGES = [f"passage {row}, grade={row % 4}" for row in range(len(UNIT))]
QUESTIONS = [f"question {row}" for row in range(len(QUERIES))]


def read(document):
    return (ROOT / document).read_text()


class Index:
    """Searches as FAISS does, and can overlook some rows."""

    def __init__(self, rows, overlooked=()):
        self.rows, self.overlooked = rows, list(overlooked)

    def search(self, vectors, k):
        scores = (vectors @ self.rows.T).astype(np.float32)
        scores[:, self.overlooked] = -1
        ids = np.argsort(-scores)[:, :k]
        return np.take_along_axis(scores, ids, axis=1), ids


def three_systems(folder):
    """Forty queries, and runs that rank their documents by the grade plus more or less noise."""
    random = np.random.default_rng(0)
    grades = random.choice(4, (40, 30), p=[0.7, 0.1, 0.1, 0.1])
    qrels = (f"{q} 0 {doc} {grade}\n" for (q, doc), grade in np.ndenumerate(grades))
    (folder / "test.qrels").write_text("".join(qrels))
    for name, noise in ("bm25", 2.5), ("dense", 2.4), ("hybrid", 1.4):
        scores = grades + noise * random.standard_normal(grades.shape)
        found = -np.sort(-scores)[:, :10], np.argsort(-scores)[:, :10]
        formats.write_run(folder / f"{name}.run", to_run(found, name))


def labelled_pairs(folder):
    """Three hundred pairs. Each passage says its grade by `luna`, and by the lenient `flash`."""
    random = np.random.default_rng(0)
    grades = random.choice(4, 300, p=[0.4, 0.25, 0.2, 0.15])
    said = (grades + random.normal([[0], [0.9]], 0.7, (2, 300))).round().clip(0, 3).astype(int)
    rows = (
        f"question {n // 10},passage {n} luna={luna} flash={flash},{grade}"
        for n, (grade, luna, flash) in enumerate(zip(grades, *said, strict=True))
    )
    (folder / "pairs.csv").write_text("\n".join(["query,passage,grade", *rows]))


def made_up(folder):
    """Writes the files that examples name, and gives the variables that they use."""
    three_systems(folder)
    labelled_pairs(folder)
    random = np.random.default_rng(0)
    rows, vectors = random.random((120, 4)), random.random((2, 4))
    exact = Index(rows)
    top = exact.search(vectors, 10)[1]
    index = Index(rows, [top[0, -1]])
    grades = {row: 0 if row == top[0, -1] else 3 - row % 3 for row in range(len(rows))}
    questions = [f"question {row}" for row in range(len(vectors))]
    passages = [f"passage {row}, grade={grade}" for row, grade in grades.items()]
    for name, texts in (("queries", questions), ("corpus", passages)):
        lines = (json.dumps({"_id": str(row), "text": text}) for row, text in enumerate(texts))
        (folder / f"{name}.jsonl").write_text("\n".join(lines))
    for name, searcher in (("exact", exact), ("hnsw", index), ("ivf8", index)):
        formats.write_run(folder / f"{name}.run", to_run(searcher.search(vectors, 10), name))
    qrels = (f"{q} 0 {row} {grades[row] if row % 7 else 0}\n" for q in (0, 1) for row in top[q])
    (folder / "human.qrels").write_text("".join(qrels))
    names = {"exact": exact, "index": index, "vectors": vectors}

    def query(query_embeddings, n_results):
        """Answers as a collection of Chroma's does."""
        scores, ids = index.search(query_embeddings, n_results)
        return {"ids": ids.astype(str).tolist(), "distances": (1 - scores).tolist(), "uris": None}

    names |= {"collection": SimpleNamespace(query=query), "query_ids": range(len(vectors))}
    return names | {"questions": questions, "passages": passages}


@pytest.fixture
def judges(folder, provider):
    """Those that the documents name. `luna` is the default panel."""
    tables = (judge_table(name, provider.url, PRICED) for name in ("luna", "flash"))
    (folder / "semrecall.toml").write_text('panel = ["luna"]\n' + "".join(tables))

    def respond(call):
        if not call.query:
            return Reply.text(json.dumps({"query": f"about {call.passage.split()[1]}"}))
        if own := re.search(rf"{call.model}=(\d)", call.passage):
            return Reply.grade(int(own[1]))
        if call.passage not in RELEVANT:
            return marked_grade(call)
        return Reply.refusal() if call.model == "flash" else Reply.grade(3)

    provider.respond = respond


@pytest.mark.parametrize(
    "document", [d for d in DOCUMENTS if d not in WITH_OWN_TESTS and examples_of(read(d))]
)
def test_examples_run_and_print_what_is_shown(document, cli, judges, folder, new_database):
    run_examples(read(document).replace("postgresql://...", new_database()), cli, made_up(folder))


def test_the_tutorial_reaches_its_decisions_with_the_real_models(cli, folder, provider):
    tutorial = read("docs/tutorial.md")
    embedders, judge = re.findall(r"```toml(.*?)```", tutorial, re.DOTALL)
    (folder / "semrecall.toml").write_text(embedders)
    run_examples(tutorial, cli, {})

    (folder / "semrecall.toml").write_text(embedders + judge + f'base_url = "{provider.url}"')
    again = re.search(r"semrecall (compare .*?)\n```", tutorial, re.DOTALL)[1].replace("\\\n", "")
    assert "'multilingual', which is not in the configuration" in cli(again, 1).stderr
    assert "tiny.run is worse" in cli(f"{again} --judge multilingual").stdout


def test_the_sample_is_saved_again_but_never_over_other_texts(cli, folder):
    cli("demo --save-sample handbook")
    cli("demo --save-sample handbook")
    own = (folder / "corpus.jsonl").read_text()
    assert "corpus.jsonl exists already" in cli("demo --save-sample .", 2).stderr
    assert (folder / "corpus.jsonl").read_text() == own
    assert "cannot be written" in cli("demo --save-sample corpus.jsonl", 2).stderr


def test_the_examples_of_the_queries_page(cli, judges, folder):
    made_up(folder)
    searches = (f"question {rank},{max(1, 5000 // rank)}" for rank in range(1, 20001))
    (folder / "searches.csv").write_text("\n".join(["query,count", *searches]))
    (folder / "faq").mkdir()
    for name, texts, vectors in (("corpus", PASSAGES, UNIT), ("queries", QUESTIONS, QUERIES)):
        lines = (json.dumps({"_id": str(row), "text": text}) for row, text in enumerate(texts))
        (folder / f"faq/{name}.jsonl").write_text("\n".join(lines))
        np.save(f"faq/{name}.npy", vectors)
    ranked = np.argsort(-QUERIES @ UNIT.T)
    hits = enumerate(ranked[0, [1, 0, *range(3, 101)]], 1)
    (folder / "pq.run").write_text("".join(f"0 Q0 {row} {n} {1 / n} pq\n" for n, row in hits))
    run_examples(read("docs/queries.md"), cli, {})
    with Client() as client:
        assert client.metrics("faq", ranked[:, :10], k=10).recall.mean == 1


def test_every_setting_is_documented():
    tables = _File, JudgeConfig, Prices, RubricTable, Example, EmbedderConfig
    keys = {key for table in tables for key in table.__annotations__} - {"hosted", "model_config"}
    keys |= {name.upper() for name in Settings.model_fields}
    page = read("docs/configuration.md")
    assert [key for key in keys if not re.search(rf"`{key}`|\b{key} =|\[{key}\.", page)] == []


@pytest.mark.parametrize("document", [*DOCUMENTS, "CHANGELOG.md"])
def test_links_lead_to_a_page_and_its_heading(document):
    for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read(document)):
        page = (ROOT / document).parent / link if link else ROOT / document
        assert page.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize(
    ("mark", "language", "shown", "printed"),
    [
        (None, "text", "Recall 0.733", "Recall 0.734"),
        ("digits vary", "text", "Recall 0.733", "Recall 0.5"),
        ("digits vary", "text", "240 judged", "239 judged"),
        ("numbers vary", "text", "a is worse (-0.12, p = 0.002)", "a is better (+0.1, p < 0.001)"),
        (None, "text", "first\nsecond", "second\nfirst"),
        (None, "json", '{"id": "...", "n": 1}', '{"n": 1}'),
        (None, "json", '{"n": 0}', '{"n": null}'),
    ],
)
def test_an_output_that_a_document_has_wrong_is_noticed(mark, language, shown, printed):
    check_output(Block(mark, language, shown), [shown])
    with pytest.raises(AssertionError):
        check_output(Block(mark, language, shown), [printed])


def test_architecture_names_only_files_that_exist():
    files = [
        path.as_posix()
        for top in ("app", "client", "tests", "benchmarks")
        for path in (ROOT / top).rglob("*")
    ]
    named = re.findall(r"`([\w/]+\.py|[\w/]+(?=/`))", (ROOT / "docs/architecture.md").read_text())
    absent = [n for n in named if not any(f.endswith(f"/{n}") for f in files)]
    assert set(absent) <= {"judges/providers/NAME.py", "tests", "docs"}
