"""Finds the public data sets that the examples read."""

import argparse
from pathlib import Path

DEFAULT_FOLDER = Path(__file__).resolve().parents[2] / "shared" / "data"


def data_file(name: str, description: str) -> Path:
    """The file `name`, in the folder given on the command line."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", nargs="?", type=Path, default=DEFAULT_FOLDER)
    file = parser.parse_args().folder / name
    if not file.is_file():
        parser.error(f"{file} is missing: give the folder that holds {name} (see docs/lars-en.md)")
    return file
