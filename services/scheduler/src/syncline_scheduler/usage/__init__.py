"""What a workspace uses of its limits, and what its tasks store."""
