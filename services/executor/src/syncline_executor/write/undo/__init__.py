"""Puts back what a run has written: its parts, the last one first."""
