"""What `features` times: each as an HTTP request, a Python call and a command, in working order."""

from collections.abc import Callable
from typing import NamedTuple

import semrecall

D = "/v1/datasets/d"
KIND = {"score_kind": "similarity"}
TEXTS = "--queries queries.jsonl --corpus corpus.jsonl --score-kind similarity"
FILES = "--truth exact.run --qrels labels.qrels --relevant-from 2 --score-kind similarity"
QUERIES_A_REQUEST = 2500
PANEL = ["a", "b", "c"]
"""Of the dataset d, which holds the shared inputs with all their labels."""


class Feature(NamedTuple):
    name: str
    http: Callable | None
    """From the inputs to a list of (method, path, body). A GET's further pages are fetched too."""
    python: Callable
    """Of a client and the inputs."""
    command: str | None
    """`{}` stands for the inputs' name, and `{count}` for their queries."""
    served: bool = True
    depth: int | None = None
    """Each interface gets new inputs of so many hits a query, and so finds nothing cached."""
    before: Callable | None = None
    """Requests, as in `http`, that are not timed."""


def batches(given, dataset, judges, run=None, **settings):
    queries = given.with_texts(run or given.truth)
    settings |= {"dataset": dataset, "judges": judges, **KIND}
    return [
        ("POST", "/v1/batches", settings | {"queries": queries[at : at + QUERIES_A_REQUEST]})
        for at in range(0, given.count, QUERIES_A_REQUEST)
    ]


def judging(name, judge, depth=None):
    return Feature(
        name,
        lambda g: batches(g, f"{g.name}-http", [judge]),
        lambda client, g: client.judge(
            g.exact, g.questions, g.corpus, dataset=f"{g.name}-py", judges=[judge], **KIND
        ),
        f"judge exact.run {TEXTS} --dataset {{}}-cli --judge {judge}",
        depth=depth,
    )


def pool_and_compare(given):
    pool = {"pool": True, "strategy": "on_demand"}
    body = {"baseline": given.truth, "run": given.run, "measures": ["nDCG@5"]}
    return [
        *batches(given, given.name, ["a"], given.truth, **pool),
        *batches(given, given.name, ["a"], given.run, **pool),
        ("POST", f"/v1/datasets/{given.name}/compare", body | {"judge_missing": True}),
    ]


def several_runs(given):
    baseline, index, other = (
        {str(n): list(map(str, row)) for n, row in enumerate(ids.tolist())}
        for _, ids in (given.exact, given.found, given.other)
    )
    runs = {"index": index, "other": other}
    return {"baseline": baseline, "runs": runs, "relevant": given.qrels, "measures": MEASURES}


def tuning(**inputs):
    knobs = {"rows": [500, 1000, 1500, 2000]}
    return semrecall.tune("store.py:search", knobs, k=10, max_queries=10**6, **inputs)


def post(path, body):
    return lambda given: [("POST", path.format(given.name), body(given))]


def get(path):
    return lambda _: [("GET", path, None)]


