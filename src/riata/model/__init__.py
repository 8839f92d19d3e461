"""The fitted model that every method ends in, and its file."""

from riata.model.file import load
from riata.model.fitted import Model

__all__ = ["Model", "load"]
