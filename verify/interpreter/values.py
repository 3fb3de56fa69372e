"""The value of an expression."""

import operator
from collections.abc import Callable, Mapping

from verify.model.expr import Expr, Fault
from verify.model.source import InputError

Lookup = Callable[[str, tuple[int, ...]], int]

_OPERATORS: dict[str, Callable[..., int]] = {
    "add": lambda *terms: sum(terms),
    "mul": operator.mul,
    "div": operator.floordiv,
    "mod": operator.mod,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "min": min,
    "max": max,
    "eq": operator.eq,
    "le": operator.le,
    "not": operator.not_,
    "after": lambda value, *_: value,
}


class Undefined(Exception):
    """A check failed."""

    def __init__(self, fault: Fault, shown: list[int]) -> None:
        super().__init__(fault, shown)
        self.fault = fault
        self.reason = fault.reason.format(*shown)

    def as_input_error(self, parameters: Mapping[str, int]) -> InputError:
        where = ", ".join(f"{name} = {value}" for name, value in parameters.items())
        return InputError(self.reason + (f", with {where}" if where else ""), self.fault.span)


def evaluate(root: Expr, values: Mapping[str, int], lookup: Lookup | None = None) -> int:
    """`values` gives the variables, and `lookup` the tables. Raises `Undefined`."""
    done: dict[bytes, int] = {}
    stack = [(root, 0)]  # a node, and how many of its operands have been evaluated
    while stack:
        node, ready = stack.pop()
        op, args = node.op, node.args
        if op == "const":
            done[node.key] = node.lo
        elif op == "var":
            done[node.key] = values[node.data]
        elif node.key in done:
            continue
        elif op == "ite" and ready:
            arm = args[1] if done[args[0].key] else args[2]
            if ready == 1:
                stack += [(node, 2), (arm, 0)]
            else:
                done[node.key] = done[arm.key]
        elif op in ("all", "any", "ite"):
            if ready and (ready == len(args) or bool(done[args[ready - 1].key]) == (op == "any")):
                done[node.key] = done[args[ready - 1].key]
            else:
                stack += [(node, ready + 1), (args[ready], 0)]
        elif op == "check":
            if ready == 0:
                stack += [(node, 1), *[(arg, 0) for arg in args[:0:-1]]]
            elif not done[args[1].key]:
                raise Undefined(node.data, [int(done[arg.key]) for arg in args[2:]])
            elif ready == 1:
                stack += [(node, 2), (args[0], 0)]
            else:
                done[node.key] = done[args[0].key]
        elif ready == 0:
            stack += [(node, 1), *[(arg, 0) for arg in args[::-1]]]
        elif op == "apply" and lookup:
            done[node.key] = lookup(node.data, tuple([done[arg.key] for arg in args]))
        else:
            done[node.key] = _OPERATORS[op](*[done[arg.key] for arg in args])
    return int(done[root.key])
