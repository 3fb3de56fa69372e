"""MLIR kernels as the model. Only `parsing` needs IREE's Python bindings."""
