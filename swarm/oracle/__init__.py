"""Differential testing: a candidate against a reference."""
