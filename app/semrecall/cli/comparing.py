"""The `compare` and `evaluate` commands."""

import json
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import semrecall
from semrecall.cli import options as o
from semrecall.cli.inputs import QrelsFile, RunFiles, WeightsFile
from semrecall.cli.options import flag, only_with, option
from semrecall.cli.output import say, show
from semrecall.cli.runs import (
    Buying,
    FailUnder,
    PerQuery,
    RunName,
    Saving,
    Scoring,
    finish,
    score_on_dataset,
)
from semrecall.cli.service import Service, ServiceWithJudges
from semrecall.core.advice import reword
from semrecall.core.compare.measure_names import DEFAULT_MEASURES
from semrecall.core.errors import InvalidInputError

if TYPE_CHECKING:
    from semrecall.client.blocking import Client
    from semrecall.core.compare.gates import Gate
    from semrecall.core.data.run import Run


@dataclass
class Measuring:
    """The classic measures, and the labels that they are taken on."""

    measure: Annotated[
        o.Texts,
        option(
            "NAME...",
            "A measure as ir-measures spells it, such as nDCG@10, R@100 or 'AP(rel=2)'. Repeat "
            "it for more. A measure of relevant or not counts from grade 1, unless it has "
            "(rel=N) or you give --relevant-from.",
        ),
    ]
    more: Annotated[o.Texts, typer.Argument(metavar="MEASURE", hidden=True)]
    drop_self_hits: Annotated[
        bool,
        flag(
            "--drop-self-hits", "Ignore each hit that has the same id as its query, as BEIR does."
        ),
    ]
    labels: QrelsFile
    buying: Buying
    depth: Annotated[
        int | None,
        option(
            "N",
            "With --judge-missing, judge the top N hits of each run. Needed for a measure "
            "without a cut-off, such as AP.  [default: as deep as the measures read]",
            rich_help_panel=Buying.heading,
            min=1,
        ),
    ]

    def __post_init__(self) -> None:
        self.names = [*(self.measure or ()), *(self.more or ())]
        self.keywords: dict[str, Any] = {"relevant_from": self.labels.relevant_from}
        self.keywords["drop_self_hits"] = self.drop_self_hits

    def check(self, dataset: str | None, saving: Saving, service: Service, **gates: object) -> None:
        buying, judged = self.buying, self.buying.judge_missing
        only_with(
            not (dataset or judged),
            "files, not with --dataset or --judge-missing",
            qrels=self.labels.qrels,
        )
        only_with(
            judged, "--judge-missing", judge=service.judge, rubric=buying.rubric, depth=self.depth
        )
        only_with(dataset, "--dataset", save_as=saving.save_as)
        only_with(not buying.dry_run, "a real run", save_as=saving.save_as, **gates)

    def on_dataset(self, files: RunFiles, needs_texts: bool) -> dict[str, Any]:
        """The client's keywords."""
        buying = self.buying
        found = self.keywords | vars(buying.caps) | {"source": self.labels.source}
        found |= {"judge_missing": buying.judge_missing}
        found |= {"depth": self.depth, "rubric": buying.rubric, "score_kind": files.kind}
        if buying.judge_missing and (needs_texts or files.corpus):
            if not (files.queries and files.corpus):
                raise InvalidInputError("give both --queries and --corpus, or --beir")
            found["corpus"] = files.corpus
        if files.queries:
            found |= {"queries": files.queries, "columns": files.text_columns}
        return found


