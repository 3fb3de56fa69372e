"""Prints the exported functions as a C++ header or a Python module."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from verify.emit.exports import Function, Group, parameters_of
from verify.emit.facts import Facts
from verify.emit.names import Names, identifier, taken_in_cpp, taken_in_python
from verify.emit.printer import HELPERS, INT, LONG, UNSIGNED_LONG, Integer, TooWide, print_expression, words_of
from verify.model.expr import Expr
from verify.model.source import InputError
from verify.model.spec import Spec
from verify.model.walk import variables

INTEGERS = (INT, LONG, UNSIGNED_LONG)

QUALIFIERS = """\
#ifndef LAYVERIFY_FN
#if defined(__CUDACC__)
#define LAYVERIFY_FN __host__ __device__ constexpr
#elif defined(__HIP__)
#define LAYVERIFY_FN __attribute__((host, device)) constexpr
#else
#define LAYVERIFY_FN constexpr
#endif
#endif"""


class Notes(NamedTuple):
    """Lines of comment for the top of the file, and for each group by its name."""

    top: Sequence[str]
    groups: Mapping[str, Sequence[str]]


class _Body(NamedTuple):
    """The pieces of a function. Each sweep is a counter and its limit."""

    arguments: list[tuple[str, bool]]  # each name, and whether it is used
    before: list[str]
    sweeps: list[tuple[str, str]]
    steps: Sequence[str]
    result: str
    greatest: str


def cpp_header(spec: Spec, groups: Sequence[Group], stem: str, notes: Notes) -> str:
    """Raises `InputError` where a value may need more than 64 bits."""
    spaces = Names(taken_in_cpp, [group.name for group in groups]).of
    lines = []
    for group in groups:
        lines += ["", *_comments("//", notes.groups.get(group.name, ()))]
        if group.functions:
            lines += [f"namespace {spaces[group.name]} {{", *cpp_functions(spec, group, spaces), "}"]
    body = "\n".join(lines)
    helpers = [line for name, line in zip(HELPERS, cpp_helpers(), strict=True) if f"{name}(" in body]
    space = namespace(stem)
    guard = f"{space.upper()}_{zlib.crc32(body.encode()):08X}"  # two headers that differ must not hide each other
    top = [*_comments("//", notes.top), f"#ifndef {guard}", f"#define {guard}", "", QUALIFIERS, ""]
    return "\n".join([*top, f"namespace {space} {{", *helpers, body, "", f"}}  // namespace {space}", "#endif", ""])


def namespace(stem: str) -> str:
    return identifier(f"{stem}_lay")


def cpp_helpers() -> list[str]:
    return [
        f"template <class T> LAYVERIFY_FN T {name}(T a, T b) {{ return {code}; }}" for name, code in HELPERS.items()
    ]


def cpp_functions(spec: Spec, group: Group, spaces: Mapping[str, str]) -> list[str]:
    names = Names(lambda name: name in HELPERS, [function.name for function in group.functions]).of
    return [line for f in group.functions for line in _cpp_function(spec, group, f, names[f.name], spaces)]


def _cpp_function(spec: Spec, group: Group, function: Function, name: str, spaces: Mapping[str, str]) -> list[str]:
    for integer in INTEGERS:
        try:
            body = _body(spec, function, integer, lambda layout: f"{spaces[layout]}::slots")
            break
        except TooWide:
            continue
    else:
        message = f"cannot show that `{function.name}` of `{group.name}` is computed within 64 bits"
        raise InputError(message, group.span, "narrow a range, add an `assume`, or fix a parameter with -D")
    kind = integer.name
    arguments = ", ".join(f"{kind} {a}" if used else f"{kind} /*{a}*/" for a, used in body.arguments)
    head = f"LAYVERIFY_FN {kind} {name}({arguments}) {{"
    if body.sweeps:
        loops = " ".join(f"for ({kind} {i} = 0; {i} < ({stop}); ++{i})" for i, stop in body.sweeps)
        inner = [*body.steps, f"{body.greatest} = greater({body.greatest}, {body.result});"]
        lines = [*body.before, f"{kind} {body.greatest} = {max(function.value.lo, integer.least)}{integer.suffix};"]
        lines += [loops + " {", *(f"  {line}" for line in inner), "}", f"return {body.greatest};"]
    else:
        lines = [*body.before, *body.steps, f"return {body.result};"]
    return [f"{head} {lines[0]} }}"] if len(lines) == 1 else [head, *(f"  {line}" for line in lines), "}"]


