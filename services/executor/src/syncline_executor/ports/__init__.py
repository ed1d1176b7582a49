"""What a run has of the world outside. `host/stored.py` plugs in MongoDB and the bus, and `run/in_memory.py` memory."""
