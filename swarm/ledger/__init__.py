"""Durable state, as commits on one ref."""
