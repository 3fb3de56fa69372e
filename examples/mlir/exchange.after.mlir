module {
  func.func @exchange(%arg0: f32, %arg1: memref<64xf32, #gpu.address_space<global>> {llvm.noalias}, %arg2: memref<64xf32, #gpu.address_space<global>> {llvm.noalias}) {
    %c63 = arith.constant 63 : index
    %thread_id_x = gpu.thread_id x
    %0 = arith.subi %c63, %thread_id_x : index
    %alloc = memref.alloc() : memref<64xf32, #gpu.address_space<workgroup>>
    memref.store %arg0, %arg1[%thread_id_x] : memref<64xf32, #gpu.address_space<global>>
    memref.store %arg0, %alloc[%thread_id_x] : memref<64xf32, #gpu.address_space<workgroup>>
    gpu.barrier memfence [#gpu.address_space<workgroup>]
    %1 = memref.load %alloc[%0] : memref<64xf32, #gpu.address_space<workgroup>>
    %2 = memref.load %arg1[%0] : memref<64xf32, #gpu.address_space<global>>
    %3 = arith.addf %1, %2 : f32
    memref.store %3, %arg2[%thread_id_x] : memref<64xf32, #gpu.address_space<global>>
    return
  }
}

