"""Each reading of an expression must agree with a plain Python one, at every point of a small box."""

from itertools import product

from hypothesis import Phase, given, note, seed, settings
from hypothesis import strategies as st

from verify.interpreter.thread import Thread
from verify.interpreter.values import Undefined, evaluate
from verify.interpreter.world import Point
from verify.language.loader import load_spec
from verify.model import expr as ex
from verify.model.partial import defined, total
from verify.model.walk import nodes
from verify.solver import backend
from verify.solver.compiled import compile_function
from verify.solver.gf2 import has_full_rank
from verify.solver.lowering import Relaxation, without_bits
from verify.solver.simplify import simplify
from verify.solver.smtlib import integer_script, vector_script

RANDOM = st.randoms(use_true_random=True)


def quick(examples):
    return lambda test: seed(0)(
        settings(max_examples=examples, deadline=None, database=None, phases=[Phase.generate])(test)
    )


def strict(test, value):
    """Stands for an operation that the language leaves undefined unless `test` holds."""
    if not test:
        raise ArithmeticError
    return value()


BINARY = {
    "+": lambda a, b: a + b,
    "-": lambda a, b: a - b,
    "*": lambda a, b: a * b,
    "/": lambda a, b: strict(a >= 0 and b > 0, lambda: a // b),
    "%": lambda a, b: strict(a >= 0 and b > 0, lambda: a % b),
    "&": lambda a, b: a & b,
    "|": lambda a, b: a | b,
    "^": lambda a, b: a ^ b,
}
COMPARISONS = {"<": int.__lt__, "<=": int.__le__, "==": int.__eq__, "!=": int.__ne__, ">": int.__gt__}


def number(rng, depth):
    """An expression's text, and a Python function of x and y that gives its value."""
    roll = rng.random()
    if depth == 0 or roll < 0.1:
        k = rng.choice([0, 1, 2, 3, 4, 5, 7, 8, 12, 16, 24, 32, 56, -1, -4, -8])
        return rng.choice([("x", lambda x, y: x), ("y", lambda x, y: y), (f"({k})", lambda x, y: k)])
    (s, f), (t, g) = number(rng, depth - 1), number(rng, depth - 1)
    if roll < 0.5:
        op, k = rng.choice("*//%%&+"), rng.choice([2, 3, 4, 4, 6, 8, 8, 16])
        return f"({s} {op} {k})", lambda x, y: BINARY[op](f(x, y), k)
    if roll < 0.82:
        op = rng.choice([*BINARY, "+", "+"])
        return f"({s} {op} {t})", lambda x, y: BINARY[op](f(x, y), g(x, y))
    u, h = condition(rng, depth - 1)
    return rng.choice(
        [
            (f"({u} ? {s} : {t})", lambda x, y: f(x, y) if h(x, y) else g(x, y)),
            (f"min({s}, {t})", lambda x, y: min(f(x, y), g(x, y))),
            (f"max({s}, {t})", lambda x, y: max(f(x, y), g(x, y))),
            (f"(~{s})", lambda x, y: ~f(x, y)),
            (f"({s} << ({t} & 3))", lambda x, y: f(x, y) << (g(x, y) & 3)),
            (f"({s} >> {t})", lambda x, y: strict(g(x, y) >= 0, lambda: f(x, y) >> g(x, y))),
            (f"({s} >> 2)", lambda x, y: f(x, y) >> 2),
        ]
    )


def condition(rng, depth):
    if depth and rng.random() < 0.4:
        (s, f), (t, g) = condition(rng, depth - 1), condition(rng, depth - 1)
        return rng.choice(
            [
                (f"({s} and {t})", lambda x, y: f(x, y) and g(x, y)),
                (f"({s} or not {t})", lambda x, y: f(x, y) or not g(x, y)),
                (f"({s} and ({t} or not {s}))", lambda x, y: f(x, y) and (g(x, y) or not f(x, y))),
                (f"({s} == {t})", lambda x, y: f(x, y) == g(x, y)),
            ]
        )
    (s, f), (t, g), op = number(rng, depth), number(rng, depth), rng.choice(list(COMPARISONS))
    return f"({s} {op} {t})", lambda x, y: COMPARISONS[op](f(x, y), g(x, y))


def case(rng, depth=3):
    """A parsed condition, its variables, its Python reading, and every point."""
    text, function = condition(rng, depth)
    ranges = [rng.choice([range(8), range(4), range(-5, 6), range(3, 20), range(-9, -2)]) for _ in "xy"]
    source = "".join(f"param {v} in {r.start}..{r.stop}\n" for v, r in zip("xy", ranges, strict=True)) + f"prove {text}"
    note(source)
    spec = load_spec(source)
    return spec.claims[0].expression, [p.variable for p in spec.parameters], function, list(product(*ranges))


@quick(400)
@given(RANDOM)
def test_the_interpreter_and_the_checks_for_undefined_values(rng):
    expression, _, function, points = case(rng)
    value, is_defined = total(expression), defined(expression)
    for x, y in rng.sample(points, 16):
        at = {"x": x, "y": y}
        try:
            wanted = function(x, y)
        except ArithmeticError:
            wanted = None
        try:
            found = evaluate(expression, at)
        except Undefined:
            found = None
        assert found == wanted
        assert evaluate(is_defined, at) == (wanted is not None)
        assert wanted is None or evaluate(value, at) == wanted


@quick(500)
@given(RANDOM)
def test_simplifying_keeps_every_value_inside_every_interval(rng):
    expression, variables, _, points = case(rng, depth=4)
    parts = nodes(total(expression))
    memo = {}
    simple = [simplify(part, memo) for part in parts]
    both = compile_function(variables, *parts, *simple)
    for point in points:
        values = both(*point)
        assert values[: len(parts)] == values[len(parts) :]
        assert all(node.lo <= value <= node.hi for node, value in zip(parts + simple, values, strict=True))
    assert both(*points[0])[len(parts) - 1] == evaluate(parts[-1], dict(zip("xy", points[0], strict=True)))


@quick(100)
@given(RANDOM)
def test_each_encoding_for_the_solver_has_the_interpreters_values(rng):
    expression, variables, _, points = case(rng)
    parts, point = nodes(total(expression)), rng.choice(points)
    at = dict(zip("xy", point, strict=True))
    pinned = ex.all_of(*map(ex.eq, variables, point))
    agree = ex.all_of(
        *((p if evaluate(p, at) else ex.not_(p)) if p.boolean else ex.eq(p, evaluate(p, at)) for p in parts)
    )
    for formula, satisfiable in ((ex.all_of(pinned, agree), True), (ex.all_of(pinned, ex.not_(agree)), False)):
        scripts = [
            vector_script(formula),
            integer_script(without_bits(formula)),
            integer_script(Relaxation(formula).exact),
        ]
        for script in scripts:
            outcome = backend.run(script, 10**8, 60)
            assert isinstance(outcome, dict) if satisfiable else outcome == "unsat"


def test_full_rank_means_injective():
    outcomes = set()
    r, c = ex.var("r", 0, 7), ex.var("c", 0, 7)
    for pitch, shift, mask, offset in product([4, 8, 9, 16], [0, 1, 2], [1, 3, 7, 15], [0, 1, 64]):
        for formula in (r * pitch + (c ^ (r >> shift & mask)) + offset, (r * pitch + c) ^ (c << shift & mask)):
            injective = len({evaluate(formula, {"r": i, "c": j}) for i in range(8) for j in range(8)}) == 64
            outcomes.add((has_full_rank(simplify(formula), [r, c]), injective))
    assert outcomes == {(True, True), (False, True), (False, False)}


@quick(150)
@given(RANDOM)
def test_leaping_over_iterations_misses_nothing(rng):
    text, function = condition(rng, 2)
    spec = load_spec(
        f"kernel k {{ threads 1; for x in 0..200 {{ for y in x / 64..2 {{ if {text} {{ barrier }} }} }} }}"
    )
    try:
        wanted = [(x, y - x // 64) for x in range(200) for y in range(x // 64, 2) if function(x, y)]
    except ArithmeticError:
        return
    thread = Thread(Point(spec, {}), spec.kernels[0], 0, (0, 0, 0))
    assert [event.instance.iterations for event in thread.run(set(thread.kernel.barriers))] == wanted
