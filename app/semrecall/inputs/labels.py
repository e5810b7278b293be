"""Makes `Qrels` of labels in any form, and verdicts on a truth of those or of an array."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from semrecall import formats
from semrecall.core.advice import read_by
from semrecall.core.data import scales
from semrecall.core.data.qrels import Qrels, Relevance, on_scales, relevance_of
from semrecall.core.data.rubric import MAX_GRADE
from semrecall.core.data.run import Run
from semrecall.core.data.values import blaming, is_array, to_grades
from semrecall.core.data.votes import UNDECIDED
from semrecall.core.errors import InvalidInputError
from semrecall.inputs.values import Data, QueryIds, by_query, is_frame, is_path, is_positional

QrelsLike = Qrels | Data
Scale = Iterable[int] | None


def to_qrels(data: QrelsLike, name: str, scale: Scale = None, query_ids: QueryIds = None) -> Qrels:
    """`name` starts each error's message."""
    return to_raters({name: data}, scale, query_ids)[name]


def to_raters(
    labels: Mapping[str, QrelsLike], scale: Scale = None, query_ids: QueryIds = None
) -> dict[str, Qrels]:
    """Those of one form are read together, so that a stray grade shows against the others'."""
    stated = None if scale is None else to_grades(scale)
    found: dict[str, Any] = dict(labels)
    if paths := {name: data for name, data in labels.items() if is_path(data)}:
        with read_by("read_labels"):
            files = formats.read_label_files(paths.values(), scale=stated)
        found.update(zip(paths, files, strict=True))
    if frames := {name: data for name, data in labels.items() if is_frame(data)}:
        # Only here, since it brings in polars.
        from semrecall.inputs.frames import frame_labels

        found.update(zip(frames, frame_labels(frames, stated), strict=True))
    plain = {}
    for name, data in found.items():
        if hasattr(data, "sources"):
            found[name] = _only_source(name, data)
        elif not isinstance(data, Qrels):
            with blaming(name):
                graded = by_query(data, query_ids)
            numbered = query_ids is None and is_positional(data)
            plain[name] = replace(Qrels.from_mapping(name, graded), numbered=numbered)
        elif stated and not data.has_fractions:
            plain[name] = data
    return found | dict(zip(plain, on_scales(list(plain.values()), stated), strict=True))


def _only_source(name: str, file: "formats.LabelsFile") -> Qrels:
    names = [source.name for source in file.sources]
    if len(names) > 1 and formats.PANEL not in names:
        raise InvalidInputError(
            f"{name}: it holds the labels of {', '.join(names)}; pass one source's rows, or "
            "`semrecall.formats.read_labels(path).source(name)`"
        )
    return file.source()


def to_relevance(
    truth: Run,
    relevant: QrelsLike | None,
    relevant_from: float | None,
    scale: Scale,
    query_ids: QueryIds,
) -> Relevance | None:
    if relevant is None:
        if relevant_from is not None:
            raise InvalidInputError("`relevant_from` is given, but no `relevant` to apply it to")
        return None
    if not is_aligned(relevant):
        return relevance_of(truth, to_qrels(relevant, "relevant", scale, query_ids), relevant_from)
    values = _aligned(truth, relevant)
    if values.dtype.kind == "b" and relevant_from is None:
        return Relevance(truth, values.astype(np.int8))
    known = ~np.isnan(values) & ~truth.empty
    grades = values[known]
    for grade in grades[(grades < 0) | (grades > MAX_GRADE) | (grades != np.floor(grades))][:1]:
        raise InvalidInputError(
            f"relevant: the grade {grade} is not a whole number from 0 to {MAX_GRADE}. Mark an "
            f"undecided verdict with NaN"
        )
    qrels = Qrels("relevant", truth.where(known).pairs, grades.astype(int), scales.span(grades))
    lowest = on_scales([qrels], scale)[0].threshold(relevant_from)
    return Relevance(truth, np.where(known, values >= lowest, UNDECIDED).astype(np.int8))


def is_aligned(relevant: Any) -> bool:
    """Whether it has a value for each query and rank, in place of ids."""
    if isinstance(relevant, list | tuple):
        row = relevant[0] if relevant else None
        is_row = isinstance(row, Sequence | np.ndarray) and len(row) > 0
        return is_row and isinstance(relevant[0][0], bool | np.bool_)
    return is_array(relevant) and not is_frame(relevant) and np.ndim(relevant) == 2


def _aligned(truth: Run, relevant: Any) -> NDArray[Any]:
    """A value for each of the truth's rows."""
    if not is_array(relevant) and len(set(map(len, relevant))) > 1:
        raise InvalidInputError("relevant: rows of booleans must all be of one length")
    if np.ma.isMaskedArray(relevant):
        relevant = np.ma.filled(relevant.astype(np.float64), np.nan)
    table, shape = np.asarray(relevant), (len(truth.lengths), int(truth.lengths.max(initial=0)))
    if table.shape != shape or table.dtype.kind not in "biuf":
        raise InvalidInputError(
            f"relevant: an array must hold booleans or grades in the truth's shape, {shape}, "
            f"not {table.dtype} of shape {table.shape}. Give ids as one set for each query"
        )
    is_full = table.size == len(truth.doc_ids)
    return table.ravel() if is_full else table[np.arange(shape[1]) < truth.lengths[:, None]]
