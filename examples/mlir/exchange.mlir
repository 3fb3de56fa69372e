// Each thread writes a global cell and a workgroup cell, and then reads its mirror's.
!cells = memref<64xf32, #gpu.address_space<global>>
!tile = memref<64xf32, #gpu.address_space<workgroup>>

func.func @exchange(%x: f32, %cells: !cells {llvm.noalias}, %out: !cells {llvm.noalias}) {
  %c63 = arith.constant 63 : index
  %me = gpu.thread_id x
  %mirror = arith.subi %c63, %me : index
  %tile = memref.alloc() : !tile
  memref.store %x, %cells[%me] : !cells
  gpu.barrier
  memref.store %x, %tile[%me] : !tile
  gpu.barrier memfence [#gpu.address_space<workgroup>]
  %near = memref.load %tile[%mirror] : !tile
  %far = memref.load %cells[%mirror] : !cells
  %sum = arith.addf %near, %far : f32
  memref.store %sum, %out[%me] : !cells
  return
}
