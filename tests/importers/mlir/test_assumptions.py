"""What MLIR leaves undefined: inputs that cause it are left out, and no others."""

import pytest

from tests.importers.mlir.support import as_spec, check, kernel, summary

UNDEFINED, OUTSIDE = "refuted well_defined", "refuted in_bounds"
SMALL = '%small = arith.cmpi ult, %n, %c64 : index\ncf.assert %small, "small"\n'
BIG = '%f = arith.cmpi ugt, %n, %c99 : index\ncf.assert %f, "big"\n'
SHIFTED = "%i = arith.addi %t, %n : index\nmemref.store %x, %a[%i] : SM\n"
STRIDING = "scf.for %k = %t to %n step %c64 { gpu.barrier }"
WHOLE_BLOCKS = '%r = arith.remui %n, %c64 : index\n%f = arith.cmpi eq, %r, %c0 : index\ncf.assert %f, "whole"\n'


def under(comparison):
    return f"%c = arith.cmpi {comparison} : index\nscf.if %c {{\n{SMALL}}}\n{SHIFTED}"


def divided(divisors):
    return f"""%v = vector.broadcast %t : index to vector<2xindex>
    %d = arith.constant dense<[{divisors}]> : vector<2xindex>
    %q = arith.remui %v, %d : vector<2xindex>"""


def hoisted(flags):
    """The product overflows only for inputs that do not use it, and those race."""
    return f"""%y = arith.muli %n, %c4 {flags} : index
    %huge = arith.cmpi sgt, %n, %c{1 << 62} : index
    %i = arith.select %huge, %c0, %t : index
    memref.store %x, %a[%i] : SM"""


def rows_by_shift(flags):
    return f"""%u = arith.index_cast %n : index to i32
    %y = arith.shli %u, %w6 {flags} : i32
    %z = arith.shrsi %y, %w6 : i32
    %f = arith.cmpi ne, %z, %u : i32
    scf.if %f {{ memref.store %x, %a[%c0] : SM }}"""


def zero_at(variable, value):
    return f"""%s = arith.subi {variable}, %c{value} : index
    %d = arith.muli %s, %n : index
    %q = arith.divui %c64, %d : index
    memref.store %x, %a[%t] : SM"""


def lane(position):
    return f"""%v = vector.broadcast %t : index to vector<4xindex>
    %j = arith.remui %t, %c{position} : index
    %i = vector.extract %v[%j] : index from vector<4xindex>
    memref.store %x, %a[%i] : SM"""


def in_grid(blocks):
    return f"%all = gpu.grid_dim x upper_bound {blocks}\n" + bounded(1000)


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
    "no input meets both": (UNDEFINED, SMALL + BIG + SHIFTED),
    "a bound on blocks": (0, bounded(4)),
    "a loose bound on blocks": ("refuted uniform", bounded(5)),
    "a bound on the grid": (0, in_grid(4)),
    "a loose bound on the grid": ("refuted uniform", in_grid(5)),
    "through an input with no other use": (
        0,
        SHIFTED + '%f = arith.cmpi ule, %n, %m : index\ncf.assert %f, "less"\n' + SMALL.replace("%n", "%m"),
    ),
    "an overflow that goes unused": ("refuted race_free", hoisted("overflow<nsw>")),
    "a shift that wraps": ("refuted race_free", rows_by_shift("")),
    "a shift that does not": (0, rows_by_shift("overflow<nsw>")),
    "one thread always divides by 0": (UNDEFINED, zero_at("%t", 5)),
    "no thread does": (0, zero_at("%t", 64)),
    "one iteration always does": (UNDEFINED, f"scf.for %k = %c0 to %c4 step %c1 {{\n{zero_at('%k', 1)}}}"),
    "an iteration that need not run": (0, f"scf.for %k = %c0 to %m step %c1 {{\n{zero_at('%k', 1)}}}"),
    "a lane that exists": (0, lane(4)),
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


LOADED = "%n = memref.load %g[%c0] : memref<4xindex, GL>\n"


@pytest.mark.parametrize(
    ("answer", "body"),
    [
        ("refuted uniform", STRIDING),
        (0, WHOLE_BLOCKS + STRIDING),
        (OUTSIDE, SHIFTED),
        (0, SHIFTED + SMALL),
        (UNDEFINED, SMALL + BIG + SHIFTED),
        ("refuted race_free", SMALL + SHIFTED + "%e = memref.load %a[%p] : SM"),
    ],
)
def test_an_assumption_on_a_loaded_value_counts_as_one_on_an_argument(answer, body):
    text = kernel(LOADED + body, "%g: memref<4xindex, GL>")
    assert summary(check(text)) == summary(as_spec(text)) == answer


def test_an_operation_that_is_not_modelled_may_write_what_is_loaded():
    body = f"linalg.fill ins(%c0 : index) outs(%g : memref<4xindex, GL>)\n{LOADED}{SHIFTED}"
    assert {result.verdict for result in check(kernel(body, "%g: memref<4xindex, GL>")).results} == {"unknown"}


def test_a_lane_past_the_end_may_be_any_value():
    assert summary(check(kernel(lane(5)))) == "unknown in_bounds"


def test_an_override_reaches_every_kernel_with_that_argument():
    narrow = kernel("%u = arith.index_cast %n : i32 to index\n" + SHIFTED.replace("%n", "%u"), "%n: i32")
    text = kernel(SHIFTED, "%n: index") + narrow.replace("@k", "@narrow")
    assert all(result.holds for result in check(text, overrides={"n": 4}).results)


def test_a_chain_of_conditional_inserts_does_not_double_the_work():
    rounds = "".join(
        f"""%f{n} = arith.cmpi ult, %t, %c{n + 1} : index
        %v{n + 1} = scf.if %f{n} -> vector<4xindex> {{
          %u{n} = vector.insert %p, %v{n}[1] : index into vector<4xindex>
          scf.yield %u{n} : vector<4xindex>
        }} else {{ scf.yield %v{n} : vector<4xindex> }}
        """
        for n in range(40)
    )
    body = f"""%v0 = vector.broadcast %t : index to vector<4xindex>
    {rounds}%i = vector.extract %v40[0] : index from vector<4xindex>
    memref.store %x, %a[%i] : SM"""
    assert summary(check(kernel(body))) == 0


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


def test_a_view_may_start_at_a_loaded_offset():
    """It is not modelled until the load is known to be of memory that nothing writes."""
    body = """%bytes = memref.alloc() : memref<512xi8, WG>
    %v = memref.view %bytes[%n][] : memref<512xi8, WG> to memref<64xf32, WG>
    memref.store %x, %v[%t] : memref<64xf32, WG>"""
    assert summary(check(kernel(LOADED + SMALL + body, "%g: memref<4xindex, GL>"))) == 0
