"""The commands that start from vectors: the exact search, and tuning an index."""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from semrecall.cli import options as o
from semrecall.cli.inputs import QrelsFile, RunFiles, TextFiles, WeightsFile, score_kind_of
from semrecall.cli.options import flag, only_with, option
from semrecall.cli.output import say, show
from semrecall.cli.service import Service, ServiceWithJudges
from semrecall.core.errors import InvalidInputError

if TYPE_CHECKING:
    from semrecall.formats import CandidatesFile
    from semrecall.tuning.opening import Index, Inputs
    from semrecall.tuning.stores.base import StoreAddress

_A_STORE = "--pgvector, --lancedb or --milvus"


@dataclass(repr=False)
class StoreTable:
    heading = "A table in your vector store (it is only read)"
    pgvector: Annotated[
        o.Text,
        option("URL", "The URL of a Postgres with pgvector. Put its password in PGPASSWORD."),
    ]
    lancedb: Annotated[
        o.Text, option("URI", "The address of a LanceDB database, such as its folder.")
    ]
    milvus: Annotated[
        o.Text,
        option(
            "URI",
            "The URL of a Milvus server, with any key in MILVUS_TOKEN, or the .db file of Milvus "
            "Lite.",
        ),
    ]
    table: Annotated[
        o.Text,
        option(
            "NAME", "The table or collection. For pgvector, NAME or SCHEMA.NAME without quotes."
        ),
    ]
    where: Annotated[
        o.Text,
        option(
            "FILTER",
            "The filter that your searches use, in the store's own language.  [default: every row]",
        ),
    ]
    id_column: Annotated[
        o.Text,
        option(
            "NAME",
            "The column of ids.  [default: the primary key, or id; in LanceDB also _id, doc_id "
            "or the row ids]",
        ),
    ]
    vector_column: Annotated[
        o.Text, option("NAME", "The column of vectors.  [default: the only one]")
    ]
    text_column: Annotated[
        o.Text,
        option(
            "NAME",
            "The column of texts that the judges read.  [default: text, content, contents, "
            "document, body, passage or chunk]",
        ),
    ]
    table_index: Annotated[
        o.Text, option("NAME", "Which pgvector index to use, if the column has several.")
    ]

    def address(self) -> "StoreAddress | None":
        from semrecall.tuning.stores.base import StoreAddress

        names: dict[str, Any] = dict(vars(self))
        uris = {store: names.pop(store) for store in ("pgvector", "lancedb", "milvus")}
        given: list[Any] = [(store, uri) for store, uri in uris.items() if uri is not None]
        only_with(given, _A_STORE, **names)
        if len(given) > 1:
            raise InvalidInputError(f"give only one of {_A_STORE}")
        for store, uri in given:
            only_with(self.table, "--table", **{store: uri})
            return StoreAddress(store, uri, **names)
        return None


