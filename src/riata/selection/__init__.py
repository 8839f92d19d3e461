"""Choosing among models: folds, metrics, rules and comparisons."""
