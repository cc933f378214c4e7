"""Slots, and running a job in one."""
