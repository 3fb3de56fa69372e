"""What is made of a device's answers. The device is a stand-in, sound or broken on purpose."""

import re
from collections import Counter

import pytest

from tests.cuda.stand_in import A100, H100, StandIn, rows, wavefronts
from verify.cuda.device import DeviceError
from verify.report.device import reason


def statuses(found, *claims):
    return [found[claim].status for claim in claims]


LAYOUTS = """
param P in 60..=72
layout Tile : f16[64, 64] = swizzled(vec=8, per_phase=1, max_phase=8)
layout Dense : f16[64, 64] = row_major
layout Bytes : i4[70000] = row_major
layout Rows : f64[8, 64] = strided(P, 1)
layout Low : f32[8] = (i) -> i - 1
layout Sparse : f32[8] = (i) -> 2 * i
layout Huge : u8[2**20, 2**20] = (r, c) -> r == 77777 and c == 5 ? 17 : r * 2**20 + c
prove bijective(Tile)
refute equal(Tile, Dense)
refute injective(Rows)
refute in_bounds(Low)
refute bijective(Sparse)
refute injective(Huge)
"""


def test_layouts_and_their_counterexamples_are_confirmed():
    found = rows(LAYOUTS)
    assert {finding.status for finding in found.values()} == {"confirmed"}
    assert found["bijective(Tile)"].cause == found["injective(Bytes)"].cause == "offsets_and_tags"
    assert found["injective(Rows)"].parameters == {"P": 60}
    assert found["injective(Huge)"].figures["offset"] == 17
    assert reason(found["in_bounds(Huge)"]).startswith("a sample of 65,536 of 1,099,511,627,776")
    assert reason(found["in_bounds(Tile)"]).startswith("all 4,096")


def test_a_layout_whose_slots_have_no_closed_form_runs_too():
    found = rows("""param N in 1..=1000
    layout L : f32[N] = (i) -> i ^ 13
    layout After : f32[4] = (i) -> slots(L) + i
    kernel k { threads 1; shared a : L; shared b : f32[4]; write b[3]; write a[0] }""")
    assert statuses(found, "injective(L)", "injective(After)", "in_bounds(k)") == ["confirmed"] * 3


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("row % 8 * 8", "row % 4 * 8", "wrong_offset"), ("tile[out[i]] = ", "tile[out[i] & ~1] = ", "tags_disagree")],
)
def test_a_broken_layout_is_caught(old, new, cause):
    text = "layout Tile : f16[64, 64] = swizzled(vec=8, per_phase=1, max_phase=8)"
    found = rows(text, StandIn(sabotage=lambda source: source.replace(old, new)))["injective(Tile)"]
    assert (found.status, found.cause) == ("contradicted", cause)


EXCHANGE = """
param N in 0..=100
kernel k {
  threads 64
  shared s : f32[64] stages 2
  for i in 0..N { write s[i % 2, tid]; filled: barrier; read s[i % 2, 63 - tid]; drained: barrier }
}
prove removable(k.drained)
refute removable(k.filled)
prove min_barriers(k) == 1
prove narrowable(k.filled, shared)
"""


def test_a_sound_kernel_is_confirmed_and_never_said_to_be_proved_by_it():
    found = rows(EXCHANGE)
    claims = ("race_free(k)", "removable(k.drained)", "removable(k.filled)", "min_barriers(k) == 1", "uniform(k)")
    assert set(statuses(found, *claims, "in_bounds(k)", "aligned(k)")) == {"confirmed"}
    assert found["race_free(k)"].parameters == {"N": 8}
    assert found["removable(k.filled)"].parameters == {"N": 1}
    assert "evidence, not proof" in reason(found["race_free(k)"])
    assert found["narrowable(k.filled, shared)"].status == "inconclusive"


def test_a_deleted_barrier_is_caught():
    found = rows(EXCHANGE, StandIn(sabotage=lambda source: re.sub(r"if \(!in\[515\]\) __syncthreads\(\);", "", source)))
    assert statuses(found, "race_free(k)", "removable(k.drained)") == ["contradicted", "inconclusive"]


def test_a_barrier_that_was_wrongly_called_removable_is_caught():
    swapped = StandIn(sabotage=lambda source: source.replace("if (!in[515])", "if (!in[516])"))
    assert statuses(rows(EXCHANGE, swapped), "race_free(k)", "removable(k.drained)") == ["confirmed", "contradicted"]


@pytest.mark.parametrize(("shift", "claim"), [(1024, "in_bounds(k)"), (2, "aligned(k)")])
def test_a_stray_address_is_caught_before_it_is_used(shift, claim):
    text = "kernel k { threads 32; shared s : f32[64]; write s[tid] }"
    found = rows(text, StandIn(sabotage=lambda source: re.sub(r"(long long at\d+ =)", rf"\1 {shift} +", source)))
    assert statuses(found, claim, "race_free(k)") == ["contradicted", "inconclusive"]


