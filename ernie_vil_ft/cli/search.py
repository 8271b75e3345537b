"""`ernie-ft search`."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from ernie_vil_ft.cli.options import PATH, device_option, index_model_option
from ernie_vil_ft.cli.terminal import Terminal, json_option, run_job
from ernie_vil_ft.core.messages import phrase
from ernie_vil_ft.settings.defaults import DEFAULT_INDEX


@click.command()
@click.argument("text", required=False)
@click.option("--image", type=PATH, help="Search with this image or video, in place of a text.")
@click.option("--queries", type=PATH, help="Search with each text of this file: a .txt of one a line, or a table.")
@click.option("--index", type=PATH, default=DEFAULT_INDEX, show_default=True, help="What embed wrote.")
@click.option("--top", default=10, show_default=True, help="Matches to show.")
@click.option("--among", type=click.Choice(["images", "texts"]), help="Left out: images, if the index has any.")
@click.option("--html", type=PATH, help="Write a page of thumbnails to this file.")
@click.option("--csv", type=PATH, help="Write a row for each match to this file.")
@click.option("--encoding", help="The encoding of --queries, such as big5: found if left out.")
@index_model_option
@device_option
@json_option
def search(
    text: str | None,
    image: Path | None,
    queries: Path | None,
    index: Path,
    model: str | None,
    device: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """List the best matches of an index for a text, an image, or each text of a file."""

    def job() -> Mapping[str, Any]:
        from ernie_vil_ft.jobs.search import Query, SearchOptions, run_search
        from ernie_vil_ft.report.console.predictions import search_summary

        terminal = Terminal()
        query = Query(text=text, image=image, file=queries)
        options = SearchOptions(**flags)
        result = run_search(index, query, options, model=model, device=device, observer=terminal)
        terminal.note(search_summary(result, html=options.html, csv=options.csv))
        return result

    run_job(phrase("search"), as_json, job)
