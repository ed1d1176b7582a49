"""Compares what the destination holds with what it should hold. A repair is the usual run that follows."""
