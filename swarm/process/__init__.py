"""The only place that starts or stops a process."""
