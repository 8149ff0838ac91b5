"""Guards, judged a second way: Kleene's logic as arithmetic, in which unknown lies halfway between false and true."""

import ast
import operator

FALSE, UNKNOWN, TRUE = 0, 0.5, 1
COMPARISONS = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}
ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}


def holds(source, tags, facts, id):
    return truth(source, tags, facts, id) == TRUE


def truth(source, tags, facts, id):
    def condition(node):
        match node:
            case ast.BoolOp(op, values):
                return (min if isinstance(op, ast.And) else max)(map(condition, values))
            case ast.UnaryOp(ast.Not(), operand):
                return 1 - condition(operand)
            case ast.Compare(left, ops, rights):
                operands = [value(each) for each in (left, *rights)]
                return min(map(compare, operands, ops, operands[1:]))
            case ast.Call(ast.Name("has"), [name]):
                return int(name.value in facts)
            case ast.Call(ast.Attribute(text, method), [affix]):
                text, affix = value(text), value(affix)
                return int(getattr(text, method)(affix)) if kind(text) is kind(affix) is str else UNKNOWN
        return int(value(node)) if kind(value(node)) is bool else UNKNOWN

    def value(node):
        match node:
            case ast.Name(name):
                return {"id": id, "tags": frozenset(tags)}[name]
            case ast.Attribute(ast.Name("facts"), name):
                return facts.get(name)
            case ast.List(elements):
                return [value(element) for element in elements]
            case ast.BinOp(left, op, right):
                left, right = value(left), value(right)
                defined = kind(left) is kind(right) is float and (right or not isinstance(op, ast.Div))
                return ARITHMETIC[type(op)](left, right) if defined else None
        return ast.literal_eval(node)

    return condition(ast.parse(source, mode="eval").body)


def kind(value):
    return float if type(value) is int else type(value)


def compare(left, op, right):
    if isinstance(op, ast.NotEq | ast.NotIn):
        return 1 - compare(left, ast.Eq() if isinstance(op, ast.NotEq) else ast.In(), right)
    if left is None or right is None:
        return UNKNOWN
    if isinstance(op, ast.In):
        if kind(right) is list:
            return max((compare(left, ast.Eq(), element) for element in right), default=FALSE)
        return int(left in right) if kind(left) is str and kind(right) in (str, frozenset) else UNKNOWN
    if kind(left) is not kind(right):
        return UNKNOWN
    if isinstance(op, ast.Eq):
        return int(left == right)
    return int(COMPARISONS[type(op)](left, right)) if kind(left) in (float, str) else UNKNOWN
