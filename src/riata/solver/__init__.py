"""Exact solutions of batches of penalised problems."""
