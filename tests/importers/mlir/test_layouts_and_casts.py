"""Memrefs whose strides, offsets and types are not the plain ones."""

import pytest

from tests.importers.mlir.support import check, kernel, summary

RACE, UNDEFINED, UNKNOWN = "refuted race_free", "refuted well_defined", "unknown well_defined"
ANY = "memref<?xf32, GL>"
LOOSE = "memref<64xf32, strided<[?], offset: ?>, WG>"


@pytest.mark.parametrize("offset", ["0", "?", "-8"])
@pytest.mark.parametrize(
    ("strides", "answer"),
    [("4, 1", 0), ("1, 64", 0), ("-4, 1", 0), ("2, 1", RACE), ("-2, 1", RACE), ("0, 1", RACE), ("4, -2", RACE)],
)
def test_static_strides_count_whatever_the_offset(strides, answer, offset):
    type_ = f"memref<64x4xf32, strided<[{strides}], offset: {offset}>, GL>"
    body = f"memref.store %x, %g[%t, %c0] : {type_}\nmemref.store %x, %g[%t, %c2] : {type_}"
    report = check(kernel(body, f"%g: {type_}"))
    assert summary(report) == answer
    assert not [warning for warning in report.warnings if "no thread" in warning.message]


def test_a_static_stride_of_0_beside_a_dynamic_one_is_not_proved():
    type_ = "memref<2x64xf32, strided<[?, 0]>, GL>"
    assert summary(check(kernel(f"memref.store %x, %g[%c0, %t] : {type_}", f"%g: {type_}"))) == RACE


def ping_pong(barrier):
    return f"""%r:2 = scf.for %i = %c0 to %c4 step %c1 iter_args(%u = %g, %v = %h) -> ({ANY}, {ANY}) {{
      %from = memref.cast %u : {ANY} to GM
      %to = memref.cast %v : {ANY} to GM
      %e = memref.load %from[%p] : GM
      memref.store %e, %to[%t] : GM
      {barrier}
      scf.yield %v, %u : {ANY}, {ANY}
    }}"""


@pytest.mark.parametrize(("barrier", "answer"), [("", RACE), ("gpu.barrier", 1)])
def test_a_cast_in_a_loop_need_fit_only_the_buffer_in_use(barrier, answer):
    assert summary(check(kernel(ping_pong(barrier), f"%g: {ANY} NOALIAS, %h: {ANY} NOALIAS"))) == answer


def test_a_cast_of_a_choice_need_fit_only_the_chosen_side():
    body = """%small = memref.alloc() : memref<64xf32, WG>
    %u = memref.cast %small : memref<64xf32, WG> to memref<?xf32, WG>
    %v = memref.cast %a : SM to memref<?xf32, WG>
    %w = arith.select %f, %v, %u : memref<?xf32, WG>
    scf.if %f {
      %s = memref.cast %w : memref<?xf32, WG> to SM
      memref.store %x, %s[%t] : SM
    }"""
    assert summary(check(kernel(body, "%f: i1"))) == 0


@pytest.mark.parametrize(("offset", "stride", "answer"), [(0, 1, 0), (0, 2, UNDEFINED), (64, 1, UNDEFINED)])
def test_a_cast_must_state_the_real_offset_and_strides(offset, stride, answer):
    body = f"""%s = memref.subview %a[%c{offset}] [64] [%c{stride}] : SM to {LOOSE}
    %r = memref.cast %s : {LOOSE} to memref<64xf32, WG>
    memref.store %x, %r[%t] : memref<64xf32, WG>"""
    assert summary(check(kernel(body))) == answer


@pytest.mark.parametrize(("stride", "answer"), [(2, 0), (0, "unknown race_free")])
def test_an_argument_cast_to_static_strides(stride, answer):
    type_ = LOOSE.replace("[?]", f"[{stride}]")
    body = f"%r = memref.cast %g : {LOOSE} to {type_}\nmemref.store %x, %r[%t] : {type_}"
    assert summary(check(kernel(body, f"%g: {LOOSE}"))) == answer


@pytest.mark.parametrize(("stride", "answer"), [(1, RACE), (2, 0)])
def test_the_stride_of_a_dimension_of_1_is_that_of_the_type(stride, answer):
    type_ = f"memref<1xf32, strided<[{stride}]>, WG>"
    body = f"""%m = memref.alloc() : memref<2x2xf32, WG>
    %s = memref.subview %m[0, 0] [1, 1] [1, 1] : memref<2x2xf32, WG> to {type_}
    %base, %o, %n, %step = memref.extract_strided_metadata %s : {type_} -> memref<f32, WG>, index, index, index
    %i = arith.muli %t, %step : index
    %j = arith.addi %i, %c1 : index
    memref.store %x, %a[%i] : SM
    memref.store %x, %a[%j] : SM"""
    assert summary(check(kernel(body))) == answer


