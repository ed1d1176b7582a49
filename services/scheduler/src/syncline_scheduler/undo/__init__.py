"""Undoing a run."""