RACY = {
    "two_writes": "threads 64; shared s : f32[1]; if lane == 0 { write s[0] }",
    "blocks": "threads 1; grid 1000; global g : f32[1000]; write g[bid == 777 ? 3 : bid]",
    "late": "threads 2; shared s : f32[2]; for i in 0..3000 { write s[i == 2999 ? 0 : tid] }",
    "loaded": "threads 2; shared s : u8[999]; let v in 0..999; if tid == 0 { write s[613] } else { read s[v] }",
    "tabled": "threads 2; shared s : u8[999]; if tid == 0 { write s[613] } else { read s[t[1]] }",
    "in_flight": "threads 1; shared s : f32[1]; async write s[0]; commit; read s[0]; wait 0",
    "counter": "threads 2; shared s : u32[1]; if tid == 0 { atomic s[0] } else { read s[0] }",
}
SOUND = {
    "atomics": "threads 40; shared n : u8[4]; let v in 0..4; atomic n[v]; barrier; read n[tid % 4]",
    "flags": "threads 40; shared f : u32[1]; relaxed write f[0]; atomic f[0]; relaxed read f[0]; barrier; read f[0]",
    "part_warp": "threads 40; shared s : f32[40]; write s[tid]; warp_barrier; read s[tid ^ 1]",
    "lengths": "threads 8; shared s : f32[8]; for i in 0..long[0] { write s[tid]; barrier; read s[0]; barrier }",
    "own": "threads 8; grid 9; private p : f32[2]; global g : f32[9, 8]; write p[1]; read p[1]; write g[bid, tid]",
    "copies": "threads 64; shared s : f32[32]; write s[Copies]; barrier; read s[lane]",
}
TABLES = """table t[2] in 0..999
table long[1] in 1..2**31
layout Copies = triton("#ttg.linear<{register = [], lane = [[1], [2], [4], [8], [16]], warp = [[0]], block = []}>")
"""


def kernels(bodies):
    return TABLES + "\n".join(f"kernel {name} {{ {body} }}" for name, body in bodies.items())


def test_each_kind_of_witness_is_provoked():
    found = rows(kernels(RACY))
    assert {name: found[f"race_free({name})"][:2] for name in RACY} == dict.fromkeys(RACY, ("confirmed", "race"))


def test_accesses_that_may_come_in_any_order_raise_no_alarm():
    found = rows(kernels(SOUND))
    assert {name: found[f"race_free({name})"][:2] for name in SOUND} == dict.fromkeys(SOUND, ("confirmed", "no_race"))


def test_a_race_behind_a_narrow_fence_is_inconclusive_and_an_unreached_barrier_confirms_nothing():
    found = rows("""param N in 1..=1000
    kernel narrow { threads 2; global g : f32[2]; write g[tid]; barrier(shared); read g[1 - tid] }
    kernel rare { threads 2; shared s : f32[2]; write s[tid]; if N == 999 { b: barrier } }""")
    assert found["race_free(narrow)"][:2] == ("inconclusive", "narrow_fence_hides")
    assert found["removable(rare.b)"][:2] == ("inconclusive", "barrier_unreached")


@pytest.mark.parametrize(
    "body",
    [
        "threads 32; shared s : f32[32]; read s[tid % (tid - 1)]",
        "threads 32; shared s : f32[32]; read s[tid + 1]",
        "threads 32; shared s : f32[64]; read s[tid +: 2]",
        "threads 32; shared s : f32[32]; read s[tid]; if tid < 3 { barrier }",
        "threads 32; shared s : f32[99999]; read s[tid]",
        "threads 32; grid 1, 99999; shared s : f32[32]; read s[tid]",
    ],
)
def test_a_kernel_that_could_hang_or_fault_is_never_launched(body):
    device = StandIn()
    assert rows(f"kernel k {{ {body} }}", device)["race_free(k)"].status == "not run"
    assert device.launched == []


@pytest.mark.parametrize(("target", "card"), [("h100", A100), ("h100_pcie", H100), ("mi300x", H100)])
def test_only_layouts_are_judged_on_a_card_of_another_target(target, card):
    text = "layout L : f32[64] = row_major\nkernel k { threads 64; shared s : L; write s[tid] }\nprove conflict_free(k)"
    found = rows(text, StandIn(card), target=target)
    assert {(claim.endswith("(L)"), finding.status) for claim, finding in found.items()} == {
        (True, "confirmed"),
        (False, "not run"),
    }


