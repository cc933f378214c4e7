"""Rendering for people."""
