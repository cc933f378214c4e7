"""One small adapter for each agent CLI."""