def test_an_index_that_overflows_with_small_inputs_wraps():
    body = f"""%h = arith.muli %t, %c{1 << 62} : index
    %j = arith.muli %h, %c4 : index
    %q = arith.andi %n, %c1 : index
    %i = arith.addi %j, %q : index
    memref.store %x, %g[%i] : GM"""
    assert summary(check(kernel(body, "%g: GM, %n: index"))) == RACE


@pytest.mark.parametrize(("space", "answer"), [("global", 1), ("constant", RACE)])
def test_a_fence_on_constant_memory_orders_no_write(space, answer):
    body = f"""memref.store %x, %g[%t] : GM
    gpu.barrier memfence [#gpu.address_space<{space}>]
    %e = memref.load %g[%p] : GM"""
    assert summary(check(kernel(body, "%g: GM"))) == answer


@pytest.mark.parametrize(("calls", "answer"), [(1, 0), (2, UNKNOWN)])
def test_a_helper_that_allocates_is_modelled_for_one_call(calls, answer):
    helper = "func.func private @make() -> SM {\n%m = memref.alloc() : SM\nreturn %m : SM\n}"
    body = "".join(f"%u{n} = func.call @make() : () -> SM\nmemref.store %x, %u{n}[%t] : SM\n" for n in range(calls))
    assert summary(check(kernel(body, "", helper))) == answer


@pytest.mark.parametrize(("attribute", "answer"), [("", UNKNOWN), ("NOALIAS", 0)])
def test_an_argument_may_be_dynamic_shared_memory(attribute, answer):
    body = """%raw = gpu.dynamic_shared_memory : memref<?xi8, WG>
    %v = memref.view %raw[%c0][] : memref<?xi8, WG> to SM
    memref.store %x, %v[%t] : SM
    %e = memref.load %g[%p] : SM"""
    assert summary(check(kernel(body, f"%g: SM {attribute}"))) == answer


@pytest.mark.parametrize(("shape", "answer"), [("4x3", "refuted fits"), ("3x4", UNKNOWN), ("2x4", 0)])
def test_a_vector_is_padded_along_its_last_dimension_alone(shape, answer):
    assert summary(check(kernel(f"%m = memref.alloc() : memref<4000xvector<{shape}xf32>, WG>"))) == answer


@pytest.mark.parametrize(("start", "answer"), [(8, 0), (4, UNKNOWN)])
def test_complex_numbers_need_not_be_aligned_to_their_size(start, answer):
    body = f"""%raw = memref.alloc() : memref<1024xi8, WG>
    %v = memref.view %raw[%c{start}][] : memref<1024xi8, WG> to memref<64xcomplex<f32>, WG>
    %e = memref.load %v[%t] : memref<64xcomplex<f32>, WG>"""
    assert summary(check(kernel(body))) == answer


@pytest.mark.parametrize(("kind", "answer"), [("workgroup", RACE), ("private", 0)])
def test_an_attribution_needs_no_space_in_its_type(kind, answer):
    text = f"""gpu.module @m {{ gpu.func @k(%x: f32) {kind}(%a: memref<64xf32>) kernel {{
      %c0 = arith.constant 0 : index
      memref.store %x, %a[%c0] : memref<64xf32>
      gpu.return
    }} }}"""
    assert summary(check(text)) == answer


@pytest.mark.parametrize(("columns", "proved"), [(32, True), (64, False)])
def test_rows_that_overlap_only_after_two_casts_are_not_proved(columns, proved):
    loose, strided = "memref<?x?xf32, strided<[?, 1]>, GL>", "memref<?x?xf32, strided<[32, 1]>, GL>"
    exact = strided.replace("?x?", f"2x{columns}")
    body = f"""%u = memref.cast %g : {loose} to {strided}
    %v = memref.cast %u : {strided} to {exact}
    %row = arith.divui %t, %c32 : index
    %rest = arith.remui %t, %c32 : index
    %column = arith.subi %c{columns - 1}, %rest : index
    memref.store %x, %v[%row, %column] : {exact}
    %e = memref.load %v[%row, %{"column" if proved else "rest"}] : {exact}"""
    assert (summary(check(kernel(body, f"%g: {loose}"))) == 0) == proved
