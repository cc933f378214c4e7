"""The project that `swarm demo` grows: a C compiler, its tasks, and scripts that stand in for agents."""
