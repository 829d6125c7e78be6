"""Every small edit of a Python file that the mutation benchmark may make. Nothing here knows the gate."""

import ast
import copy
import hashlib
from collections import Counter
from dataclasses import dataclass

PAIRS = [(ast.Eq, ast.NotEq), (ast.Lt, ast.LtE), (ast.Gt, ast.GtE), (ast.Is, ast.IsNot), (ast.In, ast.NotIn)]
SWAPS = dict(PAIRS) | {second: first for first, second in PAIRS}
REVERSED = {ast.Lt: ast.Gt, ast.Gt: ast.Lt, ast.LtE: ast.GtE, ast.GtE: ast.LtE}
OPPOSITES = {ast.And: ast.Or, ast.Or: ast.And, ast.Add: ast.Sub, ast.Sub: ast.Add}
OTHER_NAMES = {"min": "max", "max": "min", "any": "all", "all": "any"}


@dataclass(frozen=True)
class Mutant:
    # It stays the same for as long as the edited line and its function's name do.
    id: str
    file: str
    line: int
    old: str
    new: str
    start: int
    end: int
    replacement: bytes

    def applied(self, source):
        edited = source[: self.start] + self.replacement + source[self.end :]
        ast.parse(edited)  # A syntax error would pass for a catch.
        return edited

    def diff(self):
        return f"{self.id} {self.file}:{self.line}\n  - {self.old}\n  + {self.new}"


def mutants_of(file, source, edits="basic"):
    lines, seen = source.splitlines(keepends=True), Counter()
    starts = [0]
    for line in lines:
        starts.append(starts[-1] + len(line))
    for scope, node in _scoped(ast.parse(source), ""):
        for text in EDITS[edits](node):
            start, end = (
                starts[node.lineno - 1] + node.col_offset,
                starts[node.end_lineno - 1] + node.end_col_offset,
            )
            before, after = source[starts[node.lineno - 1] : start], source[end : starts[node.end_lineno]]
            old, new = (
                " ".join((before + middle + after).decode().split())
                for middle in (source[start:end], text.encode())
            )
            seen[edit := (file, scope, old, new)] += 1
            name = hashlib.sha256(repr((edit, seen[edit])).encode()).hexdigest()[:8]
            yield Mutant(name, file, node.lineno, old, new, start, end, text.encode())


def _scoped(node, scope):
    yield scope, node
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        scope += f".{node.name}"
    # Python 3.11 gives no reliable positions inside an f-string.
    for child in () if isinstance(node, ast.JoinedStr) else ast.iter_child_nodes(node):
        yield from _scoped(child, scope)


def _basic(node):
    match node:
        case ast.Compare(ops=ops):
            for index, op in enumerate(ops):
                yield _changed(node, ops=[*ops[:index], SWAPS[type(op)](), *ops[index + 1 :]])
        case ast.BoolOp(op=op, values=values):
            for index in range(len(values)):
                yield f"({ast.unparse(ast.BoolOp(op, values[:index] + values[index + 1 :]))})"
        case ast.BinOp(op=ast.Add() | ast.Sub(), left=kept) | ast.UnaryOp(op=ast.Not(), operand=kept):
            yield f"({ast.unparse(kept)})"
        case ast.Constant(value=bool(value)):
            yield str(not value)
        case ast.Constant(value=int(value)):
            yield str(value + 1)
        case ast.Expr(value=ast.Call() | ast.Await()) | ast.Raise():
            yield "pass"


def _further(node):
    match node:
        case ast.Compare(ops=ops):
            for index, op in enumerate(ops):
                if other := REVERSED.get(type(op)):
                    yield _changed(node, ops=[*ops[:index], other(), *ops[index + 1 :]])
        case ast.BoolOp(op=op) | ast.BinOp(op=ast.Add() | ast.Sub() as op):
            yield f"({_changed(node, op=OPPOSITES[type(op)]())})"
        case ast.BinOp(op=ast.BitOr(), left=kept, right=ast.Attribute() | ast.Dict()):
            yield f"({ast.unparse(kept)})"
        case ast.Constant(value=int(value)) if not isinstance(value, bool):
            yield f"({value - 1})"
        case ast.Name(id=name) if name in OTHER_NAMES:
            yield OTHER_NAMES[name]
        case ast.Call(keywords=keywords):
            for index in range(len(keywords)):
                yield _changed(node, keywords=keywords[:index] + keywords[index + 1 :])
        case ast.Break():
            yield "continue"
        case ast.Continue():
            yield "break"
        case ast.Assign(targets=[ast.Attribute() | ast.Subscript()]) | ast.AugAssign() | ast.Delete():
            yield "pass"
        case ast.Return() | ast.Expr(value=ast.Yield() | ast.YieldFrom()):
            yield "pass"


def _changed(node, **fields):
    edited = copy.copy(node)
    vars(edited).update(fields)
    return ast.unparse(edited)


EDITS = {"basic": _basic, "further": _further}
