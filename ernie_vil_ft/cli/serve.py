"""`ernie-ft serve`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import click

from ernie_vil_ft.cli.options import PATH, device_option, index_model_option
from ernie_vil_ft.cli.terminal import Terminal, json_option, run_job
from ernie_vil_ft.core.messages import phrase


@click.command()
@index_model_option
@click.option("--index", type=PATH, help="What embed wrote, to search it too.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", default=8000, show_default=True, help="0 takes a free one.")
@click.option("--api-key", envvar="ERNIE_FT_API_KEY", help="The key that requests must carry; or set ERNIE_FT_API_KEY.")
@click.option("--no-api-key", is_flag=True, help="Let other machines call it with no key.")
@click.option("--allow-host", multiple=True, help="A name by which a proxy reaches it. Repeatable.")
@device_option
@json_option
def serve(as_json: bool, **flags: Any) -> None:
    """Serve a model over HTTP, with a page to try it in."""

    def job() -> Mapping[str, Any]:
        from ernie_vil_ft.server.run import ServeOptions, run_serve

        return run_serve(ServeOptions(**flags), Terminal())

    run_job(phrase("serve"), as_json, job)
