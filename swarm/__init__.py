"""Many coding agents on one git repository, behind a reviewer and a gated merge queue."""

__version__ = "0.1.0"
