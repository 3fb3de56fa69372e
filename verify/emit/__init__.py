"""Turns layouts and buffer offsets into C++ and Python, from the trees that the solver reads."""
