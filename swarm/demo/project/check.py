"""Compares the compiler with recorded results: ./python check.py [NAME ...]

NAME stands for cases/NAME.c and cases/NAME.expected. Without names, all cases run.
"""

import sys
from pathlib import Path

from minic import CompileError, Fault, run

CASES = Path(__file__).parent / "cases"


def mismatch(name: str) -> str | None:
    try:
        status, output = run((CASES / f"{name}.c").read_text("latin-1"))
        expected = (CASES / f"{name}.expected").read_bytes()
    except CompileError as error:
        return f"cases/{name}.c:{error.line}: error: {error}"
    except (Fault, OSError) as error:
        return f"cases/{name}.c: error: {error}"
    actual = b"exit %d\n%s" % (status, output)
    return None if actual == expected else f"cases/{name}.c: error: expected {expected!r}, got {actual!r}"


def main(names: list[str]) -> int:
    names = names or sorted(case.stem for case in CASES.glob("*.c"))
    failures = [failure for name in names if (failure := mismatch(name))]
    print(*failures, f"{len(names) - len(failures)} of {len(names)} cases pass", sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