HUMAN = {"kind": "human", "relevant_from": 2}
MEASURES = ["nDCG@10", "AP", "R@100"]
SAMPLED = {"judge_missing": True, "precision": 0.02}
FEATURES = [
    judging("Judge 5 hits a query, `pack = 10`", "a", depth=5),
    judging("Judge 5 hits a query by a reranker", "reranker", depth=5),
    judging("Judge, all cached", "a"),
    Feature(
        "Import labels",
        post("/v1/datasets/{}-http/labels", lambda g: {"source": "s", "labels": g.rows} | HUMAN),
        lambda client, g: client.import_labels(f"{g.name}-py", g.qrels, source="s", **HUMAN),
        "import labels.qrels --dataset {}-cli --kind human --relevant-from 2",
    ),
    Feature(
        "Export labels",
        get(f"{D}/grades"),
        lambda client, _: client.export_labels("d", "out.qrels"),
        "export out-cli.qrels --dataset d",
    ),
    Feature(
        "Semantic neighbors",
        get(f"{D}/semantic-neighbors"),
        lambda client, _: client.semantic_neighbors("d"),
        None,
    ),
    Feature(
        "Recalls on a dataset",
        post(f"{D}/metrics", lambda g: {"run": g.run}),
        lambda client, g: client.metrics("d", g.found),
        "metrics --dataset d --run index.run",
    ),
    Feature(
        "With the analysis",
        post(f"{D}/metrics", lambda g: {"run": g.run, "analysis": True}),
        lambda client, g: client.metrics("d", g.found, analysis=True),
        "metrics --dataset d --run index.run --analysis",
    ),
    Feature(
        "With query weights",
        post(f"{D}/metrics", lambda g: {"run": g.run, "weights": g.weights}),
        lambda client, g: client.metrics("d", g.found, weights=g.weights),
        "metrics --dataset d --run index.run --weights weights.csv",
    ),
    Feature(
        "Estimate `judge_missing`",
        post(f"{D}/metrics", lambda g: {"run": g.run, "judge_missing": True, "dry_run": True}),
        lambda client, g: client.estimate_missing("d", g.found),
        "metrics --dataset d --run index.run --judge-missing --dry-run",
    ),
    Feature(
        "Store a run",
        lambda g: [("PUT", f"{D}/runs/r", {"run": g.run, "cost": {"ms": 1}})],
        lambda client, g: client.save_run("d", "r", g.found, cost={"ms": 1}),
        "metrics --dataset d --run index.run --save-as r --cost ms=1",
    ),
    Feature(
        "Compare with a stored run",
        post(f"{D}/compare", lambda g: {"baseline": "r", "run": g.run}),
        lambda client, g: client.compare("d", "r", g.found),
        "compare --dataset d --baseline r --run index.run",
    ),
    Feature(
        "Pick a stored run",
        post(f"{D}/pick", lambda _: {"target": 0.8}),
        lambda client, _: client.pick("d", 0.8),
        "pick --dataset d --target 0.8",
    ),
    Feature(
        "History of a stored run",
        post(f"{D}/history", lambda _: {"run": "r"}),
        lambda client, _: client.history("d", "r"),
        "history --dataset d",
    ),
    Feature(
        "Agreement of three judges",
        get(f"{D}/agreement"),
        lambda client, _: client.agreement("d"),
        "agreement --dataset d",
    ),
    Feature(
        "Report file",
        get(f"{D}/report"),
        lambda client, _: client.report("d"),
        "report --dataset d --output report.html",
    ),
    Feature(
        "Recalls without a dataset",
        post("/v1/metrics", lambda g: {"truth": g.truth, "run": g.run, "relevant": g.good} | KIND),
        lambda _, g: semrecall.metrics(g.exact, g.found, g.searches.grades >= 2, **KIND),
        f"metrics {FILES} --run index.run",
        served=False,
    ),
    Feature(
        "nDCG@10 from qrels",
        post(
            "/v1/evaluate",
            lambda g: {"run": g.run, "qrels": g.qrels, "measures": ["nDCG@10"]} | KIND,
        ),
        lambda _, g: semrecall.evaluate(g.qrels, g.found, "nDCG@10", **KIND),
        "evaluate --qrels labels.qrels --run index.run --measure nDCG@10",
        served=False,
    ),
    Feature(
        "Compare three runs on three measures",
        post("/v1/compare", several_runs),
        lambda _, g: semrecall.compare(
            baseline=g.exact,
            runs={"index": g.found, "other": g.other},
            relevant=g.qrels,
            measures=MEASURES,
            **KIND,
        ),
        "compare --qrels labels.qrels --baseline exact.run --run index.run --run other.run "
        f"--measure {' '.join(MEASURES)}",
        served=False,
    ),
    Feature(
        "Compare with `judge_missing`, 5 hits a query",
        pool_and_compare,
        lambda client, g: client.compare(
            g.name,
            g.exact,
            g.found,
            measures="nDCG@5",
            judge_missing=True,
            queries=g.questions,
            corpus=g.corpus,
            **KIND,
        ),
        f"compare --baseline exact.run --run index.run --measure nDCG@5 --judge-missing {TEXTS}",
        depth=5,
    ),
    Feature(
        "Recalls to a `precision` of 0.02, 10 hits a query",
        post("/v1/datasets/{}/metrics", lambda g: {"run": g.run} | SAMPLED),
        lambda client, g: client.metrics(g.name, g.found, **SAMPLED),
        "metrics --dataset {} --run index.run --judge-missing --precision 0.02",
        depth=10,
        before=lambda g: batches(g, g.name, ["a"], strategy="on_demand"),
    ),
    Feature(
        "Check a judge, one pair a query",
        post("/v1/judges/check", lambda g: {"pairs": g.pairs, "relevant_from": 2}),
        lambda client, g: client.check_judges(g.pairs, relevant_from=2),
        f"judges check --qrels labels.qrels --relevant-from 2 {TEXTS}",
        depth=1,
    ),
    Feature(
        "Sample a log of 100 searches a query",
        None,
        lambda _, g: semrecall.sample_queries(g.log),
        "queries sample log.txt --output sample.jsonl",
        served=False,
    ),
    Feature(
        "Generate queries",
        None,
        lambda _, g: semrecall.generate_queries(g.corpus, g.count, judge="a"),
        "queries generate corpus.jsonl --n {count} --judge a --output generated.jsonl",
        served=False,
        depth=5,
    ),
    Feature(
        "Tune a function, four settings",
        None,
        lambda _, g: tuning(query_vectors=g.vectors, corpus_vectors="passages.npy"),
        "tune --search store.py:search --knob rows=500,1000,1500,2000 --k 10 --max-queries {count} "
        "--query-vectors queries.npy --corpus-vectors passages.npy --no-store",
        served=False,
    ),
    Feature(
        "The same, from texts and a hosted embedder",
        None,
        lambda _, g: tuning(queries=g.questions, corpus="passages.jsonl", embedder="e"),
        "tune --search store.py:search --knob rows=500,1000,1500,2000 --k 10 --max-queries {count} "
        "--queries queries.jsonl --corpus passages.jsonl --embedder e --no-store",
        served=False,
        depth=1,
    ),
]
