"""What each command prints with --json, and what its Python function returns. docs/json.md lists the keys."""