BANKS = """
kernel k {
  threads 32
  shared s : f32[2048]
  free: read s[tid]
  two: read s[2 * tid]
  all: read s[32 * tid]
  wide: read s[8 * tid +: 4]
  pairs: read s[tid / 2 * 4 +: 4]
  if lane < 3 { few: read s[32 * tid +: 4] }
}
prove conflict_free(k.free)
refute conflict_free(k.two)
prove conflict_ways(k.all) == 32
"""
FIGURES = {"free": 1, "two": 2, "all": 32, "wide": 2, "pairs": 1, "few": 3}


def timed(**card):
    device = StandIn(**card)
    device.on_host = lambda call: ([4] * call.outputs, [])  # the runs for races are not under test
    found = rows(BANKS, device)
    return found, {name: found[f"conflict_ways(k.{name}) == {ways}"] for name, ways in FIGURES.items()}


def test_a_card_that_follows_the_model_confirms_it_at_any_speed():
    found, figures = timed(cycles=lambda kind, width, addresses: 2 * wavefronts(addresses, width) + 0.3)
    assert {finding.status for finding in figures.values()} == {"confirmed"}
    assert [figures[name].figures["wavefronts"] for name in FIGURES] == [1, 2, 32, 8, 4, 6]
    assert statuses(found, "conflict_free(k.free)", "conflict_free(k.two)") == ["confirmed", "confirmed"]


def test_counts_under_the_floor_of_the_pipeline_are_not_told_apart():
    found, figures = timed(
        cycles=lambda kind, width, addresses: max(7 if width > 4 else 2, wavefronts(addresses, width))
    )
    assert statuses(found, "conflict_free(k.free)", "conflict_free(k.two)") == ["inconclusive", "inconclusive"]
    assert "cannot tell 1 from 2" in reason(figures["two"])
    assert (figures["all"].status, figures["few"].status) == ("confirmed", "inconclusive")


@pytest.mark.parametrize("card", [{"jitter": 0.5}, {"jitter": 3}, {"cycles": lambda *_: 5}])
def test_noise_contradicts_nothing(card):
    _, figures = timed(**card)
    assert figures["all"].status == "inconclusive"
    assert "contradicted" not in {finding.status for finding in figures.values()}


def test_joined_groups_are_within_the_model_but_a_slower_access_is_not():
    def card(change):
        return lambda kind, width, a: wavefronts(a, width) + change * (width == 16 and a[0] == a[1])

    assert timed(cycles=card(-2))[1]["pairs"][:2] == ("inconclusive", "groups_joined")
    assert timed(cycles=card(+2))[1]["pairs"][:2] == ("contradicted", "other_time")


def test_one_disturbed_measurement_contradicts_nothing():
    disturbances = iter([9])

    def cycles(kind, width, addresses):
        return wavefronts(addresses, width) + (next(disturbances, 0) if width == 16 and -1 in addresses else 0)

    assert timed(cycles=cycles)[1]["few"].status == "confirmed"
    assert next(disturbances, None) is None


def test_calibration_passes_a_card_with_the_models_banks_and_no_other():
    assert {finding.status for finding in rows(None, calibrate=True).values()} == {"confirmed"}
    narrow = rows(None, StandIn(cycles=lambda _, width, a: wavefronts(a, width, lanes=16 if width == 4 else 0)), True)
    assert statuses(narrow, "bank model: 4-byte read", "bank model: 8-byte read") == ["contradicted", "confirmed"]
    more = rows(None, StandIn(cycles=lambda _, width, a: wavefronts(a, width, banks=64)), True)
    assert "confirmed" not in {finding.status for finding in more.values()}


OCCUPANCY = """
kernel big { threads 128; registers 64; shared s : u8[100 KiB] }
kernel over { threads 128; shared s : u8[300 KiB] }
prove blocks_per_sm(big) == 2
refute fits(over)
"""


def test_the_drivers_occupancy_stands_beside_ours():
    found = rows(OCCUPANCY)
    assert statuses(found, "blocks_per_sm(big) == 2", "fits(big)", "fits(over)") == ["confirmed"] * 3
    assert "driver gives 2 blocks an SM and the model 2" in reason(found["fits(big)"])
    assert "opt-in" in reason(found["fits(big)"])
    found = rows(OCCUPANCY, StandIn(resident=lambda registers, *_: (1, registers)))
    assert found["blocks_per_sm(big) == 2"].status == "contradicted"


def test_a_kernel_compiled_with_other_registers_settles_nothing():
    found = rows("kernel k { threads 128; registers 128 }", StandIn(resident=lambda *_: (16, 32)))
    assert found["blocks_per_sm(k) == 4"][:2] == ("inconclusive", "other_registers")


def test_nothing_is_launched_after_a_fault():
    def fail(call):
        raise DeviceError("an illegal memory access")

    device = StandIn()
    device.on_host = fail
    found = rows("layout L : f32[8] = row_major", device)
    assert Counter(finding.cause for finding in found.values()) == {"driver_error": 1, "after_error": 2}
    assert len(device.launched) == 1
