"""Start-up, recovery, supervision and shutdown."""
