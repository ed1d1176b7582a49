"""Keeps links true. Other people empty, reload and renumber a destination, and other tasks write to it."""
