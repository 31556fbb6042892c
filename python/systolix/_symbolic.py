"""Works out a kernel's output shapes from extents that are symbols, as a tracer's may be.

A formula with more than arithmetic in it raises LookupError.
"""

import ast
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ._kernel import Parameter

Functions = Mapping[str, Callable[..., Any]]

# These bind in Python as they do in a kernel.
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.Mod: operator.mod,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.USub: operator.neg,
}


def _parse(formula: str) -> ast.expr:
    try:
        return ast.parse(formula, mode="eval").body
    except SyntaxError as error:
        raise LookupError(formula) from error


def _evaluate(node: ast.expr, known: Mapping[str, Any], functions: Functions) -> Any:
    def apply(function: Callable[..., Any], *operands: ast.expr) -> Any:
        return function(*(_evaluate(operand, known, functions) for operand in operands))

    match node:
        case ast.Constant(value=int(number)):
            return number
        case ast.Name(id=name):
            return known[name]
        case ast.UnaryOp(op=op, operand=operand):
            return apply(_OPERATORS[type(op)], operand)
        case ast.BinOp(left=left, op=op, right=right):
            return apply(_OPERATORS[type(op)], left, right)
        case ast.Call(func=ast.Name(id="index"), args=[operand]):
            return _evaluate(operand, known, functions)
        case ast.Call(func=ast.Name(id=name), args=operands):
            return apply(functions[name], *operands)
    raise LookupError(ast.unparse(node))


def _solve(formula: ast.expr, extent: Any, known: dict[str, Any], functions: Functions) -> None:
    """Learns a dimension's one unknown size, if it is plainly linear in it."""
    nodes = list(ast.walk(formula))
    names = [node.id for node in nodes if isinstance(node, ast.Name)]
    unknown = [name for name in names if name not in {*known, "index"}]
    operators = {type(node.op) for node in nodes if isinstance(node, ast.BinOp)}
    if len(unknown) == 1 and operators <= {ast.Add, ast.Sub, ast.Mult}:
        at_0, at_1 = (_evaluate(formula, known | {unknown[0]: x}, functions) for x in (0, 1))
        known[unknown[0]] = (extent - at_0) // (at_1 - at_0)


def output_shapes(
    parameters: Sequence[Parameter], inputs: Sequence[Any], functions: Functions
) -> list[tuple[Any, ...]]:
    """`functions` has min and max for symbols. Nothing is checked: the real call does that."""
    known: dict[str, Any] = {}
    compound = []
    for parameter, value in zip(parameters, inputs, strict=False):
        if parameter.role == "scalar":
            known[parameter.name] = value
        for d, formula in enumerate(parameter.shape):
            if formula.isidentifier():
                known.setdefault(formula, value.shape[d])
            else:
                compound.append((_parse(formula), value.shape[d]))
    for formula_and_extent in compound * len(compound):  # each may need another solved first
        _solve(*formula_and_extent, known, functions)
    return [
        tuple(_evaluate(_parse(formula), known, functions) for formula in output.shape)
        for output in parameters[len(inputs) :]
    ]
