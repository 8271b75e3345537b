"""What scripts/benchmark.py runs, each in a process of its own. A job prints one JSON object as its last line."""
