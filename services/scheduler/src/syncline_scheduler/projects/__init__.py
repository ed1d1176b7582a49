"""Keeps a project's files and the edits that are made in the console from overwriting each other."""
