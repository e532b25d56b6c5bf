"""Count how often each bound fails, on problems whose true risk is known exactly.

    python -m experiments.coverage [--repetitions N] [--out FILE]

Exits with 1 if a certified or conditional bound fails significantly more often than δ, or if a
control, which breaks a condition on purpose, does not. docs/evidence.md explains the columns.
"""

import sys

from experiments.coverage.problems import PROBLEMS, RESULT
from experiments.coverage.violations import main

if __name__ == "__main__":
    sys.exit(main(PROBLEMS, RESULT))
