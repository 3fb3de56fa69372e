"""Lowers a checked spec to CUDA, runs it, and holds what the device shows against what was proved."""
