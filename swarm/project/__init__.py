"""Reading what the user wrote: swarm.toml and task files."""
