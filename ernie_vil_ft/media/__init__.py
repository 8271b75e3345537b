"""Decoding, and the one preprocessing."""
