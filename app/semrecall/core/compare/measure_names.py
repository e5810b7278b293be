"""Reads the names of measures: the three recalls, and the classic ones as ir-measures has them."""

import ast
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from semrecall.core.errors import InvalidInputError, SetupError

DEFAULT_MEASURES = ("nDCG@10", "AP", "RR", "P@10", "R@100", "Judged@10")
RECALLS = ("recall", "semantic_recall", "tolerant_recall")
THOUSANDTHS = 1000
"""trec_eval takes only whole grades, and nDCG does not change if all are multiplied."""
_LARGEST = 2**31 - 1


def measure_name(given: object) -> str:
    """A recall as its field is called, however it was spelt, and any other measure as given."""
    name = str(given).strip()
    loose = "_".join(name.lower().replace("-", " ").split())
    return loose if loose in RECALLS else name


def measure_names(given: Iterable[object]) -> list[str]:
    """Without repeats."""
    several = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not (names := [*dict.fromkeys(map(measure_name, several))]):
        raise InvalidInputError("name at least one measure, such as nDCG@10")
    return names


def classic_among(names: Iterable[str]) -> list[str]:
    return [name for name in names if name not in RECALLS]


def spelt_as(name: str, names: Iterable[str]) -> str | None:
    """The first of `names` that is the same measure, as MAP is AP."""
    if name in (names := list(names)) or name in RECALLS:
        return name if name in names else None
    wanted = find_measure(name, None)[0]
    return next((n for n in classic_among(names) if find_measure(n, None)[0] == wanted), None)


def cutoff_of(name: str) -> int | None:
    cutoff: int | None = find_measure(name, None)[0].params.get("cutoff")
    return cutoff


def depth_to_judge(names: Iterable[str], depth: int | None) -> int:
    """How deep the runs are pooled for these classic measures."""
    cutoffs = {name: cutoff_of(name) for name in names}
    if depth is not None:
        if not (hasattr(depth, "__index__") and depth >= 1):
            raise InvalidInputError(f"`depth` is {depth!r} but must be a whole number, 1 or more")
        return int(depth)
    for name in (name for name, cutoff in cutoffs.items() if cutoff is None):
        raise InvalidInputError(
            f"{name} has no cut-off, so `judge_missing` would buy a label for every hit. Give it "
            f"one, as in AP@10, or say with `depth` how many hits of each list to judge"
        )
    return max(filter(None, cutoffs.values()))


def find_measure(name: str, unit: int | None = 1) -> tuple[Any, Any]:
    """The measure and its provider. A `rel` is multiplied by `unit`, as the grades have been.

    Without a unit the labels are not known yet, so the measure serves only to tell names apart.
    """
    try:
        import ir_measures
    except ImportError:
        raise SetupError(
            "the classic measures need `pip install ir-measures`, which on Linux for ARM has to "
            "compile trec_eval"
        ) from None

    # The other providers need Perl or further packages, so results would depend on the machine.
    providers: list[Any] = [ir_measures.pytrec_eval, ir_measures.judged, ir_measures.msmarco]
    known = sorted({m.NAME for provider in providers for m in provider.SUPPORTED_MEASURES})
    try:
        measure = _parse(name.strip(), ir_measures.measures.registry, unit)
        if "cutoff" not in measure.params and measure.NAME in ("P", "R", "Success"):
            raise ValueError(f"it needs a cutoff, as in {measure.NAME}@10")
        provider = next((p for p in providers if p.supports(measure)), None)
        for key in {"cutoff", "rel"} & measure.params.keys():
            # trec_eval ends the process on some of these.
            if type(measure[key]) is not int or not 1 <= measure[key] <= _LARGEST:
                raise ValueError(f"{key} must be a whole number from 1 to {_LARGEST}")
        gains = measure.params.get("gains", {})
        if not set(map(type, [*gains, *gains.values()])) <= {int}:
            raise ValueError("grades and gains must be whole numbers. Multiply all gains alike")
    except NameError:
        spellings = {other.lower(): other for other in (*known, *RECALLS, "MAP", "MRR", "Recall")}
        stem = name.partition("@")[0].partition("(")[0].lower()
        close = get_close_matches(stem, spellings, 1, 0.5)
        cause = f"no measure has that name{f'; try {spellings[close[0]]}' if close else ''}"
    except (ValueError, AssertionError, TypeError, KeyError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
    else:
        if provider:
            return measure, provider
        cause = "trec_eval does not compute it"
    raise InvalidInputError(
        f"the measure {name!r} cannot be used: {cause}. Write one like nDCG@10, AP(rel=2) or "
        f"R(rel=2)@100, from {', '.join(known)}"
    )


def _parse(name: str, registry: Mapping[str, Any], unit: int | None) -> Any:
    """ir-measures has a parser of its own, which fails on Python 3.14 and later."""
    try:
        match ast.parse(name, mode="eval").body:
            case ast.BinOp(called, ast.MatMult(), after):
                cutoff = ast.literal_eval(after)
            case called:
                cutoff = None
        match called:
            case ast.Call(ast.Name(stem), [], keywords):
                params = {str(given.arg): ast.literal_eval(given.value) for given in keywords}
            case ast.Name(stem):
                params = {}
            case _:
                raise ValueError
    except (SyntaxError, ValueError, RecursionError):
        raise ValueError("it is not of the form Name(parameter=value)@cutoff") from None
    if stem not in registry:
        raise NameError(stem)
    if unit is None:
        unit = THOUSANDTHS if isinstance(params.get("rel"), float) else 1
    if unit != 1 and "gains" in params:
        raise ValueError("it cannot set gains, as fractional ratings are used as the gains")
    if unit != 1 and "rel" in params:
        params["rel"] = round(float(params["rel"]) * unit)
    measure = registry[stem](**params)
    return measure if cutoff is None else measure @ cutoff
