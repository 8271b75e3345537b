"""The page, and what it needs to know of the server."""

from dataclasses import asdict
from pathlib import Path
from typing import Literal, Optional

import jinja2
from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import HTMLResponse
from typing_extensions import TypedDict

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.messages import Text, phrase
from ernie_vil_ft.server.responses import JsonResponse
from ernie_vil_ft.server.service import Service
from ernie_vil_ft.tasks.calibration import SURE_PROBABILITY

_FOLDER = Path(__file__).parents[1] / "page"
# Not `mimetypes`: on Windows it asks the registry, which often calls a script plain text.
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


class Health(TypedDict):
    """The server answers only once its model is loaded."""

    status: Literal["ok"]


class ClassName(TypedDict):
    """A trained class: its folder's name, and what the prompts call it."""

    label: str
    name: str


class IndexCounts(TypedDict):
    """`pictures` counts images and videos."""

    pictures: int
    texts: int


class ServerInfo(TypedDict):
    """What is served, and under which limits."""

    model: str
    embed_dim: int
    classes: list[ClassName]
    has_tags: bool
    encodes_text: bool
    takes_min_precision: bool
    sure_probability: float
    index: Optional[IndexCounts]
    limits: dict[str, float]


def page_routes(service: Service) -> APIRouter:
    """The routes that need no work. They run on the event loop, so they answer while every thread is busy."""
    router = APIRouter()
    templates = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    html = templates.from_string((_FOLDER / "index.html").read_text(encoding="utf-8")).render(text=page_text())
    assets = {path.name: path.read_bytes() for path in _FOLDER.iterdir() if path.suffix in _MEDIA_TYPES}

    @router.get("/", response_class=HTMLResponse)
    async def page() -> HTMLResponse:
        """The page."""
        return HTMLResponse(html)

    @router.get("/page/{name}", include_in_schema=False)
    async def asset(name: str) -> Response:
        if name not in assets:
            raise HTTPException(404)
        return Response(assets[name], media_type=_MEDIA_TYPES[Path(name).suffix])

    @router.get("/health", response_model=Health)
    async def health() -> JsonResponse:
        """200 once the model is loaded."""
        return JsonResponse(Health(status="ok"))

    @router.get("/info", response_model=ServerInfo)
    async def info() -> JsonResponse:
        """The model's classes, the size of the index, and the limits."""
        return JsonResponse(_describe(service))

    return router


def _describe(service: Service) -> ServerInfo:
    counts = None
    if service.index:
        counts = IndexCounts(pictures=service.index.count("images"), texts=service.index.count("texts"))
    return ServerInfo(
        model=service.model_name,
        embed_dim=service.model.encoder(Diagnostics()).embed_dim,
        classes=[ClassName(label=known.label, name=known.name) for known in service.model.description.classes],
        has_tags=service.model.description.has_tags,
        encodes_text=service.encodes_text,
        takes_min_precision=bool(service.model.description.trust and service.model.description.trust.answers),
        sure_probability=SURE_PROBABILITY,
        index=counts,
        limits=asdict(service.limits),
    )


def page_text() -> dict[str, dict[str, str]]:
    """The sentences in each language, by the names that the page uses."""
    return {name: {"en": str(text), **text.translations} for name, text in _sentences().items()}


def _sentences() -> dict[str, Text]:
    return {
        "needs_script": phrase("This page needs JavaScript."),
        "connecting": phrase("Connecting…"),
        "unreachable": phrase("The server does not answer."),
        "server_busy": phrase("The server could not answer just now."),
        "refused": phrase("The server cannot do this. Please tell whoever runs it."),
        "too_large": phrase("This file is over the limit of {limit} MiB."),
        "file_gone": phrase("This file can no longer be read. Choose it again."),
        "comma": phrase(", "),
        "retry": phrase("Try again"),
        "no_preview": phrase("No preview"),
        "drop_here": phrase("Drop photos here"),
        # The key
        "key_title": phrase("This server needs an API key"),
        "key_hint": phrase("Enter the key that it was started with. It is kept until you close this tab."),
        "key_wrong": phrase("That is not the key."),
        "key_submit": phrase("Continue"),
        # Classify
        "classify": phrase("Classify"),
        "add_photos": phrase("Add photos"),
        "add_photos_hint": phrase("Drop them here, paste them, or click to choose"),
        "labels": phrase("Try your own labels"),
        "labels_example": phrase("Two or more: 苹果、香蕉"),
        "not_applied": phrase("Not in use yet. Press Enter."),
        "try_labels": phrase("Apply"),
        "reset_labels": phrase("Use the trained classes"),
        "precision": phrase("Mark as unsure"),
        "below_score": phrase("Below a score of {percent}%"),
        "below_precision": phrase("Below {percent}% precision"),
        "classes_note": phrase("Chooses among {count} classes"),
        "tags_note": phrase("Gives any of {count} tags"),
        "no_tag": phrase("No tag"),
        "own_labels_note": phrase("Picks the nearest of your {count} labels, even if none fits"),
        "too_few_labels": phrase("Type two or more labels."),
        "no_classes_note": phrase("This model has no classes of its own. Type two or more labels."),
        "classifying": phrase("Classifying…"),
        "no_answer": phrase("No answer yet."),
        "others": phrase("The other {count}"),
        "unsure": phrase("Unsure"),
        "unknown": phrase("None of these"),
        "unknown_hint": phrase("This photo is unlike those that the model was trained on."),
        "remove": phrase("Remove"),
        "remove_all": phrase("Remove all"),
        # Search
        "search": phrase("Search"),
        "no_search": phrase("This address is of a search, and this server has nothing to search."),
        "search_example": phrase("Describe a photo, or drop one here"),
        "photo_search_only": phrase("This model searches by photo only"),
        "search_by_photo": phrase("Search by a photo"),
        "among": phrase("What to search"),
        "among_images": phrase("Photos"),
        "among_texts": phrase("Texts"),
        "searching": phrase("Searching…"),
        "all_pictures": phrase("All photos"),
        "all_products": phrase("All products"),
        "all_texts": phrase("All texts"),
        "browsing_note": phrase("{count} of {total}"),
        "results_for": phrase("Results for “{words}”"),
        "results_note": phrase("The nearest {count}, best first"),
        "no_match": phrase("Nothing matches."),
        "no_match_filtered": phrase("Nothing matches with these filters."),
        "show_nearest": phrase("Show the nearest anyway"),
        "nearest_note": phrase("Nothing matches well. These are the nearest."),
        "photo_missing": phrase("This search was by a photo, which an address cannot hold."),
        "choose_photo": phrase("Choose the photo"),
        "product_gone": phrase("The product in this address is no longer here."),
        "similar_to": phrase("More like {name}"),
        "find_similar": phrase("More like this"),
        "show_all": phrase("Show all"),
        "show_more": phrase("Show more"),
        "video": phrase("Video"),
        "narrow_down": phrase("There are more. Search or filter to see them."),
        # Filters
        "filters": phrase("Filters"),
        "any_value": phrase("Any"),
        "at_least": phrase("min"),
        "at_most": phrase("max"),
        "remove_filter": phrase("Remove the filter {filter}"),
        "clear_filters": phrase("Remove the filters"),
        "filter_gone": phrase("A filter in this address does not fit the catalog as it is now."),
        # The enlarged picture
        "previous": phrase("Previous"),
        "next": phrase("Next"),
        "close": phrase("Close"),
        "path": phrase("Path"),
        "similarity": phrase("Similarity"),
    }
