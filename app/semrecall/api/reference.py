"""Completes the OpenAPI document, which /docs shows, from the docstrings in the source.

Pydantic's `use_attribute_docstrings` would read the source at every start, and not on demand.
"""

import ast
import inspect
import re
import sys
from functools import cache
from itertools import pairwise
from typing import Any

_HOMES = ("semrecall.schemas.", "semrecall.core.")


def add_descriptions(document: dict[str, Any]) -> dict[str, Any]:
    """A route's first line becomes its summary, and a field gets the docstring below it."""
    for operations in document["paths"].values():
        for operation in operations.values():
            summary, _, rest = operation.get("description", "").partition("\n\n")
            operation.update(summary=summary.removesuffix("."), description=rest)
    classes = [
        kind
        for name, module in list(sys.modules.items())
        if name.startswith(_HOMES)
        for kind in vars(module).values()
        if inspect.isclass(kind) and kind.__module__ == name
    ]
    for schema in document["components"]["schemas"].values():
        name, fields = schema.get("title", "").partition("[")[0], schema.get("properties", {})
        for kind in (kind for kind in classes if kind.__name__ == name):
            docs = [_docstrings(it.__module__).get(it.__name__, {}) for it in kind.__mro__]
            # Two classes may have one name.
            if all(any(field in own for own in docs) for field in fields):
                _describe(schema, docs[0].get(""))
                for field, about in fields.items():
                    _describe(about, next(filter(None, (own.get(field) for own in docs)), None))
    return document


def _describe(schema: dict[str, Any], docstring: str | None) -> None:
    if docstring:
        schema.setdefault("description", re.sub(r"\bNone\b", "`null`", inspect.cleandoc(docstring)))


@cache
def _docstrings(module: str) -> dict[str, dict[str, str | None]]:
    """By class and field. The class's own is under the empty name."""
    found: dict[str, dict[str, str | None]] = {}
    source = inspect.getsource(sys.modules[module]) if module.startswith(_HOMES) else ""
    for kind in ast.parse(source).body:
        if isinstance(kind, ast.ClassDef):
            found[kind.name] = own = {"": ast.get_docstring(kind)}
            for field, below in pairwise([*kind.body, None]):
                if isinstance(field, ast.AnnAssign):
                    text = ast.literal_eval(below.value) if isinstance(below, ast.Expr) else None
                    own[ast.unparse(field.target)] = text
    return found