@dataclass
class Vectors:
    heading = "Vectors"
    folder: Annotated[
        o.File,
        typer.Argument(
            metavar="FOLDER",
            help="A folder with the vectors (such as corpus.npy and queries.npy), the texts "
            "(corpus.jsonl and queries.jsonl) or both. Or an HDF5 file of ann-benchmarks.",
        ),
    ]
    corpus_vectors: Annotated[
        o.Text,
        option(
            "FILE",
            "The corpus's vectors: .npy, .fbin, .f16bin, .u8bin, .i8bin, .fvecs, .bvecs, "
            ".parquet, FILE.parquet::COLUMN or FILE.hdf5::ARRAY.",
        ),
    ]
    query_vectors: Annotated[
        o.Text, option("FILE", "The queries' vectors, in any of those formats.")
    ]
    metric: Annotated[
        o.Text,
        option(
            "NAME",
            "How vectors are compared: ip (inner product), cosine or l2.  [default: that of the "
            "store's index or the HDF5 file; ip for vectors of length 1]",
        ),
    ]
    embedder: Annotated[
        o.Text,
        option(
            "NAME",
            "The model that turns texts into vectors. To measure your own index, name the one "
            "that filled it: PROVIDER/MODEL, local/OWNER/NAME from Hugging Face, an embedder "
            "from semrecall.toml, FILE.py:FUNCTION, or the small local models english and "
            "multilingual.  [default: english, for texts without vectors]",
            "--embedder",
            "--model",
        ),
    ]
    trust_embedder: Annotated[
        bool,
        flag(
            "--trust-embedder",
            "Skip the check that --embedder is the model that made the stored vectors.",
        ),
    ]
    texts: TextFiles
    store: StoreTable

    def __post_init__(self) -> None:
        self.address = self.store.address()
        corpus = {"beir": self.texts.beir, "corpus": self.texts.corpus}
        files = f"files, not {_A_STORE}"
        only_with(not self.address, files, **corpus, corpus_vectors=self.corpus_vectors)
        only_with(self.embedder, "--embedder", trust_embedder=self.trust_embedder)

    def inputs(self, service: Service, caps: o.Caps) -> "Inputs":
        from semrecall.client.display import Display
        from semrecall.tuning.opening import Inputs

        embedder = None
        if self.embedder is not None:
            from semrecall.schemas.batches import Caps
            from semrecall.tuning.embedders.choosing import open_embedder

            limits = Caps(**vars(caps))
            embedder = open_embedder(self.embedder, Display(True), service.config, limits)
        return Inputs(
            folder=self.folder,
            queries=self.texts.queries,
            corpus=self.texts.corpus,
            query_vectors=self.query_vectors,
            corpus_vectors=self.corpus_vectors,
            metric=self.metric,
            embedder=embedder,
            trust_embedder=self.trust_embedder,
            columns=self.texts.text_columns,
        )


def truth(
    *,
    output: Annotated[
        o.File,
        option(
            "FILE",
            "Write the neighbors to this file as a TREC run, or as JSON if its name ends in .json.",
        ),
    ],
    dataset: Annotated[
        o.Text,
        option("NAME", "Store the neighbors and their texts in this dataset. This buys no labels."),
    ],
    k: Annotated[
        int | None, option("N", "How many neighbors to find for each query.  [default: 100]", min=1)
    ],
    rescore: Annotated[
        o.Text,
        option(
            "RUN",
            "Compute the exact score of each hit in this run, and report how far its own scores "
            "are off. Use it for a quantised index, whose scores are estimates.",
        ),
    ],
    rescored: Annotated[
        o.File,
        option(
            "FILE.json",
            "Write the run of --rescore to this file, with exact scores and in its own order.",
        ),
    ],
    rubric: o.Rubric,
    no_judges: Annotated[
        bool, flag("--no-judges", "Give the dataset no judges, to import your own labels later.")
    ],
    caps: o.Caps,
    vectors: Vectors,
    files: RunFiles,
    service: ServiceWithJudges,
    as_json: o.AsJson,
) -> None:
    """Find each query's exact nearest neighbors.

    These are the truth, which every recall is measured against. Give vectors, texts, or a table in
    your vector store. The corpus need not fit in memory. Only a hosted --embedder
    costs money.

    \b
    Examples:
      semrecall truth scifact --dataset sf
      semrecall truth --corpus-vectors base.fbin --query-vectors query.fbin \\
          --metric l2 --output exact.run
      semrecall truth scifact --rescore pq.run --rescored pq.json
      semrecall truth --pgvector postgresql://reader@db/shop --table items \\
          --queries queries.jsonl --query-vectors queries.npy --dataset shop
    """
    if not (output or dataset or rescore):
        raise InvalidInputError("give --output, --dataset or --rescore")
    only_with(rescore, "--rescore", rescored=rescored, score_kind=files.score_kind)
    only_with(output or dataset, "--output or --dataset", k=k)
    panel = {"rubric": rubric, "no_judges": no_judges, "judge": service.judge}
    only_with(dataset, "--dataset", **panel, url=service.url)
    only_with(not no_judges, "a dataset that has judges", judge=service.judge)
    only_with(vectors.embedder, "--embedder", **vars(caps))

    from semrecall.client.display import Display
    from semrecall.tuning.opening import open_source
    from semrecall.tuning.truth.report import check_targets, find_truth

    check_targets(output, rescored, rescore, files.queries, files.corpus)
    files.fetch_stored(service, dataset, *filter(None, [rescore]))
    run = files.read(rescore) if rescore else None
    if run and run.numbered and vectors.address:
        raise InvalidInputError(
            f"{rescore}: its hits are row numbers. To rescore them against a table, give a run "
            "with the table's ids"
        )
    source = open_source(vectors.address, vectors.inputs(service, caps), k, Display(True))
    report, found = find_truth(source, k, run, output=output, rescored=rescored, dataset=dataset)
    if found and dataset:
        report.notes.append(_store(service, found.candidates(), dataset, rubric, no_judges))
    show(report, as_json)


