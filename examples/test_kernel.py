"""Proofs as a part of a kernel's own tests.

pytest examples/test_kernel.py
"""

from itertools import product
from pathlib import Path

import pytest

import verify

SPEC = Path(__file__).parent.parent / "specs" / "cp_async_gemm.lay"


def tile_offset(row: int, column: int) -> int:
    """Stands for the formula that your code generator puts into the kernel."""
    return row * 32 + (column ^ (row // 2 % 4 * 8))


@pytest.mark.parametrize("stages", [3, 4])
def test_the_pipeline_is_safe(stages: int) -> None:
    report = verify.Spec.from_file(SPEC, overrides={"STAGES": stages}).check()
    assert report.ok, str(report)
    assert report["shared_bytes(gemm) == STAGES * 16 KiB"].value == stages * 16384


def test_the_kernel_uses_the_layout_that_was_proved() -> None:
    tile = verify.Spec.from_file(SPEC).layout("Tile")
    for row, column in product(*map(range, tile.shape)):
        assert tile_offset(row, column) == tile(row, column)
