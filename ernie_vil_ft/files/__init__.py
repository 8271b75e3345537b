"""Safe writing, walking folders, and reading text as people save it."""
