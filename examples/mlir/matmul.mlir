// C = A * B for any sizes, through 16 x 16 tiles in workgroup memory.
!matrix = memref<?x?xf32, #gpu.address_space<global>>
!tile = memref<16x16xf32, #gpu.address_space<workgroup>>
#place = affine_map<()[block, thread] -> (block * 16 + thread)>

gpu.module @kernels {
  gpu.func @matmul(%A: !matrix, %B: !matrix, %C: !matrix {llvm.noalias})
      workgroup(%a: !tile, %b: !tile) kernel
      attributes {known_block_size = array<i32: 16, 16, 1>} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c16 = arith.constant 16 : index
    %zero = arith.constant 0.0 : f32
    %tx = gpu.thread_id x
    %ty = gpu.thread_id y
    %bx = gpu.block_id x
    %by = gpu.block_id y
    %row = affine.apply #place()[%by, %ty]
    %column = affine.apply #place()[%bx, %tx]
    %M = memref.dim %C, %c0 : !matrix
    %N = memref.dim %C, %c1 : !matrix
    %K = memref.dim %A, %c1 : !matrix
    %sum = scf.for %k = %c0 to %K step %c16 iter_args(%outer = %zero) -> f32 {
      %ka = arith.addi %k, %tx : index
      %kb = arith.addi %k, %ty : index
      // A transfer gives its padding for what lies past the end.
      %from_a = vector.transfer_read %A[%row, %ka], %zero : !matrix, vector<1x1xf32>
      %from_b = vector.transfer_read %B[%kb, %column], %zero : !matrix, vector<1x1xf32>
      vector.transfer_write %from_a, %a[%ty, %tx] : vector<1x1xf32>, !tile
      vector.transfer_write %from_b, %b[%ty, %tx] : vector<1x1xf32>, !tile
      gpu.barrier
      %next = affine.for %i = 0 to 16 iter_args(%inner = %outer) -> f32 {
        %left = affine.load %a[symbol(%ty), %i] : !tile
        %right = affine.load %b[%i, symbol(%tx)] : !tile
        %added = math.fma %left, %right, %inner : f32
        affine.yield %added : f32
      }
      gpu.barrier
      scf.yield %next : f32
    }
    %row_fits = arith.cmpi slt, %row, %M : index
    %column_fits = arith.cmpi slt, %column, %N : index
    %fits = arith.andi %row_fits, %column_fits : i1
    scf.if %fits {
      memref.store %sum, %C[%row, %column] : !matrix
    }
    gpu.return
  }
}
