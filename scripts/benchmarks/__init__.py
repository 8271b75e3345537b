"""The rows of scripts/benchmark.py, and their runner. Each public method of a module's `Benchmark` is a part."""
