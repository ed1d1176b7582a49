"""Tells an OpenLineage receiver of runs. Events are stored first, so no run waits for the receiver."""
