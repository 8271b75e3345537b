"""What every other package shares: errors, messages, progress, signals and vectors."""
