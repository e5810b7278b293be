"""From candidates in any form to the queries and settings of a batch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Literal, TypedDict

from semrecall import formats
from semrecall.client.parts import Item
from semrecall.client.wire import encode, given
from semrecall.core.advice import read_by
from semrecall.core.data.candidates import CandidatesFile, Columns, Query, to_columns
from semrecall.core.data.records import as_candidate, as_query
from semrecall.core.data.run import Run
from semrecall.core.data.scores import ScoreKind
from semrecall.core.data.text import to_id
from semrecall.core.errors import InvalidInputError
from semrecall.inputs.runs import to_run
from semrecall.inputs.values import QueryIds, is_frame, is_path, is_positional

_LONGEST_ESCAPE = len(r"\u0000")
"""What one byte of a text can become in JSON."""


class BatchOptions(TypedDict, total=False):
    """The settings of POST /v1/batches, and how to read the candidates."""

    dataset: str | None
    judges: Sequence[str] | None
    rubric: str | Mapping[str, Any] | None
    score_kind: ScoreKind | None
    judged_fields: Sequence[str] | None
    pool: bool | None
    replace: bool | None
    strategy: Literal["all", "on_demand"] | None
    max_cost_usd: float | None
    max_calls: int | None

    query_ids: QueryIds
    depth: int | None
    skip_dangling: bool


@dataclass(frozen=True)
class Upload:
    settings: dict[str, Any]
    queries: Sequence[Any]
    depth: int | None

    def items(self) -> Iterator[Item]:
        """Encoded anew for each pass, as the JSON of a large input would double its memory."""
        return map(_item, self._checked(self.queries))

    def items_to_check(self, start: int, end: int, taken: Callable[[], int]) -> Iterator[Item]:
        """With the same faults as those items, and without the texts that cannot cause one.

        `taken` gives the bytes of the largest part that the server has taken so far.
        """
        queries = islice(self._checked(self.queries[:end]), start, None)
        # Such a cap is refused only if a label is lacking, and labels are found by their texts.
        if "max_cost_usd" in self.settings and "max_calls" not in self.settings:
            return map(_item, queries)
        return (_with_few_texts(query, taken()) for query in queries)

    def _checked(self, queries: Sequence[Any]) -> Iterator[dict[str, Any]]:
        seen = set[str]()
        for query in (_as_dict(query, self.settings) for query in queries):
            by_text = f"{query.get('text')}\n{query.get('context')}"
            name = by_text if query.get("id") is None else to_id(query["id"])
            # The server would see it only within one part; across two, the later list would win.
            if name in seen and not self.settings.get("pool"):
                raise InvalidInputError(
                    f"query {name.splitlines()[0]!r:.80} appears twice; give each query its own "
                    f"id, or pool their candidates"
                )
            seen.add(name)
            listed = to_columns(query.get("candidates")) or query.get("candidates")
            if isinstance(listed, list | tuple | Columns):
                query["candidates"] = listed[: self.depth]
            yield query


def _item(query: dict[str, Any]) -> Item:
    listed = query.get("candidates")
    if isinstance(listed, Columns):
        query["candidates"] = listed.as_json()
    size = len(listed) if isinstance(listed, list | tuple | Columns) else 0
    return Item(encode(query), max(size, 1))


def _with_few_texts(query: dict[str, Any], most_bytes: int) -> Item:
    """Where ids are given and there are no fields, a text can only be absent or too long.

    The query stays whole if it could be over `most_bytes` in JSON, and so too large for a request.
    """
    listed: Any = query.get("candidates")
    plain = isinstance(listed, Columns) and None not in listed.ids and not listed.have_fields
    if plain and set(map(type, listed.texts)) == {str}:
        sizes = [len(it if it.isascii() else it.encode(errors="replace")) for it in listed.texts]
        texts, longest = [""] * len(sizes), sizes.index(max(sizes))
        texts[longest] = listed.texts[longest]
        item = _item(
            query | {"candidates": Columns(listed.ids, texts, listed.scores, listed.fields)}
        )
        if len(item.json) + _LONGEST_ESCAPE * sum(sizes) <= most_bytes:
            return item
    return _item(query)


def prepare(
    candidates: Any,
    queries: object,
    corpus: object,
    options: BatchOptions,
    warn: Callable[[str], None],
) -> Upload:
    settings = given(options)
    query_ids, depth = settings.pop("query_ids", None), settings.pop("depth", None)
    skip_dangling, kind = settings.pop("skip_dangling", False), settings.get("score_kind")
    fields = settings.get("judged_fields", ())
    if depth is not None and not (hasattr(depth, "__index__") and depth >= 1):
        raise InvalidInputError(f"the depth is {depth!r} but must be a whole number, 1 or more")
    has_texts = queries is not None or corpus is not None
    found = None if has_texts else _with_own_texts(candidates, kind, fields)
    if found is None:
        from semrecall.inputs.texts import with_texts

        pooled = settings.get("pool")
        several = candidates if pooled and isinstance(candidates, list) else [candidates]
        with read_by(None):
            found = with_texts(
                [_run(data, kind, query_ids) for data in several],
                queries,
                corpus,
                query_ids=query_ids,
                depth=depth,
                skip_dangling=skip_dangling,
                fields=fields,
            )
        if pooled:
            found.settings.pop("score_kind", None)
        # Each run is cut already, and their pool is longer.
        depth = None
    for note in found.notes + ([] if fields else _fields_note(found.queries)):
        warn(note)
    settings = given(found.settings) | settings
    if settings.pop("dry_run", False):
        raise InvalidInputError("for a dry run, call `estimate` in place of `judge`")
    if not found.queries:
        raise InvalidInputError("there are no queries")
    return Upload(settings, found.queries, depth)


def _run(data: Any, kind: ScoreKind | None, query_ids: QueryIds) -> Run:
    run = to_run(data, "candidates", kind, query_ids)
    # Named rows still hold the row numbers of documents.
    return replace(run, numbered=run.numbered or is_positional(data))


def _with_own_texts(
    candidates: Any, kind: ScoreKind | None, fields: Sequence[str]
) -> CandidatesFile | None:
    """The queries of a list stay as they were given, for the server to check."""
    if is_path(candidates):
        with read_by("read_candidates"):
            return formats.read_candidates(candidates, score_kind=kind, fields=fields)
    if is_frame(candidates):
        from semrecall.inputs.frames import frame_candidates

        return frame_candidates(candidates, kind, fields)
    if isinstance(candidates, Mapping) and _are_queries(candidates.get("queries")):
        settings = dict(candidates)
        return CandidatesFile(settings.pop("queries"), settings)
    if _are_queries(candidates):
        return CandidatesFile(candidates)
    return candidates if isinstance(candidates, CandidatesFile) else None


def _fields_note(queries: Sequence[Any]) -> list[str]:
    """A text under an unusual name, such as `abstract`, would otherwise be left out unsaid."""
    sample = [c for query in queries[:20] if isinstance(query, Query) for c in query.candidates]
    names = sorted({name for candidate in sample for name in candidate.fields or ()})
    if not names or any(candidate.text for candidate in sample):
        return []
    return [
        f"The documents have no text, so the judges see these fields alone: {', '.join(names)}. "
        f"To show them other columns, list all that they should see in `judged_fields`."
    ]


def _are_queries(value: object) -> bool:
    return isinstance(value, list | tuple) and all(
        isinstance(query, Mapping | Query) for query in value
    )


def _as_dict(query: Query | Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(query, Query):
        return replace(query, candidates=()).as_json() | {
            "candidates": Columns.of(query.candidates)
        }
    found: dict[str, Any] = as_query(dict(query))
    # The server takes only the usual fields from a record.
    if (fields := settings.get("judged_fields")) and isinstance(found.get("candidates"), list):
        found["candidates"] = [as_candidate(item, fields) for item in found["candidates"]]
    return found
