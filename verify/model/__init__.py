"""Immutable data: expressions, layouts, kernels, schedules and claims."""
