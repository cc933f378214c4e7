"""Deciding what each command sees in the sandbox, and giving it a home folder of its own."""
