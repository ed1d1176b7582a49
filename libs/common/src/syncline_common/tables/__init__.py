"""What the scheduler and the executors share about a task of many tables. Nothing here needs a server."""
