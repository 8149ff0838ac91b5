"""The syntax of one statement. A word is a keyword only where one can stand, so a field may be called `order`."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from typing import Any, Protocol

import lark
from lark.lark import PostLex

from activedata.errors import quote, suggest
from activedata.flows.pig.schemas import ANY, BYTES, SIMPLE, Field, Mistake, Type

DEEPEST = 50
MOST_PARTS = 10_000

_GRAMMAR = r"""
?statement: NAME "=" operation -> assign
    | NAME "=" NAME -> rename
    | "SPLIT"i relation "INTO"i branch ("," branch)* -> split
    | "STORE"i relation "INTO"i STRING [using] -> store
    | "DUMP"i relation -> dump
    | "DESCRIBE"i NAME -> describe
    | "REGISTER"i (STRING | PATH) ["USING"i dotted] ["AS"i NAME] -> register
    | "DEFINE"i NAME function -> define
    | "SET"i PATH (STRING | PATH) -> set

?operation: bare_operation (_PARALLEL _COUNT)?
?bare_operation: "LOAD"i STRING [using] ["AS"i field] -> load
    | "FILTER"i relation "BY"i expression -> filter
    | "FOREACH"i relation generate -> foreach
    | "FOREACH"i relation "{" (nested ";")* generate ";"? "}" -> foreach
    | ("GROUP"i | "COGROUP"i) grouped ("," grouped)* [strategy] -> group
    | "JOIN"i joined ("," joined)+ [strategy] -> join
    | "DISTINCT"i relation -> distinct
    | "UNION"i [ONSCHEMA] relation ("," relation)+ -> union
    | "ORDER"i relation "BY"i sort_key ("," sort_key)* -> order
    | "LIMIT"i relation expression -> limit
?relation: NAME | "(" operation ")"
branch: NAME "IF"i expression | NAME "OTHERWISE"i [ALL] -> otherwise
grouped: relation ("BY"i argument | ALL) [INNER | OUTER]
joined: relation "BY"i argument [LEFT | RIGHT | FULL] [OUTER]
sort_key: (reference | star | range | "(" reference ")") [ASC | DESC]
?strategy: "USING"i STRING
?using: "USING"i function
function: dotted ("(" (STRING ("," STRING)*)? ")")?
dotted: NAME ("." NAME)*

generate: "GENERATE"i item ("," item)*
item: (argument | flatten) ["AS"i field]
flatten: "FLATTEN"i "(" argument ")"
nested: NAME "=" (expression | on_bag)
?on_bag: "FILTER"i postfix "BY"i expression -> filter
    | "DISTINCT"i postfix -> distinct
    | "ORDER"i postfix "BY"i sort_key ("," sort_key)* -> order
    | "LIMIT"i postfix count -> limit
    | "FOREACH"i postfix generate -> foreach
?count: NUMBER -> number

?argument: expression | star | range
star: "*"
range: [reference] ".." [reference]
reference: NAME | POSITION
?expression: either | either "?" expression ":" expression -> choice
?either: both ("OR"i both)*
?both: negation ("AND"i negation)*
?negation: test | "NOT"i negation -> opposite
?test: sum
    | sum (COMPARISON | EQ | NEQ | GT | GTE | LT | LTE) sum -> comparison
    | sum "MATCHES"i sum -> matches
    | sum "IS"i [NOT] "NULL"i -> is_null
    | sum "IN"i "(" expression ("," expression)* ")" -> among
?sum: product ((PLUS | MINUS) product)*
?product: unary ((STAR | SLASH | PERCENT) unary)*
?unary: postfix | MINUS unary -> signed | PLUS unary -> signed | _CAST type ")" unary -> cast
?postfix: atom
    | postfix "." (reference | "(" reference ("," reference)* ")") -> projection
    | postfix "#" atom -> lookup
    | postfix "(" (argument ("," argument)*)? ")" -> call
?atom: reference
    | NUMBER -> number
    | STRING -> string
    | (NULL | TRUE | FALSE) -> word
    | "(" expression ")" -> bracketed
    | "(" argument ("," argument)+ ")" -> tuple
    | "{" (expression ("," expression)*)? "}" -> bag
    | "[" (STRING "#" expression ("," STRING "#" expression)*)? "]" -> map
    | "CASE"i [expression] when+ ["ELSE"i expression] "END"i -> case
when: "WHEN"i expression "THEN"i expression

fields: field ("," field)*
field: NAME ":" type | type
type: NAME -> simple_type
    | [NAME] "(" [fields] ")" -> tuple_type
    | [NAME] "{" [fields] "}" -> bag_type
    | [NAME] "[" [type] "]" -> map_type

