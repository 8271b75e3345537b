"""The flags of commands that use a trained model."""

import click

from ernie_vil_ft.core.train_settings import DEFAULT_OUTPUT

model_option = click.option(
    "--model", "--model-name-or-path", "model", default=DEFAULT_OUTPUT, show_default=True, help="Model folder or name."
)
device_option = click.option("--device", help="cpu, gpu or gpu:N: found if left out.")
