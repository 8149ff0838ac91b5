"""Pig's types, and how a field is found by its name."""

from __future__ import annotations

from typing import NamedTuple

from activedata.errors import quote, suggest

_DEEPEST = 50
_MOST_FIELDS = 10_000


class Mistake(Exception):
    """In a statement. `line` counts from its first, and is 0 until it is known."""

    def __init__(self, message: str, line: int = 0) -> None:
        super().__init__(message)
        self.line = line


class Type(NamedTuple):
    kind: str
    fields: Schema = None
    """Of a tuple, or of a bag's tuples. A value has exactly these."""
    values: Type | None = None
    """Of a map."""

    def __str__(self) -> str:
        inside = ",".join(map(str, self.fields or ()))
        values = "" if self.values is None or self.values in UNTYPED else self.values
        forms = {"tuple": f"({inside})", "bag": f"{{({inside})}}", "map": f"map[{values}]"}
        return "bytearray" if self in (ANY, NULL) else forms.get(self.kind, self.kind)

    @property
    def noun(self) -> str:
        return "an int" if self == INT else f"a {self.kind if self.is_complex else self}"

    @property
    def is_complex(self) -> bool:
        return self.kind in ("tuple", "bag", "map")

    @property
    def is_flat(self) -> bool:
        """Whether it is known to hold no bag and no map, so that it can be hashed and cannot be changed."""
        if self.kind == "tuple":
            return self.fields is not None and all(each.type.is_flat for each in self.fields)
        return not self.is_complex and self != ANY


class Field(NamedTuple):
    name: str | None
    type: Type

    def __str__(self) -> str:
        return f"{self.name}: {self.type}" if self.name else str(self.type)


Schema = tuple[Field, ...] | None
"""None if not even the number of fields is known."""

BOOLEAN, INT, LONG, FLOAT, DOUBLE = Type("boolean"), Type("int"), Type("long"), Type("float"), Type("double")
TEXT = Type("chararray")
BYTES = Type("bytearray")
"""Text from a file, which takes the type that its use asks for."""
ANY = Type("any")
"""A bytearray to the script, though it may hold any value, such as what an undeclared function gave."""
NULL = Type("null")
EMPTY = Type("bag", ())
"""Of `{}`, which goes with any other bag."""

SIMPLE = {each.kind: each for each in (BOOLEAN, INT, LONG, FLOAT, DOUBLE, TEXT, BYTES)}
NUMBERS = INT, LONG, FLOAT, DOUBLE
"""Each is wider than those before it."""
WHOLE = INT, LONG
BOUNDS = {INT: 2**31, LONG: 2**63}
UNTYPED = BYTES, ANY


def check_size(type: Type) -> None:
    """Each statement can nest or double the type of the last, and types and values are walked by recursion."""
    level, count = [type], 0
    for _ in range(_DEEPEST):
        count += sum(len(each.fields or ()) for each in level)
        if count > _MOST_FIELDS:
            raise Mistake(f"This has more than {_MOST_FIELDS:,} fields, with those in its tuples and bags.")
        inner = [field.type for each in level for field in each.fields or ()]
        if not (level := inner + [each.values for each in level if each.values]):
            return
    raise Mistake(f"This has tuples, bags or maps more than {_DEEPEST} deep.")


def matches(schema: Schema, name: str) -> list[int]:
    """The fields of that very name, or if there are none, those that have it after a `::`."""
    names = [each.name or "" for each in schema or ()]
    exact = [index for index, each in enumerate(names) if each == name or each == "group" == name.lower()]
    return exact or [index for index, each in enumerate(names) if each.endswith(f"::{name}")]


def position(schema: Schema, name: str) -> int:
    """Of a field that is written as a name or as `$2`."""
    if name.startswith("$"):
        if schema is not None and int(name[1:]) >= len(schema):
            raise Mistake(f"There is no field {name}: the last is ${len(schema) - 1}.")
        return int(name[1:])
    if schema is None:
        raise Mistake(f"The fields have no names here, so {quote(name)} is unknown. Name them with AS, or use $0.")
    if len(found := matches(schema, name)) == 1:
        return found[0]
    if found:
        choices = " or ".join(f"{schema[each].name} (${each})" for each in found)
        raise Mistake(f"{quote(name)} may mean {choices}. Say which.")
    for bag in schema:
        if bag.name and bag.type.is_complex and matches(bag.type.fields, name):
            raise Mistake(f"{quote(name)} is inside the {bag.type.kind} {bag.name}. Write {bag.name}.{name}.")
    names = [each.name.rpartition("::")[2] for each in schema if each.name]
    raise Mistake(f"There is no field {quote(name)}.{suggest(name, names)}")


def field_at(schema: Schema, index: int) -> Field:
    return Field(None, ANY) if schema is None else schema[index]


def prefixed(prefix: str | None, fields: tuple[Field, ...]) -> tuple[Field, ...]:
    return tuple(Field(f"{prefix}::{name}" if prefix and name else name, type) for name, type in fields)


def common(first: Type, *others: Type) -> Type:
    """The type to which values of all these are cast where they meet. Names are the first one's."""
    for other in others:
        first = _common(first, other)
    return first


def _common(a: Type, b: Type) -> Type:
    for yielding in (NULL, ANY, BYTES):
        if yielding in (a, b):
            return b if a == yielding else a
    if a in NUMBERS and b in NUMBERS:
        return max(a, b, key=NUMBERS.index)
    if a.kind != b.kind:
        raise Mistake(f"{a.noun.capitalize()} and {b.noun} do not go together. Cast one of them.")
    if a.kind == "map":
        return a if a == b else Type("map", values=ANY)
    if a == b or EMPTY in (a, b):
        return b if a == EMPTY else a
    if a.fields is None or b.fields is None or len(a.fields) != len(b.fields):
        return Type(a.kind)
    pairs = zip(a.fields, b.fields, strict=True)
    return Type(a.kind, tuple(Field(left.name, _within(left.type, right.type)) for left, right in pairs))


def _within(a: Type, b: Type) -> Type:
    """In a tuple or a bag, a value that has a type stays as it is."""
    return _common(a, b) if a.kind == b.kind or {a, b} == {*WHOLE} or a in UNTYPED or b in UNTYPED else ANY


def refined(known: Type, declared: Type) -> Type:
    """What AS makes of a type. Whatever it leaves unsaid stays as it was."""
    if declared == ANY or (declared.kind == known.kind and declared.fields is None and declared.values in (None, ANY)):
        return known
    if declared.kind != known.kind or declared.fields is None or not known.fields:
        return declared
    if len(declared.fields) != len(known.fields):
        raise Mistake(f"Give as many fields as there are: {len(known.fields)}, not {len(declared.fields)}.")
    pairs = zip(known.fields, declared.fields, strict=True)
    return Type(known.kind, tuple(Field(new.name or old.name, refined(old.type, new.type)) for old, new in pairs))


def holds(target: Type, source: Type) -> bool:
    """Whether every value of `source` is, as it stands, a value of `target`."""
    if source == NULL or target == ANY or {source, target} == {TEXT, BYTES}:
        return True
    if source.kind != target.kind:
        return (source, target) == (INT, LONG)
    if source == EMPTY:
        return True
    if target.kind == "map":
        return holds(target.values or ANY, source.values or ANY)
    if target.fields is None or source.fields is None:
        return target.fields is None
    pairs = zip(target.fields, source.fields, strict=False)
    return len(target.fields) == len(source.fields) and all(holds(a.type, b.type) for a, b in pairs)