NAME: /[^\W\d]\w*(::[^\W\d]\w*)*/i
POSITION: /\$[0-9]{1,6}/
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?[a-z]*/i
STRING: /'([^'\\\n]|\\.)*'/
PATH.2: /[^\s']+/
COMPARISON: /[=!<>]=|[<>]/
_COUNT: /[0-9]+/
_CAST.2: /\((?=\s*((int|long|float|double|chararray|bytearray|boolean|datetime|big(integer|decimal))\s*\)|tuple\s*\(|bag\s*\{|map\s*\[))/i
_PARALLEL: "PARALLEL"i
PLUS: "+"
MINUS: "-"
STAR: "*"
SLASH: "/"
PERCENT: "%"
%ignore /\s+/
"""  # noqa: E501
_KEPT = "ALL ASC DESC EQ FALSE FULL GT GTE INNER LEFT LT LTE NEQ NOT NULL ONSCHEMA OUTER RIGHT TRUE"
"""The keywords that the tree keeps."""

_INSTEAD = {
    "ILLUSTRATE": " Run `activedata flow illustrate` on the script.",
    "EXPLAIN": " Run `activedata flow draw` on the script.",
    "CROSS": " A JOIN of both relations BY 1 gives the same.",
    "STREAM": " Call a Python function.",
    "RMF": " Run with --overwrite to replace an output.",
}
_REFUSED = re.compile(
    r"(?:^|[=(]\s*)(CROSS|STREAM|RANK|CUBE|SAMPLE|MAPREDUCE|NATIVE)\s+(?![=\s])"
    r"|(@|^=>|=\s*STORE\b|\[\s*(?:''|[\w$:]+)\s*,)"
    r"|^(ILLUSTRATE|EXPLAIN|ASSERT|IMPORT|EXEC|RUN|FS|SH|RMF?|CD|CAT|CP|MV|LS|MKDIR|COPY(?:TO|FROM)LOCAL)\b(?!\s*=)"
    r"|\b(PARTITION\s+BY|RETURNS)\b",
    re.IGNORECASE,
)
_FORMS = {
    "@": "@ for the last relation is not supported. Use its name.",
    ">": "=> is not supported. Give the result a name.",
    "E": "A name for a STORE is not supported. Leave it out.",
    ",": "A map written as [key, value] is not supported. Write ['key'#value].",
}
"""By their last character."""
_WANTED = {"NAME": "a name", "STRING": "text in single quotes", "$END": "a semicolon", "_COUNT": "a number"}
_LACKING = "datetime", "biginteger", "bigdecimal"


class Node(Protocol):
    """`data` names its rule. A child is a node, a token, or None for what is optional and absent."""

    data: str
    children: list[Any]


class _WholeWords(PostLex):
    """Names are looked for everywhere, so that `asc` is never read as `AS c`."""

    always_accept = ("NAME",)

    def process(self, stream: Iterator[lark.Token]) -> Iterator[lark.Token]:
        return stream


class _Brackets(lark.Transformer[lark.Token, Any]):
    def bracketed(self, children: list[Any]) -> Any:
        """Round a constant, brackets make a tuple of one field."""
        return lark.Tree("tuple", children) if _is_constant(*children) else children[0]


def _is_constant(node: Any, room: int = DEEPEST) -> bool:
    if not isinstance(node, lark.Tree):  # a map's key
        return True
    if node.data in ("tuple", "bag", "map"):
        return room > 0 and all(_is_constant(each, room - 1) for each in node.children)
    return node.data in ("number", "string", "word")


@functools.cache
def _parser() -> lark.Lark:
    grammar = _GRAMMAR + "".join(f'{word}: "{word}"i\n' for word in _KEPT.split())
    options = {"postlex": _WholeWords(), "transformer": _Brackets(), "propagate_positions": True}
    return lark.Lark(grammar, parser="lalr", start=["statement", "fields"], **options)


def parse(text: str, start: str = "statement") -> Node:
    """Raises `Mistake`. The tree is small enough to be walked by recursion."""
    try:
        tree = _parser().parse(text, start)
    except lark.UnexpectedInput as error:
        raise _refusal(text) or _mistake(text, error) from None
    level, parts = [tree], 0
    for _ in range(DEEPEST):
        level = [child for node in level for child in node.children if isinstance(child, lark.Tree)]
        parts += len(level)
    if level:
        raise Mistake(f"This is nested more than {DEEPEST} deep.")
    if parts > MOST_PARTS:
        raise Mistake(f"This statement has more than {MOST_PARTS:,} parts.")
    return tree


def line_of(node: Node) -> int:
    return getattr(node.meta, "line", 0) if isinstance(node, lark.Tree) else 0


def _refusal(text: str) -> Mistake | None:
    code = re.sub(r"'(?:[^'\\]|\\.)*+'", "''", text)
    if not (match := _REFUSED.search(code)):
        return None
    word = " ".join(match[match.lastindex or 0].upper().split())
    what = "A macro (DEFINE ... RETURNS)" if word == "RETURNS" else word
    message = _FORMS[word[-1]] if match[2] else f"{what} is not supported.{_INSTEAD.get(word, '')}"
    return Mistake(message, code.count("\n", 0, match.end() - 1) + 1)


def _mistake(text: str, error: lark.UnexpectedInput) -> Mistake:
    if not isinstance(error, lark.UnexpectedToken):
        return Mistake(f"{quote(text[error.pos_in_stream or 0])} has no meaning here.", error.line)
    token, accepted = error.token, error.accepts or error.expected
    before = text[: token.start_pos or 0]
    if token.type != "$END" and "$END" in accepted and not before.rpartition("\n")[2].strip():
        return Mistake(f"A semicolon is missing before {quote(token.split()[0])}.", before.rstrip().count("\n") + 1)
    if ("COMPARISON" in accepted and token == "=") or (before.endswith("<") and token == ">"):
        return Mistake("Values are compared with == and !=.", error.line)
    if token.type != "$END" and (word := re.fullmatch(r"(?:\w+\s*=\s*)?(\w+)\s*", before)) and len(accepted) == 1:
        operators = "LOAD FILTER FOREACH GROUP COGROUP JOIN DISTINCT UNION SPLIT ORDER LIMIT STORE DUMP DESCRIBE"
        if word[1].upper() not in operators.split():
            return Mistake(f"There is no operator {quote(word[1])}.{suggest(word[1], operators.split())}", error.line)
        if "=" not in before and token != "=" and "EQUAL" in accepted:
            return Mistake(f"Give the result a name, as in A = {word[1].upper()} ...", 1)
    found = "The statement ends too soon" if token.type == "$END" else f"{quote(token.split()[0])} cannot stand here"
    wanted = sorted(filter(None, map(_wanted, accepted)))
    advice = " Expected a value." if "NUMBER" in accepted else f" Expected {' or '.join(wanted)}." * (len(wanted) < 7)
    return Mistake(f"{found}.{advice}", error.line)


def _wanted(terminal: str) -> str | None:
    if terminal in _WANTED:
        return _WANTED[terminal]
    pattern = _parser().get_terminal(terminal).pattern
    return None if pattern.type != "str" else pattern.value if pattern.value.isalpha() else quote(pattern.value)


def fields_of(node: Node | None, untyped: Type) -> tuple[Field, ...] | None:
    """What a schema declares. `untyped` is for a bytearray, and for a field with no type."""
    fields = tuple(field_of(each, untyped) for each in node.children) if node else None
    names = [each.name for each in fields or () if each.name]
    if len(set(names)) < len(names):
        raise Mistake(f"Two fields are called {quote(max(names, key=names.count))}.")
    return fields


def field_of(node: Node, untyped: Type) -> Field:
    *name, declared = node.children
    if not name and declared.data == "simple_type" and declared.children[0].lower() not in SIMPLE:
        return Field(str(declared.children[0]), untyped)
    return Field(str(name[0]) if name else None, type_of(declared, untyped))


def type_of(node: Node, untyped: Type = ANY) -> Type:
    word, kind = node.children[0], node.data.removesuffix("_type")
    if kind == "simple":
        if word.lower() in _LACKING:
            raise Mistake(f"The type {word.lower()} is not supported. Use chararray, long or double.", line_of(node))
        if (simple := SIMPLE.get(word.lower())) is None:
            instead = ' Did you mean "chararray"?' if word.lower() in ("string", "str") else suggest(word, SIMPLE)
            raise Mistake(f"There is no type {quote(str(word))}.{instead}", line_of(node))
        return untyped if simple == BYTES else simple
    if word is not None and word.lower() != kind:
        raise Mistake(f"These brackets hold a {kind}. Put a colon after {quote(str(word))} if that is its name.")
    if kind == "map":
        return Type(kind, values=type_of(node.children[1], untyped) if node.children[1] else untyped)
    fields = fields_of(node.children[1], untyped)
    if kind == "bag" and fields and len(fields) == 1 and fields[0].type.kind == "tuple":
        return Type(kind, fields[0].type.fields)
    return Type(kind, fields)
