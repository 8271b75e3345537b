"""The page, and what it needs to know of the server."""

# FastAPI reads the annotations at run time, so on Python 3.9 they need Optional.
from dataclasses import asdict
from pathlib import Path
from typing import Literal, Optional

import jinja2
from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import HTMLResponse
from typing_extensions import TypedDict

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.server.page_text import page_text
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
    encodes_text: bool
    takes_min_precision: bool
    sure_probability: float
    index: Optional[IndexCounts]
    limits: dict[str, int]


def page_routes(service: Service) -> APIRouter:
    """The routes that need no work. They run on the event loop, so they answer while every thread is busy."""
    router = APIRouter()
    templates = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    html = templates.from_string((_FOLDER / "index.html").read_text(encoding="utf-8")).render(text=page_text())
    assets = {path.name: path.read_bytes() for path in _FOLDER.iterdir() if path.suffix in _MEDIA_TYPES}
    server_info = _describe(service)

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
        return JsonResponse(server_info)

    return router


def _describe(service: Service) -> ServerInfo:
    counts = None
    if service.index:
        counts = IndexCounts(pictures=service.index.count("images"), texts=service.index.count("texts"))
    return ServerInfo(
        model=service.model_name,
        embed_dim=service.model.encoder(Diagnostics()).embed_dim,
        classes=[ClassName(label=known.label, name=known.name) for known in service.model.description.classes],
        encodes_text=service.encodes_text,
        takes_min_precision=bool(service.model.description.trust and service.model.description.trust.answers),
        sure_probability=SURE_PROBABILITY,
        index=counts,
        limits=asdict(service.limits),
    )