def compare(
    *,
    run: Annotated[
        list[str],
        option(
            "RUN",
            "The new results: a run file, or the name of a run stored in --dataset. Repeat it to "
            "compare several runs.",
        ),
    ],
    baseline: Annotated[
        str,
        option(
            "RUN",
            "The results to compare against, given like --run. NAME@2 is version 2 of a stored "
            "run, and NAME@-1 the one before the latest.",
        ),
    ],
    measuring: Measuring,
    scoring: Scoring,
    group_by: o.GroupBy,
    all_worse: Annotated[
        bool,
        flag(
            "--all-worse", "In the JSON, list every query that got worse, not only the worst 100."
        ),
    ],
    max_drop: Annotated[
        o.Texts,
        option(
            "NAME=DROP",
            "Exit with 3 if a mean is more than DROP below the baseline's, or with 4 if that "
            "cannot be decided. nDCG@10=0.01 lets 0.65 fall to 0.64. DROP alone applies to each "
            "measure that you name, or else to Semantic Recall. Repeat it for more.",
            rich_help_panel=o.GATES,
        ),
    ],
    fail_under: FailUnder,
    min_share: o.MinShare = 0.5,
    files: RunFiles,
    saving: Saving,
    service: ServiceWithJudges,
    as_json: o.AsJson,
    format: Annotated[
        Literal["text", "markdown", "json"] | None,
        option(
            "FORMAT", "text, json, or markdown for a comment on a pull request.  [default: text]"
        ),
    ],
    precision: Annotated[float | None, option("ERROR", "Refused.", hidden=True)],
) -> None:
    """Say whether new results are better or worse than a baseline.

    A run is one system's ranked results for your queries. For each run, this shows the difference
    from the baseline, its 95% interval, and whether it is significant. The labels come from
    --qrels, from --dataset, or with --judge-missing from your judges, who need --queries and
    --corpus.

    The default measure is nDCG@10. With the results of an exact search, in --truth or in the
    dataset, the default measures are recall, semantic_recall and tolerant_recall. A run that fails
    a gate is not stored if --save-as would replace its baseline.

    \b
    Examples:
      semrecall compare --qrels test.tsv --baseline bm25.run --run dense.run --run hybrid.run \\
          --measure nDCG@10 --measure R@100
      semrecall compare --baseline a.run --run b.run --measure nDCG@10 --judge-missing \\
          --queries topics.tsv --corpus passages.tsv --max-cost-usd 5
      semrecall compare --dataset faq --baseline release --run tonight.run --max-drop 0.01
    """
    from semrecall.core.compare import gates
    from semrecall.core.recall.sampling import NOT_FOR_COMPARISONS

    if precision is not None:
        raise InvalidInputError(NOT_FOR_COMPARISONS)
    labels, judged = measuring.labels, measuring.buying.judge_missing
    if scoring.dataset and scoring.truth:
        raise InvalidInputError("give either --dataset or --truth")
    if not (scoring.dataset or scoring.truth or labels.qrels or judged):
        raise InvalidInputError(
            "there is nothing to score the runs against. Give --qrels, --dataset or --truth, or "
            "have judges label the hits with --judge-missing"
        )
    measuring.check(scoring.dataset, saving, service, max_drop=max_drop, fail_under=fail_under)
    only_with(len(run) == 1, "a single --run", save_as=saving.save_as)
    only_with(format in (None, "json"), "--format json, or no --format", json=as_json)
    if len(set(run)) < len(run):
        raise InvalidInputError(f"--run {max(run, key=run.count)} is given twice")
    drops, floors = ([*map(gates.parse_limit, rules or ())] for rules in (max_drop, fail_under))
    keywords: dict[str, Any] = scoring.keywords | {"all_worse": all_worse}
    keywords["measures"] = gates.measures_for(measuring.names, [*drops, *floors]) or None

    def score(client: "Client", name: str | None, found: "list[Run | str]") -> Any:
        keywords.update(measuring.on_dataset(files, name is None), revision=scoring.revision)
        if measuring.buying.dry_run:
            return client.estimate_pooling(name, *found, group_by=group_by, **keywords)
        runs = dict(zip(run, found[1:], strict=True))
        return client.compare(name, found[0], runs=runs, group_by=group_by, **keywords)

    def gate_of(found: Any) -> "Gate | None":
        checked = [gates.max_drop(found, *drops, min_share=min_share)] if drops else []
        checked += [gates.fail_under(found, *floors, min_share=min_share)] if floors else []
        return gates.worst(checked) if checked else None

    def keeps(found: Any) -> bool:
        """A second try would otherwise compare the run with itself, and pass."""
        gate = gate_of(found)
        if gate is None or gate or baseline.partition("@-")[0] != saving.save_as:
            return True
        say(f"The run failed the gate, so it is not stored. {baseline} stays the baseline.")
        return False

    if scoring.dataset or judged:
        given = [baseline, *run]
        found = score_on_dataset(
            given, scoring, files, measuring.buying, saving, service, score, keeps
        )
    else:
        qrels, keywords = labels.read(files), keywords | measuring.keywords
        truth, old, *new = scoring.read(files, baseline, *run)
        keywords |= _about_queries(files, group_by)
        runs = dict(zip(run, new, strict=True))
        found = semrecall.compare(truth, old, None, qrels, runs=runs, **keywords)
    if measuring.buying.dry_run:
        return show(found, as_json or format == "json")
    gate = gate_of(found)
    could_be_chance = any("not distinguishable" in one.verdict for one in found)
    if gate is not None and gate.outcome == "worse" and could_be_chance:
        why = "A gate goes by the mean on these queries, even if the difference could be chance"
        gate = replace(gate, reason=f"{gate.reason}. {why}")
    _show_comparisons(found, "json" if as_json else format, gate)
    return finish(found[0], gate, service)


