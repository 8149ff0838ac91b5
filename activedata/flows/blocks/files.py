"""Blocks that read, write and print."""

import math
from collections.abc import Callable
from typing import Annotated, Any

from activedata.dataflow.rows import Rows
from activedata.dataflow.texts import Text
from activedata.flows.blocks.functions import Positive
from activedata.flows.flow import Show, Write
from activedata.flows.topologies.declaring import Check, Either, Value, block

_ASCII = bytes(range(128))


def _extends_ascii(encoding: str) -> bool:
    try:
        return _ASCII.decode(encoding) == _ASCII.decode()
    except (LookupError, ValueError):
        return False


def _is_http(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


File = Annotated[str, Check(lambda path: path and "\0" not in path and "://" not in path, "a path on this machine")]
Encoding = Annotated[str, Check(_extends_ascii, "an encoding that extends ASCII, such as utf-8 or latin-1")]
_Plain = Annotated[
    File,
    Check(lambda path: not path.lower().endswith((".gz", ".bz2")), "a name for text that is not compressed"),
    Check(lambda path: path.rpartition("/")[2] not in ("", ".", ".."), "the name of a file, as in out/lines.txt"),
]
_Url = Annotated[str, Check(_is_http, "a URL that starts with https:// or http://")]
_Seconds = Annotated[float, Check(lambda seconds: 0 < seconds <= 86_400, "above 0, and at most 86,400")]


@block
def readfile(filename: File, encoding: Encoding = "utf-8") -> Callable[..., Any]:
    """The lines of a file, a folder or a pattern, without their endings."""

    def inner() -> Text:
        return Text(filename, encoding)

    return inner


@block
def cat(filename: File, encoding: Encoding = "utf-8") -> Callable[..., Any]:
    """The same as readfile."""

    def inner() -> Text:
        return Text(filename, encoding)

    return inner


@block
def read_http(
    url: _Url, encoding: Encoding | None = None, timeout: _Seconds = 30, max_bytes: Positive = 64 * 2**20
) -> Callable[..., Any]:
    """The text at a URL, fetched in every run."""

    def inner() -> str:
        from activedata.flows.blocks.fetching import fetch

        return fetch(url, encoding, timeout, max_bytes)

    return inner


@block
def write_lines(filename: _Plain) -> Callable[..., Any]:
    """Writes a line for each record."""

    def inner(data: Rows[Any]) -> Write:
        return Write(data, filename, replaces_own=True)

    return inner


@block
def write_line(filename: _Plain) -> Callable[..., Any]:
    """Writes one value as a line."""

    def inner(data: Value[Any]) -> Write:
        return Write(data, filename, replaces_own=True)

    return inner


@block(name="print")
def print_() -> Callable[..., Any]:
    """Prints a value, or a line for each record."""

    def inner(data: Either[Any]) -> Show:
        return Show(data)

    return inner


@block
def show_console() -> Callable[..., Any]:
    """The same as print."""

    def inner(data: Either[Any]) -> Show:
        return Show(data)

    return inner


@block
def plot_bars(
    width: Annotated[int, Check(lambda cells: 1 <= cells <= 1_000, "from 1 to 1,000")] = 40,
) -> Callable[..., Any]:
    """Prints a bar for each pair of a label and a number."""

    def inner(data: Rows[tuple[Any, float]]) -> Show:
        return Show(data.map(_bar, quiet=True).whole(lambda bars: _chart(bars, width)))

    return inner


def _bar(pair: tuple[Any, float]) -> tuple[Any, float]:
    label, number = pair
    if not 0 <= number < math.inf:
        raise ValueError(f"A bar cannot be {number} long.")
    return label, number


def _chart(bars: list[tuple[Any, float]], width: int) -> list[str]:
    from rich.cells import cell_len, set_cell_size

    longest = max((number for _, number in bars), default=0) or 1
    room = max((cell_len(str(label)) for label, _ in bars), default=0)
    return [
        f"{set_cell_size(str(label), room)} {'█' * math.ceil(width * (number / longest))} {number}"
        for label, number in bars
    ]
