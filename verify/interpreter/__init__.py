"""Runs a spec on concrete values, with no solver. Every witness is replayed here."""
