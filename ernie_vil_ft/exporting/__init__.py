"""Writes and checks an export or a blend."""
