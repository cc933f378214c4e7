"""Models, errors, and every decision as a pure function. No I/O."""