def _store(
    service: Service, found: "CandidatesFile", name: str, rubric: str | None, no_judges: bool
) -> str:
    has_texts = found.queries[0].text is not None
    only_with(has_texts, "texts of the queries and the corpus", judge=service.judge)
    with service.client() as client:
        if has_texts and not no_judges:
            client.judge(found, dataset=name, rubric=rubric, strategy="on_demand")
        else:
            client.judge(found, dataset=name, rubric=rubric, judges=[])
        dataset = client.dataset(name)
    if not any(judge in dataset.judges for judge in dataset.panel):
        return "The dataset has no judges. Add your own labels with `semrecall import`."
    return (
        f"The dataset's panel is {', '.join(dataset.panel)}. Nothing was bought; `semrecall "
        "metrics --judge-missing` buys the labels that a run needs."
    )


@dataclass
class Goal:
    heading = "What to tune for"
    target: Annotated[
        float,
        option(
            "SHARE",
            "The mean that a setting must reach, from 0 to 1. Each of the three recalls gets its "
            "own pick.",
        ),
    ] = 0.98
    k: Annotated[
        int,
        option(
            "N", "How many neighbors each search returns, at most the size of the corpus.", min=1
        ),
    ] = 100
    tolerance: o.Tolerance = "0.01"
    min_share: o.MinShare = 0.5
    max_queries: Annotated[
        int,
        option(
            "N",
            "Use a random sample of at most this many queries. A --dataset is always used whole.",
            min=2,
        ),
    ] = 1000
    seed: Annotated[
        int,
        option(
            "N",
            "The seed of every random choice: the sample, the search and the builds.",
            min=0,
            max=10**6,
        ),
    ] = 0


@dataclass
class OwnSearch:
    heading = "Any store, through your own function"
    search: Annotated[
        o.Text,
        option(
            "FILE.py:FUNCTION",
            "Your function search(vector, k, **knobs), which returns the hits, best first. It "
            "may be async. To tune for a cost of your own instead of latency, return (hits, "
            "cost).",
        ),
    ]
    knob: Annotated[
        o.Texts,
        option(
            "NAME=RANGE",
            "A search parameter and the values to try: a range (ef=10..400), a list "
            "(refine=1,2,5) or one value (refine=2). Repeat it for each. For a table, it "
            "replaces the range that would be chosen for you.",
        ),
    ]
    exact: Annotated[
        o.Text,
        option(
            "FILE.py:FUNCTION",
            "Your function exact(vector, k), which returns the exact neighbors. Use it if you "
            "cannot give the corpus's vectors.",
        ),
    ]
    score_kind: o.Kind


@dataclass
class NewIndex:
    heading = "A new index of your vectors"
    index: Annotated[
        o.Text,
        option(
            "NAME",
            "The kind of index to build: faiss (IVF and HNSW), faiss-ivf, faiss-hnsw, or on "
            "Linux scann.  [default: faiss]",
        ),
    ]
    draws: Annotated[
        int | None, option("N", "How many index designs the search proposes.  [default: 60]", min=0)
    ]


@dataclass
class DatasetLabels:
    heading = "Labels from a dataset or from judges"
    dataset: Annotated[
        o.Text,
        option(
            "NAME",
            "Use this dataset's labels, and store the best settings' runs in it.  [default: a "
            "dataset named after the input]",
        ),
    ]
    judge_missing: Annotated[
        bool,
        flag(
            "--judge-missing",
            "Have the judges label what is needed to pick a setting for Semantic Recall.",
        ),
    ]
    precision: Annotated[
        float | None,
        option(
            "ERROR",
            "With --judge-missing, estimate Semantic Recall to within this error, up to 0.1. 0 "
            "is exact, and buys most of the top k.  [default: 0.005]",
        ),
    ]
    rubric: o.Rubric
    caps: o.Caps


