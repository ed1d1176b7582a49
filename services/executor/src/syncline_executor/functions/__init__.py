"""Users' Python functions. They run in a process of their own: `child`, `calling` and `shapes`."""
