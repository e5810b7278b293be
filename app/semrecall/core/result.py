"""What every result can do: print itself, and become plain data."""

# `import semrecall` loads this file, and `typing` would take longer than all the rest.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, ClassVar


class Result:
    """A dataclass that inherits this must say `repr=False`, or it gets the usual `repr`."""

    _draw: "ClassVar[Callable[[Result, bool], str]]"
    """Gives text or, if asked, HTML. The top package sets it, as `core` is below `render`."""

    def to_dict(self) -> "dict[str, Any]":
        """The shape of the HTTP reply, ready for `json.dumps`."""
        from pydantic_core import to_jsonable_python

        plain: dict[str, Any] = to_jsonable_python(self)
        return plain

    def __repr__(self) -> str:
        return self._draw(False)

    def _repr_html_(self) -> str:
        return self._draw(True)
