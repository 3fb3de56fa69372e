"""Decides whether a formula can be true: no, yes at a point, or unknown with the reason."""
