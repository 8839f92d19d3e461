"""Compilation, threads and progress: what every layer may use."""
