"""What MLIR leaves undefined: inputs that cause it are left out, and no others."""

import pytest

from tests.importers.mlir.support import as_spec, check, kernel, summary

UNDEFINED, OUTSIDE = "refuted well_defined", "refuted in_bounds"
SMALL = '%small = arith.cmpi ult, %n, %c64 : index\ncf.assert %small, "small"\n'
SHIFTED = "%i = arith.addi %t, %n : index\nmemref.store %x, %a[%i] : SM\n"
STRIDING = "scf.for %k = %t to %n step %c64 { gpu.barrier }"
WHOLE_BLOCKS = '%r = arith.remui %n, %c64 : index\n%f = arith.cmpi eq, %r, %c0 : index\ncf.assert %f, "whole"\n'


def under(comparison):
    return f"%c = arith.cmpi {comparison} : index\nscf.if %c {{\n{SMALL}}}\n{SHIFTED}"


def divided(divisors):
    return f"""%v = vector.broadcast %t : index to vector<2xindex>
    %d = arith.constant dense<[{divisors}]> : vector<2xindex>
    %q = arith.remui %v, %d : vector<2xindex>"""


def sign_of(flags):
    return f"""%u = arith.index_cast %n : index to i32
    %y = arith.muli %u, %w4 {flags} : i32
    %z = arith.shrsi %y, %w31 : i32
    %j = arith.addi %z, %w1 : i32
    %i = arith.index_cast %j : i32 to index
    %e = memref.load %a[%i] : SM"""


def bounded(blocks):
    return f"""%block = gpu.block_id x upper_bound {blocks}
    %i = affine.apply affine_map<(b, t) -> (b * 64 + t)>(%block, %t)
    %f = arith.cmpi ult, %i, %c300 : index
    scf.if %f {{ gpu.barrier }}"""


CASES = {
    "barriers without it": ("refuted uniform", STRIDING),
    "barriers": (0, WHOLE_BLOCKS + STRIDING),
    "a size": (0, SMALL + "%q = memref.alloc(%n) : memref<?xf32, WG>"),
    "an earlier access": (0, SHIFTED + SMALL),
    "after a loop that runs": (0, f"scf.for %k = %c0 to %c2 step %c1 {{\n{SMALL}}}\n{SHIFTED}"),
    "after a loop that may not": (OUTSIDE, f"scf.for %k = %c0 to %m step %c1 {{\n{SMALL}}}\n{SHIFTED}"),
    "asserted by one thread": (0, under("eq, %t, %c0")),
    "asserted by no thread": (OUTSIDE, under("eq, %t, %c64")),
    "asserted for some inputs": (OUTSIDE, under("eq, %m, %c0")),
    "asserted in the other arm": (
        OUTSIDE,
        f"%c = arith.cmpi ne, %n, %c7 : index\nscf.if %c {{ }} else {{\n{SMALL}}}\n{SHIFTED}",
    ),
    "no input meets both": (
        UNDEFINED,
        SMALL + '%f = arith.cmpi ugt, %n, %c99 : index\ncf.assert %f, "big"\n' + SHIFTED,
    ),
    "a bound on blocks": (0, bounded(4)),
    "a loose bound on blocks": ("refuted uniform", bounded(5)),
    "no signed wrap": (0, sign_of("overflow<nsw>")),
    "vector divisors": (0, divided("1, 2")),
    "a vector divisor of 0": (UNDEFINED, divided("1, 0")),
    "an affine divisor of 0": (UNDEFINED, "%i = affine.apply affine_map<(d)[s] -> (d floordiv s)>(%t)[%c0]"),
    "the same in an index": (UNDEFINED, "%e = affine.load %a[symbol(%t) mod symbol(%c0)] : SM"),
}


@pytest.mark.parametrize("name", CASES)
def test_the_kernel_and_its_spec_give_the_answer(name):
    answer, body = CASES[name]
    text = kernel(body, "%n: index, %m: index")
    assert summary(check(text)) == summary(as_spec(text)) == answer


def test_an_assumption_that_narrows_the_inputs_is_still_warned_of():
    (warning,) = check(kernel(SMALL + SHIFTED, "%n: index")).warnings
    assert warning.message == "this condition is assumed to be true"


@pytest.mark.parametrize("order", [1, -1])
def test_one_kernels_assumption_does_not_reach_another(order):
    bodies = {"careful": SMALL + SHIFTED, "careless": SHIFTED}
    text = "".join([kernel(body, "%n: index").replace("@k", f"@{name}") for name, body in bodies.items()][::order])
    for report in (check(text), as_spec(text)):
        assert [result.claim for result in report.results if result.verdict == "refuted"] == ["in_bounds(careless)"]
    assert all(result.holds for result in check(text, overrides={"n": 5}).results)


def test_an_unknown_lane_is_one_value_however_often_it_is_used():
    """Otherwise each round would double the work, and 40 would never end."""
    rounds = "".join(
        f"%s{n} = arith.shrui %v{n}, %k : vector<4xi32>\n%v{n + 1} = arith.xori %v{n}, %s{n} : vector<4xi32>\n"
        for n in range(40)
    )
    body = f"""%q = memref.alloca() : memref<4xi32>
    %v0 = vector.load %q[%c0] : memref<4xi32>, vector<4xi32>
    %k = arith.constant dense<7> : vector<4xi32>
    {rounds}%e = vector.extract %v40[0] : i32 from vector<4xi32>"""
    assert summary(check(kernel(body))) == 0