def _index(own: OwnSearch, table: "StoreAddress | None", new: NewIndex) -> "Index":
    from semrecall.tuning.indexes.libraries import check_installed
    from semrecall.tuning.opening import Functions, Index
    from semrecall.tuning.stores.knobs import named_knobs

    only_with(own.search, "--search", exact=own.exact, score_kind=own.score_kind)
    only_with(not table, f"files, not {_A_STORE}", search=own.search, **vars(new))
    only_with(not own.search, "a new index, not --search", **vars(new))
    knobs = named_knobs(o.pairs("--knob", own.knob, str))
    if own.search is not None:
        return Index(Functions(own.search, own.exact, score_kind_of(own.score_kind)), knobs)
    if not table:
        check_installed(new.index or "faiss")
    return Index(table or new.index or "faiss", knobs)


def tune(
    *,
    no_store: Annotated[
        bool, flag("--no-store", "Do not store the best settings' runs, and use no database.")
    ],
    goal: Goal,
    own: OwnSearch,
    new: NewIndex,
    vectors: Vectors,
    qrels: QrelsFile,
    labels: DatasetLabels,
    weighting: WeightsFile,
    service: ServiceWithJudges,
    as_json: o.AsJson,
) -> None:
    """Find the cheapest index setting that keeps the relevant neighbors.

    It tunes a table in your vector store, a search function of yours, or else a new FAISS or ScaNN
    index of your vectors. It picks one setting for recall, one for Tolerant Recall and, if it has
    labels, one for Semantic Recall. Labels come from --qrels, --dataset or --judge-missing. Without
    queries, it uses some of the stored vectors as queries.

    \b
    Examples:
      semrecall tune --lancedb data --table docs --queries queries.txt \\
          --embedder openai/text-embedding-3-small --k 10 --judge-missing
      semrecall tune faq --search mystore.py:search --knob ef=10..400 --k 10
      semrecall tune scifact --qrels scifact/qrels/test.tsv --target 0.95
      semrecall tune glove-100-angular.hdf5 --index scann --k 10
    """
    from semrecall.client.display import Display
    from semrecall.schemas.batches import Caps
    from semrecall.settings import Settings
    from semrecall.tuning.study.tune import Plan, Storage, tune_index

    dataset, buys = labels.dataset, labels.judge_missing
    only_with(buys or vectors.embedder, "--judge-missing or --embedder", **vars(labels.caps))
    only_with(buys, "--judge-missing", precision=labels.precision)
    if qrels.qrels and (dataset or buys):
        raise InvalidInputError("labels come from --qrels, or from --dataset or --judge-missing")
    new_panel = "--judge-missing and no --dataset, since a dataset has its own"
    only_with(buys and not dataset, new_panel, judge=service.judge, rubric=labels.rubric)
    stored = {"dataset": dataset, "judge_missing": buys, "url": service.url}
    only_with(not no_store, "a database, so not with --no-store", **stored)
    index, inputs = _index(own, vectors.address, new), vectors.inputs(service, labels.caps)
    plan = Plan(
        target=goal.target,
        k=goal.k,
        tolerance=o.tolerance_of(goal.tolerance),
        min_share=goal.min_share,
        max_queries=goal.max_queries,
        seed=goal.seed,
        precision=Plan.precision if labels.precision is None else labels.precision,
        draws=Plan.draws if new.draws is None else new.draws,
        qrels=qrels.read(vectors.texts),
        relevant_from=qrels.relevant_from,
        weights=weighting.read(),
        journals=Settings.load(data_dir=service.data_dir).data_dir / "studies",
    )
    with ExitStack() as stack:
        storage = None
        if not no_store:
            caps = Caps(**vars(labels.caps)) if buys else None
            storage = Storage(stack.enter_context(service.client()), dataset, caps, labels.rubric)
        result, stopped = tune_index(index, inputs, plan, storage, Display(True))
    show(result, as_json)
    try:
        service.finish(stopped)
    except typer.Exit:
        say("To finish tuning, run this command again afterwards. No label is bought twice.")
        raise
