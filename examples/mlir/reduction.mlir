// Each block sums its share of the input, by halves. The last barrier is not needed.
!array = memref<?xf32, #gpu.address_space<global>>
!sums = memref<256xf32, #gpu.address_space<workgroup>>

func.func @reduce(%in: !array, %out: !array {llvm.noalias})
    attributes {gpu.known_block_size = array<i32: 256, 1, 1>} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c128 = arith.constant 128 : index
  %c256 = arith.constant 256 : index
  %zero = arith.constant 0.0 : f32
  %me = gpu.thread_id x
  %first = gpu.global_id x
  %blocks = gpu.grid_dim x
  %stride = arith.muli %blocks, %c256 : index
  %length = memref.dim %in, %c0 : !array
  %sums = memref.alloc() : !sums
  %own = scf.for %i = %first to %length step %stride iter_args(%sum = %zero) -> f32 {
    %value = memref.load %in[%i] : !array
    %added = arith.addf %sum, %value : f32
    scf.yield %added : f32
  }
  memref.store %own, %sums[%me] : !sums
  %end = scf.for %round = %c0 to %c8 step %c1 iter_args(%half = %c128) -> index {
    gpu.barrier
    %active = arith.cmpi ult, %me, %half : index
    scf.if %active {
      %partner = arith.addi %me, %half : index
      %left = memref.load %sums[%me] : !sums
      %right = memref.load %sums[%partner] : !sums
      %both = arith.addf %left, %right : f32
      memref.store %both, %sums[%me] : !sums
    }
    %next = arith.shrui %half, %c1 : index
    scf.yield %next : index
  }
  gpu.barrier
  %leader = arith.cmpi eq, %me, %c0 : index
  scf.if %leader {
    %total = memref.load %sums[%c0] : !sums
    memref.atomic_rmw addf %total, %out[%c0] : (f32, !array) -> f32
  }
  return
}
