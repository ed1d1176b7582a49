"""Ready reports and lists of a hosted system: each is its columns, its key, and a function that fetches its records."""
