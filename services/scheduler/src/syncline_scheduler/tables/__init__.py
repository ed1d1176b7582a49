"""Tasks of many tables: their checks, their runs, and how the API shows those."""
