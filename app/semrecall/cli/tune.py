from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from semrecall.cli import options as o
from semrecall.cli import vectors as v
from semrecall.cli.inputs import Files
from semrecall.cli.output import say, show
from semrecall.cli.service import Service
from semrecall.cli.values import tolerance_of
from semrecall.core.errors import InvalidInputError

if TYPE_CHECKING:
    from semrecall.tuning.backends.base import Backend
    from semrecall.tuning.collection import Collection
    from semrecall.tuning.study import Home, Plan


@o.reporting_errors()
def tune(
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="FOLDER", help="Of vectors, texts or both; or an HDF5 file."),
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="QRELS", help="Relevance labels, for Semantic Recall.")
    ] = None,
    relevant_from: o.RelevantFrom = None,
    source: o.Source = None,
    dataset: Annotated[
        str | None, typer.Option(metavar="NAME", help="Take its labels, and store the runs in it.")
    ] = None,
    judge_missing: Annotated[
        bool, typer.Option("--judge-missing", help="Buy the labels that the picks need.")
    ] = False,
    index: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="faiss (the default), faiss-ivf, faiss-hnsw or scann."),
    ] = None,
    target: Annotated[float, typer.Option(help="For each of the three recalls.")] = 0.98,
    k: Annotated[int, typer.Option("--k", min=1, help="Neighbors a query.")] = 100,
    tolerance: o.Tolerance = "0.01",
    min_share: o.MinShare = 0.5,
    corpus_vectors: v.CorpusVectors = None,
    query_vectors: v.QueryVectors = None,
    corpus: o.Corpus = None,
    queries: o.Queries = None,
    metric: v.Metric = None,
    model: v.Model = None,
    pgvector: v.Pgvector = None,
    table: v.TableName = None,
    id_column: v.IdColumn = None,
    vector_column: v.VectorColumn = None,
    text_column: v.TextColumn = None,
    table_index: v.TableIndex = None,
    where: v.Where = None,
    draws: Annotated[int, typer.Option(min=0, help="Index families that Optuna draws.")] = 60,
    max_queries: Annotated[
        int, typer.Option(min=2, help="Of more than this, take a random sample.")
    ] = 1000,
    seed: Annotated[int, typer.Option(min=0, max=10**6, help="Of search, builds and folds.")] = 0,
    no_store: Annotated[
        bool, typer.Option("--no-store", help="Store no runs, and use no database.")
    ] = False,
    max_cost_usd: o.MaxCost = None,
    max_calls: o.MaxCalls = None,
    rubric: o.Rubric = None,
    judge: o.Judges = None,
    config: o.ConfigFile = None,
    url: o.Url = None,
    data_dir: o.DataDir = None,
    as_json: o.AsJson = False,
) -> None:
    """Find the cheapest index setting that keeps the relevant neighbors.

    It tunes for recall, Tolerant Recall and, with labels, Semantic Recall. After Ctrl-C, the same
    command goes on where it stopped.

    \b
    Examples:
      semrecall tune scifact --labels scifact/qrels/test.tsv --target 0.95
      semrecall tune glove-100-angular.hdf5 --index scann --k 10
      semrecall tune faq --judge-missing --judge openai/gpt-6-luna --max-cost-usd 5
      semrecall tune faq --pgvector postgresql://reader@db/shop --table items --k 10
    """
    from semrecall.client.display import Display
    from semrecall.schemas.batches import Caps
    from semrecall.settings import Settings
    from semrecall.tuning.collection import open_collection, with_queries
    from semrecall.tuning.libraries import check_installed, open_library
    from semrecall.tuning.study import Home, Plan, run_study

    caps: dict[str, Any] = {"max_cost_usd": max_cost_usd, "max_calls": max_calls}
    o.only_with(labels, "--labels", relevant_from=relevant_from, source=source)
    o.only_with(judge_missing, "--judge-missing", **caps)
    if labels and (dataset or judge_missing):
        raise InvalidInputError("labels come from --labels, or from --dataset or --judge-missing")
    o.only_with(judge_missing and not dataset, _NEW_PANEL, judge=judge, rubric=rubric)
    stored = {"dataset": dataset, "judge_missing": judge_missing, "url": url}
    o.only_with(not no_store, "a database, so not with --no-store", **stored)
    live = v.TableOptions(
        pgvector, table, id_column, vector_column, text_column, table_index, where
    )
    files = {"index": index, "corpus": corpus, "corpus_vectors": corpus_vectors}
    o.only_with(not pgvector, "files, not --pgvector", **files)
    if not pgvector:
        check_installed(index or "faiss")

    qrels = Files().qrels(labels, source, skip_off_scale=False) if labels else None
    journals = Settings.load(data_dir=data_dir).data_dir / "studies"
    plan = Plan(
        target, tolerance_of(tolerance), draws, seed, qrels, relevant_from, journals, min_share
    )
    display, service = Display(True), Service(url, data_dir, config, judge)
    asked: dict[str, Any] = {"queries": queries, "query_vectors": query_vectors}
    asked |= {"metric": metric, "model": model}
    notes = []

    with ExitStack() as stack:
        home = None
        if not no_store:
            limits = Caps(**caps)
            client = stack.enter_context(service.client())
            home = Home(client, dataset, limits if judge_missing else None, rubric)
        wanted = _wanted(plan, home)

        def choose(collection: "Collection") -> "Collection":
            # A stored run that lacked some of a dataset's queries would score 0 on them.
            chosen = with_queries(collection, wanted, None if dataset else max_queries, seed)
            if len(chosen.queries) == 1 < len(collection.queries):
                raise InvalidInputError(
                    f"the labels cover only query {chosen.query_ids[0]!r} of the "
                    f"{len(collection.queries):,}, which is too few to tune on"
                )
            if len(chosen.queries) < len(collection.queries):
                notes.append(
                    f"It took {len(chosen.queries):,} of the {len(collection.queries):,} queries: "
                    f"those that any labels cover, up to --max-queries."
                )
            return chosen

        backend: Backend
        if pgvector:
            from semrecall.tuning.backends.pgvector import PgvectorBackend

            backend = PgvectorBackend(live.read(folder, **asked, k=k, to_tune=choose))
        else:
            collection = open_collection(
                folder, **asked, corpus=corpus, corpus_vectors=corpus_vectors, progress=True
            )
            name = (folder or Path(str(corpus_vectors or corpus))).resolve().stem
            backend = open_library(index or "faiss", choose(collection), name, k, seed, display)
        try:
            outcome = run_study(backend, plan, home, display)
        except KeyboardInterrupt:
            if backend.fingerprint:
                say("Interrupted. Run the same command to go on where it stopped.")
            raise
    outcome.result.notes.extend(notes)
    show(outcome.result, as_json)
    try:
        service.finish(outcome.stopped)
    except typer.Exit:
        say("To finish the study, run this command again afterwards. No label is bought twice.")
        raise


_NEW_PANEL = "--judge-missing and no --dataset, since a dataset has its own"


def _wanted(plan: "Plan", home: "Home | None") -> set[str] | None:
    if plan.qrels is not None:
        return set(plan.qrels.frame["query_id"])
    if home and home.dataset:
        return {found.query_id for found in home.client.semantic_neighbors(home.dataset, k=1)}
    return None
