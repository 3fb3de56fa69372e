"""Turns what other compilers print into the model."""
