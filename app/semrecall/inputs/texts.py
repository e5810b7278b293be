"""Gives search results their queries' and passages' texts, from memory or from files."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from semrecall import formats
from semrecall.core.data.candidates import Fields
from semrecall.core.data.columns import for_corpus, for_queries, matches
from semrecall.core.data.ids import are_integers, as_texts
from semrecall.core.data.records import keys_of, to_fields, to_tags
from semrecall.core.data.run import Run
from semrecall.core.data.values import blaming, each_query
from semrecall.core.errors import InvalidInputError
from semrecall.formats import Candidate, CandidatesFile, Query
from semrecall.formats.joining import DanglingDocumentsError, EveryText, by_id
from semrecall.inputs.values import (
    QueryIds,
    by_query,
    is_frame,
    is_given,
    is_path,
    is_positional,
    row_names,
)


def with_texts(
    runs: Sequence[Run],
    queries: object = None,
    corpus: object = None,
    *,
    query_ids: QueryIds = None,
    depth: int | None = None,
    skip_dangling: bool = False,
    fields: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
) -> CandidatesFile:
    """A list holds texts by row number and a dictionary by id. A file does as the runs need."""
    if queries is None and corpus is None:
        return formats.join(runs, depth=depth)
    for name, given in (("queries", queries), ("corpus", corpus)):
        if not (is_path(given) or hasattr(given, "__getitem__")) or is_frame(given):
            raise InvalidInputError(
                f"{name} must be a list of texts, a dictionary or series of them by id, or a "
                f"path, not {type(given).__name__}"
            )
    by_row = any(run.numbered for run in runs)
    if keyed := not by_row and query_ids is None:
        _check_rows_are_ids("queries", queries, "query_id")
    if keyed or not any(are_integers(run.doc_ids) for run in runs):
        _check_rows_are_ids("corpus", corpus, "doc_id")
    with blaming("queries"):
        rows = runs[0].query_ids if by_row else None
        asked = _queries(queries, query_ids, rows, for_queries(columns or {}))
    runs = [replace(run, numbered=False) for run in runs]

    def documents(wanted: Collection[str]) -> Iterator[Candidate]:
        if not is_path(corpus):
            return _look_up(corpus, wanted, fields)
        read = partial(formats.iter_corpus, fields=fields, columns=for_corpus(columns or {}))
        if not (by_row and any(are_integers(run.doc_ids) for run in runs)):
            return read(str(corpus), only=wanted)
        numbered = enumerate(read(str(corpus)))
        return (replace(found, id=str(row)) for row, found in numbered if str(row) in wanted)

    texts = _every_text(corpus, runs) or documents
    try:
        return formats.join(runs, asked, texts, depth=depth, skip_dangling=skip_dangling)
    except DanglingDocumentsError as error:
        if not (by_row and hasattr(corpus, "items")):
            raise
        raise InvalidInputError(
            f"{error}\nA dictionary or series is looked up by id; if those are row numbers, give "
            f"the corpus as a list in the order of the vectors"
        ) from None


def _check_rows_are_ids(name: str, given: Any, role: str) -> None:
    """Where records count from 1, a run's ids would each find the text of the next."""
    for row in (0, len(given) - 1) if is_positional(given) and len(given) else ():
        if isinstance(record := given[row], Mapping):
            key = next(iter(matches(role, record)), "_id" if "_id" in record else "id")
            if (own := str(record.get(key))).isdecimal() and own != str(row):
                raise InvalidInputError(
                    f"{name}: a list is looked up by row number, but its row {row} has the id "
                    f"{own}. Give a dictionary by the ids that the results use"
                )


def _queries(
    given: object, query_ids: QueryIds, rows: list[str] | None, columns: Mapping[str, str]
) -> dict[str, Query]:
    if is_path(given):
        found = formats.read_queries(str(given), columns=columns)
        if rows is None or query_ids is not None:
            return found
        found = dict(zip(row_names(None, len(found)), found.values(), strict=True))
    else:
        found = each_query(by_query(given, query_ids), _query)
    if rows is not None and query_ids is None and list(found) != rows:
        given_ones = f"{len(found):,} queries" if len(found) != len(rows) else "queries by id"
        raise InvalidInputError(
            f"the results have {len(rows):,} rows, but these are {given_ones}. Give a list of as "
            f"many texts in the rows' order, or name the rows with `query_ids`"
        )
    return found


def _every_text(corpus: object, runs: Sequence[Run]) -> EveryText | None:
    columns = [run.doc_ids for run in runs]
    if type(corpus) is dict:
        kinds = {kind for ids in columns for kind in map(type, map(corpus.get, as_texts(ids)))}
        return EveryText(partial(by_id, corpus)) if kinds == {str} else None
    if type(corpus) is not list:
        return None
    for rows in columns:
        if not (are_integers(rows) and len(rows) and 0 <= rows.min() <= rows.max() < len(corpus)):
            return None
        # In the order in which they lie in memory, which is several times as fast.
        if set(map(type, map(corpus.__getitem__, np.sort(rows).tolist()))) != {str}:
            return None
    return EveryText(lambda ids: list(map(corpus.__getitem__, list(map(int, ids)))))


def _look_up(corpus: Any, wanted: Collection[str], extra: Sequence[str]) -> Iterator[Candidate]:
    keyed = hasattr(corpus, "items")
    for doc_id in wanted:
        key: Any = doc_id
        if not (keyed and doc_id in corpus):
            if not (doc_id.isdecimal() and str(key := int(doc_id)) == doc_id):
                continue
            if not (key in corpus if keyed else key < len(corpus)):
                continue
        text, fields = corpus[key], None
        if type(text) is not str:
            with blaming(f"corpus, document {doc_id!r}"):
                text, fields = _passage(text, extra)
        yield Candidate(doc_id, text, None, fields)


def _query(value: object) -> Query:
    if isinstance(value, Query):
        return value
    if not isinstance(value, Mapping):
        return Query(None, _text(value))
    texts = matches("query", value) or matches("text", value) or matches("title", value)
    text = next(filter(None, map(value.get, texts)), None)
    contexts = filter(is_given, map(value.get, matches("context", value)))
    context = next(filter(None, contexts), None)
    return Query(None, _text(text or value), context=context, tags=to_tags(value.get("tags")))


def _passage(value: object, extra: Sequence[str]) -> tuple[str | None, Fields | None]:
    if not isinstance(value, Mapping):
        return _text(value), None
    keys, own = keys_of(value, extra), value.get("fields")
    if not (keys.used() or own):
        raise InvalidInputError(
            f"it has no key `text`, only {', '.join(value)}; name those that the judges should "
            f"see in `judged_fields`"
        )
    return keys.read(value, to_fields(own) if isinstance(own, Mapping) else None)


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise InvalidInputError(f"{value!r:.40} is not a text")
    return str(value)
