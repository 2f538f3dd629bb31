"""`python -m undue` is the `undue` command."""

import sys

from undue.cli import main

if __name__ == "__main__":
    sys.exit(main())
