"""Batches, the loss and the Trainer subclass."""

# Paddle must be set up before any module here imports it.
import ernie_vil_ft.model  # noqa: F401
