"""The `ernie-ft` command: the only package that prints or exits."""
