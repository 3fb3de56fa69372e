"""Asks tensor-layouts whether a swizzled 1024x1024 tile is bijective."""

from tensor_layouts import Layout, Swizzle, compose
from tensor_layouts.analysis import is_bijective

assert is_bijective(compose(Swizzle(3, 3, 7), Layout((1024, 1024), (1024, 1))))
