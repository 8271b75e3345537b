"""The commands `embed` and `search`."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from ernie_vil_ft.cli.options import (
    PATH,
    device_option,
    index_model_option,
    optional_paths_argument,
    output_option,
    precision_option,
)
from ernie_vil_ft.cli.terminal import Terminal, json_option, run_job
from ernie_vil_ft.core.messages import phrase
from ernie_vil_ft.core.names import Precision
from ernie_vil_ft.settings.defaults import DEFAULT_INDEX


@click.command()
@optional_paths_argument
@output_option(DEFAULT_INDEX, "The index: a folder, or a file that ends in .arrow.")
@index_model_option
@click.option("--overwrite", is_flag=True, help="Replace the index, with ./output as the model unless one is named.")
@click.option("--prune", is_flag=True, help="Also remove the rows whose files cannot be reached. Needs no PATHS.")
@click.option("--among", type=click.Choice(["images", "texts"]), help="What to index of a table: its images, if any.")
@click.option("--image-column", help="The column of a table that names its pictures: found if left out.")
@click.option("--image-dir", type=PATH, help="Where those pictures are: beside the table if left out.")
@click.option("--encoding", help="The encoding of text files and tables, such as big5: found if left out.")
@click.option("--image-features", type=PATH, help="Also write upstream's feature file of the images.")
@click.option("--text-features", type=PATH, help="The same for the texts.")
@precision_option
@device_option
@json_option
def embed(
    paths: tuple[Path, ...],
    output: Path,
    model: str | None,
    precision: Precision | None,
    device: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Encode images, videos or texts into an index to search.

    PATHS are images, videos, folders of them, files of texts, or tables. Run it again, and only what changed is
    encoded.
    """

    def job() -> Mapping[str, Any]:
        from ernie_vil_ft.jobs.embed import EmbedOptions, model_for_embedding, run_embed
        from ernie_vil_ft.report.console.predictions import embed_summary

        terminal = Terminal()
        options = EmbedOptions(**flags)
        loaded = model_for_embedding(
            output, options.overwrite, name=model, device=device, precision=precision, observer=terminal
        )
        result = run_embed(loaded, paths, output, options)
        terminal.note(embed_summary(result))
        return result

    run_job(phrase("embed"), as_json, job)


@click.command()
@click.argument("text", required=False)
@click.option("--image", type=PATH, help="Search with this image or video, in place of a text.")
@click.option("--queries", type=PATH, help="Search with each text of this file: a .txt of one a line, or a table.")
@click.option("--index", type=PATH, default=DEFAULT_INDEX, show_default=True, help="What embed wrote.")
@click.option("--top", default=10, show_default=True, help="Matches to show.")
@click.option("--among", type=click.Choice(["images", "texts"]), help="Left out: images, if the index has any.")
@click.option("--where", multiple=True, help="Keep the rows of a catalog that pass, as in 'price<=10'. Repeatable.")
@click.option("--group-by", metavar="COLUMN", help="Give only the best row for each value of this column.")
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
