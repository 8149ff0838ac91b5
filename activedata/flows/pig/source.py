"""A script's text, cut into statements, less its comments and with its parameters filled in.

Parameters are filled in after the cutting, so a value can neither end a statement nor get out of a string.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from activedata.errors import quote, suggest
from activedata.flows.flow import FILE_BYTES, Problem
from activedata.flows.pig.schemas import Mistake

_PIECE = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?\*/)
      | (?P<directive>(?i:%(?:declare|default))\b(?:'(?:[^'\\\n]|\\[^\n])*+'|(?!--|/\*)[^\n])*+)
      | (?P<string>'(?:[^'\\\n]|\\[^\n])*+'|[‘’](?:[^’\\\n]|\\[^\n])*+’)
      | (?P<stray>/\*.*|['‘’][^\n;]*|["“][^\n"”;]*["”]?|`[^\n`]*`?)
      | (?P<code>(?:\$\{\w+\}|[^-/%'‘’"“`;{}])++|.)""",
    re.VERBOSE | re.DOTALL,
)
_DIRECTIVE = re.compile(r"""%(\w+)\s+(\w+)\s+(?:['‘](.*)['’]|"(.*)"|([^\s'";]+))\s*;?\s*""")
_PARAMETER = re.compile(r"\\.|\$(?:\{(_*[A-Za-z]\w*)\}|(_*[A-Za-z]\w*))", re.ASCII)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)")
_ESCAPED = {"t": "\t", "n": "\n", "r": "\r", "b": "\b", "f": "\f", "\\": "\\", "'": "'", '"': '"', "$": "$"}
_STRAYS = {
    "/": "This comment is never closed.",
    "`": "Commands in backticks are not supported.",
    **dict.fromkeys('"“', "Pig Latin puts text in single quotes, not in double ones."),
    **dict.fromkeys("'‘’", "This quote is not closed on its line."),
}


class Statement(NamedTuple):
    line: int
    text: str
    """Its lines are those of the file."""
    is_sound: bool = True
    """If not, its problem has been told."""


def unquoted(literal: str) -> str:
    """A backslash before anything else stays, as a regular expression wants it."""

    def character(match: re.Match[str]) -> str:
        return chr(int(match[1][1:], 16)) if len(match[1]) > 1 else _ESCAPED.get(match[1], match[0])

    try:
        return _ESCAPE.sub(character, literal[1:-1]).encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeError:
        raise Mistake("This text holds half of a surrogate pair, which is no character.") from None


class Source:
    def __init__(self, path: str, given: Mapping[str, str]) -> None:
        self.problems: list[Problem] = []
        self.params = dict(given)
        self._path, self._unused, self._room = path, set(given), FILE_BYTES

    def statements(self, text: str) -> Iterator[Statement]:
        pieces, first, depth, is_block, is_sound = list[str](), 0, 0, False, True
        for line, kind, piece in _pieces(text + "\n"):
            try:
                piece = self._filled(kind, piece)
            except Mistake as mistake:
                self.problems.append(Problem(self._path, line + mistake.line, str(mistake)))
                is_sound &= kind == "directive"
            if not pieces and (kind == "directive" or not piece.strip()):
                continue
            if not pieces:
                first, piece = line + piece[: -len(piece.lstrip())].count("\n"), piece.lstrip()
            depth += (piece == "{") - (piece == "}")
            is_block |= piece == ";" and depth > 0
            pieces.append(piece)
            if depth <= 0 and (piece == ";" or (piece == "}" and is_block)):
                if pieces != [";"]:
                    yield Statement(first, "".join(pieces).removesuffix(";"), is_sound)
                pieces, depth, is_block, is_sound = [], 0, False, True
        if pieces:
            yield Statement(first, "".join(pieces).rstrip(), is_sound)
        for name in sorted(self._unused):
            used = suggest(name, set(self.params) - self._unused)
            self.problems.append(Problem(self._path, 1, f"The script uses no parameter {quote(name)}.{used}"))

    def _filled(self, kind: str, piece: str) -> str:
        if kind == "stray":
            raise Mistake(_STRAYS[piece[0]])
        if kind == "directive":
            self._declare(piece)
            return " "
        if kind == "comment":
            return " " + "\n" * piece.count("\n")
        return self._string(piece[1:-1]) if kind == "string" else _PARAMETER.sub(self._as_code, piece)

    def _string(self, inside: str) -> str:
        return "'" + re.sub(r"(\\.)|'", lambda match: match[1] or "\\'", _PARAMETER.sub(self._as_text, inside)) + "'"

    def _declare(self, directive: str) -> None:
        if "`" in re.sub(r"'.*'", "", directive):
            raise Mistake(f"{_STRAYS['`']} Give the value with --param.")
        if not (match := _DIRECTIVE.fullmatch(directive)):
            raise Mistake(f"Write {directive.split()[0]} NAME 'value', on a line of its own.")
        name, written = match[2], match[3] or match[4] or match[5] or ""
        is_final = match[1].lower() == "declare"
        if is_final and name in self._unused:
            self._unused.discard(name)
            raise Mistake(f"%declare fixes {quote(name)}, so the value given for it would be ignored. Use %default.")
        value = unquoted(self._string(written))
        self._unused.discard(name)
        if is_final or name not in self.params:
            self.params[name] = value

    def _value(self, match: re.Match[str]) -> str:
        name = match[1] or match[2]
        if name not in self.params:
            advice = f"Give it with --param {name}=VALUE or %default, or write \\$ for a dollar sign."
            raise Mistake(f"The parameter ${name} has no value. {advice}", match.string.count("\n", 0, match.start()))
        self._unused.discard(name)
        self._room -= len(self.params[name])
        if self._room < 0:
            raise Mistake("The parameters add more than 1 MiB to the script.")
        return self.params[name]

    def _as_code(self, match: re.Match[str]) -> str:
        return match[0] if match[0][0] == "\\" else self._value(match).replace("\n", " ")

    def _as_text(self, match: re.Match[str]) -> str:
        return match[0] if match[0][0] == "\\" else self._value(match).replace("\\", "\\\\").replace("\n", "\\n")


def _pieces(text: str) -> Iterator[tuple[int, str, str]]:
    line = 1
    for match in _PIECE.finditer(text):
        yield line, match.lastgroup or "", match[0]
        line += match[0].count("\n")
