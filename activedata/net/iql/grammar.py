"""IQL's grammar, and what to say about text that does not fit it."""

from __future__ import annotations

import functools
import re
from typing import TYPE_CHECKING

from activedata.errors import InvalidQuery, quote, suggest
from activedata.net.iql.query import Spot

if TYPE_CHECKING:
    import lark

_RULES = r"""
start: _SELECT _DISTINCT? columns block [order] [limit] _SEMICOLON?
block: _FROM variables [_WHERE any]

columns: column (_COMMA column)*
?column: STAR                                        -> everything
    | NAME _DOT STAR                                 -> star
    | attribute [_AS NAME]                           -> named
variables: variable (_COMMA variable)*
?variable: TYPE NAME                                 -> typed
    | _OPEN TYPE (_COMMA TYPE)* _CLOSE NAME          -> intersection
order: _ORDER _BY ordering (_COMMA ordering)*
ordering: attribute [ASC | DESC]
limit: _LIMIT constant

?any: all (OR all)*
?all: test (AND test)*
?test: NOT test                                      -> negation
    | _OPEN any _CLOSE
    | EXISTS _OPEN _SELECT (columns | constant) block _CLOSE -> exists
    | term (UNDER | FEEDS | EMITS) term              -> relation
    | term INFLUENCES [_OPEN constant _CLOSE] term   -> influence
    | term OPERATOR term                             -> comparison
    | term [NOT] IN (term | list)                    -> membership
    | term [NOT] LIKE constant                       -> like
    | term _IS [NOT] _NULL                           -> absence
    | attribute                                      -> flag

?term: attribute | constant
attribute: NAME (_DOT FIELD)*
constant: STRING | NUMBER | TRUE | FALSE | PARAMETER
list: _OPEN constant (_COMMA constant)* _CLOSE

FIELD: /\w+|`[^`\n]+`/
TYPE: /\w(?:\w|-(?!-))*|`[^`\n]+`/
STRING: /'(?:[^']|'')*'|"(?:[^"]|"")*"|“[^”]*”|‘[^’]*’/
NUMBER: /-?(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?!\w)/
PARAMETER: /:[^\W\d]\w*/
OPERATOR: /<=|>=|<>|!=|==?|<|>/
STAR: "*"
_DOT: "."
_COMMA: ","
_OPEN: "("
_CLOSE: ")"
_SEMICOLON: ";"
%ignore /\s+/
%ignore /--[^\n]*/
%ignore /\/\*[\s\S]*?\*\//
"""
_KEYWORDS = {
    terminal: terminal.strip("_").lower()
    for terminal in re.findall(r"\b_?[A-Z]{2,}\b", _RULES)
    if terminal != "NAME" and f"\n{terminal}:" not in _RULES
}
_DESCRIPTIONS = {
    "NAME": "a variable",
    "FIELD": "an attribute",
    "TYPE": "a type",
    **dict.fromkeys(["STRING", "NUMBER", "PARAMETER", "TRUE", "FALSE"], "a value"),
    "OPERATOR": "a comparison",
    "STAR": '"*"',
    "_COMMA": '","',
    "_OPEN": '"("',
    "_CLOSE": '")"',
    "_ORDER": '"order by"',
    "$END": "the end",
}


def tree(text: str) -> lark.Tree[lark.Token]:
    """Raises `InvalidQuery`."""
    from lark import UnexpectedInput, UnexpectedToken

    try:
        return _parser().parse(text)
    except UnexpectedInput as error:
        ended = isinstance(error, UnexpectedToken) and error.token.type == "$END"
        start = len(text.rstrip()) if ended else error.pos_in_stream or 0
    raise _unexpected(text, start)


def _unexpected(text: str, start: int) -> InvalidQuery:
    found = re.match(r"\w+|/\*|\S|", text[start:])
    word = found[0] if found else ""
    spot, accepted = Spot(text, start, start + len(word)), _accepted(text[:start])
    if word == "/*":
        return spot.fault("This comment is never closed.")
    if word and word in "'\"“‘" and "STRING" in accepted:
        return spot.fault("This string is never closed.")
    keywords = [_KEYWORDS[name] for name in accepted if name in _KEYWORDS]
    names = {_DESCRIPTIONS.get(name) or quote(_KEYWORDS[name]) for name in accepted - {"_DOT", "_SEMICOLON"}}
    *others, last = sorted(names, key=lambda name: (name[0] == '"', name))
    hint = near if "Did" in (near := suggest(word, keywords)) else ""
    if word.lower() in _KEYWORDS.values() and accepted == {"NAME"}:
        hint = " That is a keyword."
    choices = f"{', '.join(others)} or {last}" if others else last
    return spot.fault(f"Expected {choices}, {f'not {quote(word)}' if word else 'but the query ends'}.{hint}")


def _accepted(beginning: str) -> set[str]:
    """The terminals that can follow. The parser's own error lists more, since its states are shared."""
    session = _parser().parse_interactive(beginning)
    session.exhaust_lexer()
    return set(session.accepts())  # type: ignore[no-untyped-call]


@functools.cache
def _parser() -> lark.Lark:
    from lark import Lark  # late, because it takes longer to import than the rest of the client

    keywords = [rf"{terminal}: /{word}\b/i" for terminal, word in _KEYWORDS.items()]
    name = rf"NAME: /(?!(?:{'|'.join(_KEYWORDS.values())})\b)[^\W\d]\w*/i"
    return Lark("\n".join([_RULES, *keywords, name]), parser="lalr")
