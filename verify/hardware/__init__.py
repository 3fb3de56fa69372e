"""Targets as data, with the rules for banks and occupancy that read them."""
