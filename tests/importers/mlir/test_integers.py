"""Random 8-bit programs: the model, and the spec that is printed of it, index as plain Python does."""

import operator
import random

import pytest

from tests.importers.mlir.support import job, kernel
from verify.interpreter.thread import Thread
from verify.interpreter.world import Point
from verify.language.loader import load_spec
from verify.report.lay import spec_text


def signed(x):
    return (x + 128) % 256 - 128


def on_signed(function):
    return lambda a, b: function(signed(a), signed(b))


ANY = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "minui": min,
    "maxui": max,
    "minsi": on_signed(min),
    "maxsi": on_signed(max),
}
DIVISIONS = {
    "divui": operator.floordiv,
    "remui": operator.mod,
    "ceildivui": lambda a, b: -(-a // b),
    "divsi": on_signed(lambda a, b: int(a / b)),
    "remsi": on_signed(lambda a, b: a - int(a / b) * b),
    "floordivsi": on_signed(operator.floordiv),
    "ceildivsi": on_signed(lambda a, b: -(-a // b)),
}
SHIFTS = {"shli": operator.lshift, "shrui": operator.rshift, "shrsi": on_signed(operator.rshift)}
TESTS = {
    "eq": operator.eq,
    "ne": operator.ne,
    **{f"u{name}": getattr(operator, name) for name in ("lt", "le", "gt", "ge")},
    **{f"s{name}": on_signed(getattr(operator, name)) for name in ("lt", "le", "gt", "ge")},
}


def operations(rng, names, count):
    """Lines of MLIR that add to `names`, and a function that does the same to a dictionary of values."""
    lines, steps = [], []
    for _ in range(count):
        new, a, b = f"v{len(names)}", rng.choice(names[-3:]), rng.choice(names)
        group = rng.choice([ANY, ANY, DIVISIONS, SHIFTS, TESTS])
        name, function = rng.choice(list(group.items()))
        if group in (DIVISIONS, SHIFTS) or rng.random() < 0.4:
            number = rng.randrange(8) if group is SHIFTS else rng.choice([1, 2, 3, 7, 64, 127, -2, -5, -128])
            lines.append(f"%{new}k = arith.constant {number} : i8")
            steps.append((b := new + "k", lambda number=number: number, ()))
        if group is TESTS:
            lines += [f"%{new}f = arith.cmpi {name}, %{a}, %{b} : i8", f"%{new} = arith.select %{new}f, %{b}, %n : i8"]
            steps.append((new, lambda x, y, n, test=function: y if test(x, y) else n, (a, b, "n")))
        else:
            lines.append(f"%{new} = arith.{name} %{a}, %{b} : i8")
            steps.append((new, function, (a, b)))
        names.append(new)

    def run(values):
        for new, function, operands in steps:
            values[new] = function(*(values[name] for name in operands)) % 256

    return "\n".join(lines), run


def probe(name):
    return f"%{name}i = arith.index_castui %{name} : i8 to index\nmemref.store %x, %m[%{name}i] : memref<256xf32, WG>"


def models(body):
    head = "%m = memref.alloc() : memref<256xf32, WG>\n%u = arith.index_cast %t : index to i8\n"
    spec = job(kernel(head + body, "%n: i8, %trips: index"), threads=(256, 1, 1)).load()
    return spec, load_spec(spec_text(spec, "test.mlir"))


def indices(spec, tid, **parameters):
    (only,) = spec.kernels
    return [e.operands[0] for e in Thread(Point(spec, parameters), only, tid, (0, 0, 0)).run(set(only.accesses))]


@pytest.mark.parametrize("seed", range(12))
def test_straight_line_code(seed):
    rng, names = random.Random(seed), ["n", "u"]
    text, run = operations(rng, names, 12)
    specs = models("\n".join([text, *map(probe, names)]))
    for tid, n in [(0, 0), (255, -128), (128, -1), *((rng.randrange(256), rng.randrange(-128, 128)) for _ in range(8))]:
        run(values := {"u": tid, "n": n % 256})
        assert [indices(spec, tid, n=n) for spec in specs] == [[values[name] for name in names]] * 2


def test_carried_values():
    exact = 0
    for seed in range(60):
        rng, names = random.Random(seed), ["n", "j", "r", "s"]
        text, run = operations(rng, names, rng.randrange(1, 3))
        firsts, yields = rng.choices(["u", "n", "five", "five"], k=2), [rng.choice(names), names[-1]]
        count = rng.choice(["%trips", "%c6"])
        specs = models(f"""%five = arith.constant 5 : i8
            %e, %f = scf.for %k = %c0 to {count} step %c1 iter_args(%r = %{firsts[0]}, %s = %{firsts[1]}) -> (i8, i8) {{
              %j = arith.index_cast %k : index to i8
              {probe("r")}\n{probe("s")}\n{text}
              scf.yield %{yields[0]}, %{yields[1]} : i8, i8
            }}
            {probe("e")}\n{probe("f")}""")
        if specs[0].kernels[0].approximations:
            continue
        exact += 1
        for tid, n, trips in ((3, -7, 0), (200, 100, 1), (77, 2, 11)):
            values = {"u": tid, "n": n % 256, "five": 5}
            expected = [values[name] for name in firsts]
            for k in range(trips if count == "%trips" else 6):
                run(values := values | {"r": expected[-2], "s": expected[-1], "j": k})
                expected += [values[name] for name in yields]
            assert [indices(spec, tid, n=n, trips=trips) for spec in specs] == [expected] * 2, seed
    assert exact >= 40
