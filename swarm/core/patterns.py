"""Path patterns, by the rules of .gitignore."""

from collections.abc import Callable
from functools import lru_cache

from pathspec import GitIgnoreSpec


@lru_cache(maxsize=1024)
def matcher(patterns: tuple[str, ...]) -> Callable[[str], bool]:
    """Raises ValueError for a pattern that git would not accept."""
    return GitIgnoreSpec.from_lines(patterns).match_file
