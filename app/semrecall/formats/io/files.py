"""Opens the files that are read and written, and words the errors about them."""

import gzip
import io
import math
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO, TypeVar, cast

from semrecall.core.data.columns import check_roles
from semrecall.core.errors import InvalidInputError

StrPath = str | os.PathLike[str]
Target = StrPath | IO[bytes]
_T = TypeVar("_T")

_GZIP = b"\x1f\x8b\x08"
_HEAD_LINES = 50


def suffix_of(path: StrPath) -> str:
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def choose(format: str, known: Mapping[str, _T], what: str) -> _T:
    if format not in known:
        raise InvalidInputError(f"the format of {what} is one of {', '.join(known)}, not {format}")
    return known[format]


class LayoutError(InvalidInputError):
    """The file as a whole is not laid out as expected, rather than wrong in one place."""


class InputFile:
    def __init__(self, path: StrPath, columns: Mapping[str, str] | None = None) -> None:
        self.path = self.local = Path(path)
        self.columns = dict(columns or {})
        """The user's own column name for each role, or "" for none."""
        check_roles(self.columns)
        with self._reading():
            if not self.path.is_file():
                self._spool()

    def _spool(self) -> None:
        """A pipe can be read only once, and recognising its format takes one reading."""
        with self.path.open("rb") as pipe:
            self._copy = tempfile.NamedTemporaryFile()  # noqa: SIM115
            shutil.copyfileobj(pipe, self._copy)
        self._copy.flush()
        self.local = Path(self._copy.name)

    @property
    def stem(self) -> str:
        return Path(re.sub(r"(?i)\.gz$", "", self.path.name)).stem

    def error(self, cause: str, place: str | None = None) -> InvalidInputError:
        return InvalidInputError(f"{self.path}{f', {place}' if place else ''}: {cause}")

    def unknown_layout(self, cause: str) -> LayoutError:
        return LayoutError(f"{self.path}: {cause}")

    @cached_property
    def is_gzip(self) -> bool:
        with self._reading(), self.local.open("rb") as stream:
            start, size = stream.read(8), stream.seek(0, os.SEEK_END)
        # big-ann's files start with their shape, and some numbers of rows read as gzip's mark.
        cells = math.prod(_numbers(start))
        return start.startswith(_GZIP) and not (cells and (size - 8) % cells == 0)

    @contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        with self._reading(), (gzip.open if self.is_gzip else open)(self.local, "rb") as stream:
            yield cast(IO[bytes], stream)

    def read_bytes(self, size: int = -1) -> bytes:
        with self.binary() as stream:
            return stream.read(size)

    def leading_numbers(self) -> tuple[int, int]:
        """Its first two 32-bit numbers, with which binary formats state their shape."""
        return _numbers(self.read_bytes(8))

    @contextmanager
    def unpacked(self) -> Iterator[Path]:
        """A path to its plain bytes, for readers that map them into memory."""
        if not self.is_gzip:
            yield self.local
            return
        with tempfile.NamedTemporaryFile() as copy, self.binary() as stream:
            shutil.copyfileobj(stream, copy)
            copy.flush()
            yield Path(copy.name)

    def lines(self) -> Iterator[str]:
        """Each with its own line end."""
        with self.binary() as stream:
            try:
                yield from io.TextIOWrapper(stream, encoding="utf-8-sig", newline="")
            except UnicodeDecodeError:
                raise self._not_utf8() from None

    @cached_property
    def head(self) -> list[str]:
        head = list(islice(self.lines(), _HEAD_LINES))
        if any("\0" in line[:2] for line in head[:1]):
            raise self.error("it is not UTF-8 text; save it as UTF-8, or state its format")
        if not any(line.strip() for line in self.lines()):
            raise self.error("it is empty")
        return head

    def _not_utf8(self) -> InvalidInputError:
        with self.binary() as stream:
            bad = (
                n for n, line in enumerate(stream, 1) if "\ufffd" in line.decode(errors="replace")
            )
            return self.error("it is not UTF-8 text; save it as UTF-8", f"line {next(bad, 1)}")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise self.error(f"the gzip data is cut short or damaged ({error})") from None
        except OSError as error:
            raise self.error(f"it cannot be read ({error.strerror or error})") from None


def _numbers(start: bytes) -> tuple[int, int]:
    return int.from_bytes(start[:4], "little"), int.from_bytes(start[4:], "little")


def write(target: Target, data: bytes) -> None:
    """A path gets all of the data or stays as it was, and is gzipped if it ends in .gz."""
    if not isinstance(target, str | os.PathLike):
        target.write(data)
        return
    path = Path(target)
    if path.suffix.lower() == ".gz":
        data = gzip.compress(data, compresslevel=6, mtime=0)
    with writing(path):
        if path.exists() and not path.is_file():
            path.write_bytes(data)  # a pipe or a device must not be replaced
            return
    with replacing(path) as draft:
        draft.write_bytes(data)


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """A draft that takes the file's place, and its permissions, unless the block raises."""
    real = Path(path).resolve()
    with (
        writing(path),
        tempfile.TemporaryDirectory(dir=real.parent, prefix=".semrecall-") as folder,
    ):
        yield (draft := Path(folder, real.name))
        if real.exists():
            shutil.copymode(real, draft)
        draft.replace(real)


@contextmanager
def writing(path: StrPath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInputError(f"{path}: it cannot be written ({error.strerror})") from None
