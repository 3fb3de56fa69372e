"""MLIR's own lowerings say what views, transfers and affine operations mean: they must change no answer."""

import pytest
from iree.compiler import ir, passmanager

from tests.importers.mlir.support import check, kernel, summary
from tests.importers.mlir.test_kernels import CASES, RACE

PASSES = (
    "func.func(iree-codegen-vector-transfer-lowering), affine-expand-index-ops, expand-strided-metadata,"
    " fold-memref-alias-ops, lower-affine, canonicalize"
)

# The passes make invalid MLIR of the first two, and of the last a `vector.load` that leaves its row.
LEFT_OUT = ("transposed mask", "mask around a transfer", "gather past a row")
NAMES = [name for name, (answer, *_) in CASES.items() if answer in (RACE, 0, 1, 2)]


def lowered(text):
    """Each load that nothing uses is printed, and each allocation's address, so that no access is dead."""
    with ir.Context(), ir.Location.unknown():
        module = ir.Module.parse(text)
        found = []
        module.operation.walk(lambda op: found.append(op) or ir.WalkResult.ADVANCE)
        for op in found:
            if op.name.endswith(("load", "read", "gather")) and not list(op.result.uses):
                ir.Operation.create("vector.print", operands=[op.result], ip=ir.InsertionPoint.after(op))
            elif op.name == "memref.alloc":
                with ir.InsertionPoint.after(op):
                    name, index = "memref.extract_aligned_pointer_as_index", ir.IndexType.get()
                    ir.Operation.create(
                        "vector.print", operands=[ir.Operation.create(name, [index], [op.result]).result]
                    )
        passmanager.PassManager.parse(f"builtin.module({PASSES})").run(module.operation)
        return str(module)


@pytest.mark.parametrize("name", [name for name in NAMES if not any(part in name for part in LEFT_OUT)])
def test_the_answer_survives(name):
    answer, *parts = CASES[name]
    assert summary(check(lowered(kernel(*parts)))) == answer