def _about_queries(files: RunFiles, group_by: str | None) -> dict[str, Any]:
    """Without a dataset, the queries' tags and texts come from their file."""
    only_with(files.queries, "--dataset or --queries", group_by=group_by)
    if not files.queries:
        return {}
    asked = files.read_queries()
    tags = {q: query.tags[group_by] for q, query in asked.items() if group_by in query.tags}
    if group_by and not tags:
        names = sorted({name for query in asked.values() for name in query.tags})
        raise InvalidInputError(
            f"--group-by: no query has the tag {group_by!r}; the tags are "
            f"{', '.join(names[:20]) or 'none'}"
        )
    return {"tags": tags or None, "texts": {q: query.text for q, query in asked.items()}}


def _show_comparisons(found: Any, format: str | None, gate: "Gate | None") -> None:
    if format == "markdown":
        from semrecall.render.markdown import as_literal, to_markdown

        found[:] = (replace(one, verdict=reword(one.verdict, "cli")) for one in found)
        for one in found:
            one.notes[:] = (reword(note, "cli") for note in one.notes)
        if gate is not None:
            typer.echo(f"Gate: **{gate.outcome}**, as {as_literal(reword(gate.reason, 'cli'))}.\n")
        typer.echo(to_markdown(found))
    elif format == "json" and len(found) > 1:
        typer.echo(json.dumps([one.to_dict() for one in found]))
    else:
        show(found if len(found) > 1 else found[0], format == "json")


def evaluate(
    *,
    run: RunName,
    dataset: Annotated[
        o.Text,
        option(
            "NAME",
            "Use this dataset's labels. With --judge-missing, the dataset is created if it does "
            "not exist.",
        ),
    ],
    revision: o.Revision,
    measuring: Measuring,
    per_query: PerQuery,
    weighting: WeightsFile,
    fail_under: FailUnder,
    files: RunFiles,
    saving: Saving,
    service: ServiceWithJudges,
    as_json: o.AsJson,
) -> None:
    """Score one run by nDCG, AP and other classic measures.

    It follows the rules of trec_eval. The labels come from --qrels, from --dataset, or with
    --judge-missing from your judges, who need --queries and --corpus. The default measures are
    nDCG@10, AP, RR, P@10, R@100 and Judged@10; with --judge-missing, only nDCG@10.

    \b
    Examples:
      semrecall evaluate --qrels dl19.qrels --run bm25.run --measure nDCG@10 'AP(rel=2)'
      semrecall evaluate --dataset pool --run bm25.run --measure nDCG@10 --judge-missing \\
          --queries topics.tsv --corpus passages.tsv --save-as bm25
    """
    from semrecall.core.compare import gates

    buying = measuring.buying
    o.one_of(qrels=measuring.labels.qrels, dataset=dataset or buying.judge_missing)
    measuring.check(dataset, saving, service, fail_under=fail_under)
    limits = [gates.parse_limit(rule) for rule in fail_under or ()]
    if not (measuring.names or all(limit.metric for limit in limits)):
        raise InvalidInputError("--fail-under: say which measure, as in nDCG@10=0.6")
    usual = ["nDCG@10"] if buying.judge_missing else DEFAULT_MEASURES
    measures = gates.measures_for(measuring.names, limits) or usual
    scoring = Scoring(None, None, dataset, revision, None, per_query, weighting)
    measuring.keywords["weights"] = scoring.keywords["weights"]

    def score(client: "Client", name: str | None, found: "list[Run | str]") -> Any:
        keywords: Any = measuring.on_dataset(files, name is None) | {"revision": revision}
        if buying.dry_run:
            return client.estimate_pooling(name, *found, measures=measures, **keywords)
        return client.evaluate(name, found[0], measures, per_query=per_query, **keywords)

    if measuring.labels.qrels:
        qrels, found = measuring.labels.read(files), files.rankings(run)
        assert qrels is not None
        result = semrecall.evaluate(
            qrels, found, measures, per_query=per_query, **measuring.keywords
        )
    else:
        result = score_on_dataset([run], scoring, files, buying, saving, service, score)
    show(result, as_json)
    finish(result, gates.fail_under(result, *limits) if limits else None, service)
