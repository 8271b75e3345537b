"""Search indexes: building one, keeping it up to date, and searching it."""
