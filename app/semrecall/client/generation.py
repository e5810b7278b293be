"""`semrecall.generate_queries`. It calls the provider from this process, and needs no database."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from semrecall import formats
from semrecall.client import background
from semrecall.client.display import Display
from semrecall.config import load_config
from semrecall.core.data.generated import GeneratedQueries
from semrecall.core.data.text import canonical, render_passage
from semrecall.core.errors import STOPPED, ConflictError, InvalidInputError
from semrecall.formats.io.files import StrPath
from semrecall.formats.queries import check_writable, read_queries, write_queries
from semrecall.formats.tools import beir
from semrecall.inputs.values import is_frame, is_path
from semrecall.judges.config import JudgeConfig
from semrecall.schemas.batches import Caps
from semrecall.services import query_writing
from semrecall.services.direct_calls import Budget, Caller, describe
from semrecall.services.query_writing import QueryWriter, draw, open_journal
from semrecall.settings import Settings

Texts = StrPath | Mapping[object, str] | Iterable[str]


def generate_queries(
    corpus: Texts,
    n: int = 200,
    *,
    judge: str | None = None,
    like: Texts | None = None,
    output: StrPath | None = None,
    seed: int = 0,
    max_cost_usd: float | None = None,
    max_calls: int | None = None,
    columns: Mapping[str, str] | None = None,
    config: StrPath | None = None,
    data_dir: StrPath | None = None,
    progress: bool | None = None,
) -> GeneratedQueries:
    """Has an LLM write `n` short queries, each from a sampled passage and in its language.

    `corpus` is a file, a BEIR folder, or texts in a list or by id, and `like` holds real queries
    whose style to follow. `judge` is a configured judge or PROVIDER/MODEL. If a cap or a failure
    ends it early, the result's `stopped` says why; the same call then goes on where it stopped.
    """
    if n < 1:
        raise InvalidInputError(f"n is {n}, but must be 1 or more")
    if is_path(corpus) and Path(corpus).is_dir():
        corpus = beir.text_file(Path(corpus), "corpus") or Path(corpus) / "corpus.jsonl"
    if output is not None:
        check_writable(output)
        if any(
            is_path(it) and Path(it).resolve() == Path(output).resolve() for it in (corpus, like)
        ):
            raise InvalidInputError(f"{output} is one of the inputs; write to another file")
    settings, display = Settings.load(config=config, data_dir=data_dir), Display(progress)
    name, llm = _llm(settings.config, judge)
    budget = Budget(Caps(max_cost_usd, max_calls))
    budget.check(llm)
    passages = draw(_passages(corpus, columns), query_writing.TRIES_A_QUERY * n, seed)
    if not passages:
        raise InvalidInputError("the corpus has no passage with a text")
    caller, stopped = Caller(llm, budget, llm.max_output_tokens, query_writing.ADVICE), None

    async def write() -> None:
        async with caller:
            with display.progress("Writing queries") as update:
                await writer.write(n, caller, lambda done: update(done, n, ""))

    with open_journal(settings.data_dir / "generated", llm) as journal:
        writer = QueryWriter(llm, journal, passages, _real_queries(like, seed))
        if expected := writer.estimate(n):
            display.say(f"Estimate: {describe(expected)}, and more for queries that are dropped")
        try:
            background.run(write())
        except ConflictError as error:
            stopped = f"{name} stopped: {error}"
        except KeyboardInterrupt:
            display.say(
                f"Interrupted. Used: {describe(caller.usage)}. Run it again to go on; nothing is "
                f"bought twice."
            )
            raise
    dropped = ", ".join(f"{count:,} {why}" for why, count in writer.dropped.items())
    if not writer.queries:
        raise ConflictError(stopped or f"{name} wrote no usable query: {dropped}", code=STOPPED)
    notes = [f"Dropped: {dropped}."] if dropped else []
    if output is not None and stopped and not _only_adds(writer, output):
        notes.append(f"{output} is left as it was, since these are not all of the queries.")
        output = None
    if output is not None:
        write_queries(output, map(vars, writer.queries))
    if stopped:
        notes.append(stopped)
    elif len(writer.queries) < n:
        notes.append(
            f"That is fewer than {n:,}: too many were dropped, or the corpus is too small."
        )
    return GeneratedQueries(
        queries=writer.queries,
        judge=name,
        dropped=dict(writer.dropped),
        calls=caller.usage.calls,
        cost_usd=caller.usage.cost_usd,
        stopped=stopped,
        output=None if output is None else str(output),
        notes=notes,
    )


def _only_adds(writer: QueryWriter, output: StrPath) -> bool:
    """Whether the file is new, or is the start of these queries, as an earlier stop left it."""
    if not Path(output).is_file():
        return True
    try:
        held = [(query.id, query.text, query.tags) for query in read_queries(output).values()]
    except InvalidInputError:
        return False
    ours = [(query.id, query.text, query.tags) for query in writer.queries]
    return writer.new_answers > 0 and held == ours[: len(held)]


def _llm(path: Path | None, judge: str | None) -> tuple[str, JudgeConfig]:
    config = load_config(path, [judge] if judge else None)
    names = [name for name in config.panel if not config.judge(name).scores]
    if len(names) != 1:
        instead = f"{judge} only gives scores" if judge else f"the panel has {len(names)}"
        raise InvalidInputError(
            f"writing queries takes one LLM, and {instead}. Name one as the judge: a configured "
            f"one, or PROVIDER/MODEL"
        )
    llm = config.judge(names[0])
    cap = max(llm.max_output_tokens, query_writing.FEWEST_OUTPUT_TOKENS)
    return names[0], llm.model_copy(update={"max_output_tokens": cap})


def _passages(corpus: Texts, columns: Mapping[str, str] | None) -> Iterator[tuple[str, str]]:
    if not is_path(corpus):
        yield from _given(corpus, "corpus")
        return
    for found in formats.iter_corpus(corpus, columns=columns):
        yield found.id or "", render_passage(found.text, found.fields or {}, found.fields or {})


def _real_queries(like: Texts | None, seed: int) -> list[str]:
    """In a random order."""
    if is_path(like):
        like = [query.text or "" for query in read_queries(like).values()]
    texts = [] if like is None else list(_given(like, "like"))
    return [query.text for query in draw(texts, len(texts), seed)]


def _given(texts: object, name: str) -> Iterator[tuple[str, str]]:
    problem = InvalidInputError(f"{name} must be a path, a list of texts or a dictionary of them")
    if is_frame(texts) or not isinstance(texts, Iterable):
        raise problem
    for key, text in texts.items() if hasattr(texts, "items") else enumerate(texts):
        if not isinstance(text, str):
            raise problem
        yield str(key), canonical(text)
