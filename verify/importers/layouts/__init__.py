"""The layouts that Triton, CuTe and IREE print. docs/compilers.md says what each means."""
