"""Asks Triton for the bank conflicts of one access to a swizzled 128x64 f16 tile."""

from triton._C.libtriton import gluon_ir, ir
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language._semantic import GluonSemantic

context = ir.context()
ir.load_dialects(context)
builder = gluon_ir.GluonOpBuilder(context, "sm90")
module = builder.create_module()
module.set_attr("ttg.target", builder.get_string_attr("cuda:90"))
function = builder.get_or_insert_function(module, "f", builder.get_function_ty([], []), "public", False)
module.push_back(function)
builder.set_insertion_point_to_start(function.add_entry_block())  # the query finds the target from here
semantic = GluonSemantic(builder)
registers = gl.distributed_type(gl.float16, [128, 64], gl.BlockedLayout([1, 8], [4, 8], [4, 1], [1, 0]))
shared = gl.shared_memory_descriptor_type(gl.float16, [128, 64], gl.SwizzledSharedLayout(8, 1, 8, [1, 0]), [128, 64])
assert semantic.bank_conflicts(registers, shared) == 0