def python_module(spec: Spec, groups: Sequence[Group], notes: Notes) -> str:
    scope = Names(taken_in_python)
    names = {(g.name, f.name): scope.fresh(f"{g.name}_{f.name}") for g in groups for f in g.functions}
    lines = _comments("#", notes.top)
    for group in groups:
        lines += ["", "", *_comments("#", notes.groups.get(group.name, ()))]
        for number, function in enumerate(group.functions):
            body = _body(spec, function, None, lambda layout: names[layout, "slots"])
            inner = [*body.steps, f"return {body.result}"]
            if body.sweeps:
                inner = [*body.steps, f"{body.greatest} = max({body.greatest}, {body.result})"]
                for counter, stop in reversed(body.sweeps):
                    inner = [f"for {counter} in range({stop}):", *(f"    {line}" for line in inner)]
                inner = [f"{body.greatest} = {function.value.lo}", *inner, f"return {body.greatest}"]
            head = f"def {names[group.name, function.name]}({', '.join(name for name, _ in body.arguments)}):"
            lines += [*(["", ""] if number else []), head, *(f"    {line}" for line in [*body.before, *inner])]
    return "\n".join([*lines, ""])


def _body(spec: Spec, function: Function, integer: Integer | None, slots_of: Callable[[str], str]) -> _Body:
    """`slots_of` names the function that measures a layout with no closed form. Raises `TooWide`."""
    values = [function.value, *(extent for _, extent in function.sweeps)]
    used = set(variables(*values))
    measured = [layout for layout in spec.unsolved if layout.slots in used]
    called = {slots_of(layout.name) for layout in measured}
    scope = Names(
        lambda name: name in called or (taken_in_cpp(name) if integer else taken_in_python(name)),
        [parameter.data for parameter in function.parameters],
    )
    names = scope.of | {variable.data: scope.fresh(name) for name, variable in function.arguments}
    names |= {variable.data: scope.fresh("x") for variable, _ in function.sweeps}
    before: list[str] = []
    for layout in measured:
        call = f"{slots_of(layout.name)}({', '.join(names[p.data] for p in parameters_of(spec, [layout.slots]))})"
        names[layout.slots.data] = name = scope.fresh("measured")
        before.append(f"const {integer.name} {name} = {call};" if integer else f"{name} = {call}")

    def printed(value: Expr, facts: Facts, steps: list[str]) -> str:
        text = print_expression(value, names, lambda: scope.fresh("t"), facts, integer)
        steps += text.steps
        return text.result

    inputs = [*(variable for _, variable in function.arguments), *function.parameters]
    for variable in inputs:
        printed(variable, function.facts, [])  # an argument must fit even where it is not used
    sweeps = [(names[x.data], printed(extent, Facts(function.facts.prover), before)) for x, extent in function.sweeps]
    steps: list[str] = []
    result = printed(function.value, function.facts, steps)
    words = words_of(*before, *(stop for _, stop in sweeps), *steps, result)
    arguments = [(names[variable.data], names[variable.data] in words) for variable in inputs]
    return _Body(arguments, before, sweeps, steps, result, scope.fresh("greatest"))


def _comments(mark: str, lines: Sequence[str]) -> list[str]:
    """ASCII with no control character, backslash or trigraph, any of which could end or extend a comment."""
    safe = ("".join(c if " " <= c <= "~" and c != "\\" else "_" for c in line).replace("??", "? ?") for line in lines)
    return [f"{mark} {line}".rstrip() for line in safe]
