"""The oracle's decisions."""
