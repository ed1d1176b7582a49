"""`write_back`: stores each record's outcome in its source."""
