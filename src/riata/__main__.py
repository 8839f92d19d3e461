"""`python -m riata` is the `riata` command."""

from riata.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
