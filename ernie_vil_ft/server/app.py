"""Puts the routes, the gate and the error handlers together."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from typing import Any

import anyio.to_thread
from fastapi import Depends, FastAPI

from ernie_vil_ft import __version__
from ernie_vil_ft.index.previews import Previews
from ernie_vil_ft.media.budget import DECODING
from ernie_vil_ft.server.access import Access
from ernie_vil_ft.server.gate import OPEN_PATHS, Gate
from ernie_vil_ft.server.responses import ErrorResponse, add_error_handlers, require_known_parameters
from ernie_vil_ft.server.routes.embeddings import embeddings_routes
from ernie_vil_ft.server.routes.page import page_routes
from ernie_vil_ft.server.routes.predict import predict_routes
from ernie_vil_ft.server.routes.search import THUMBNAIL_SIDES, entry_routes, search_routes
from ernie_vil_ft.server.service import Service

# Enough to fill batches. Other requests wait.
_REQUESTS_AT_WORK = 16


def create_app(service: Service, access: Access) -> FastAPI:
    """The ASGI application."""
    previews = {size: Previews(side) for size, side in THUMBNAIL_SIDES.items()}

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        anyio.to_thread.current_default_thread_limiter().total_tokens = _REQUESTS_AT_WORK
        with ExitStack() as stack:
            stack.enter_context(DECODING.resized(service.limits.decoding_bytes))
            for maker in previews.values():
                stack.enter_context(maker)
            yield

    app = FastAPI(
        title="ernie-ft",
        version=__version__,
        lifespan=lifespan,
        dependencies=[Depends(service.begin_request)],
        responses={"4XX": {"model": ErrorResponse, "description": "What is wrong with the request."}},
        # These two pages load their scripts from the internet.
        docs_url=None,
        redoc_url=None,
    )
    app.include_router(page_routes(service))
    strict = [Depends(require_known_parameters)]
    app.include_router(predict_routes(service), dependencies=strict)
    app.include_router(embeddings_routes(service))
    app.include_router(search_routes(service), dependencies=strict)
    app.include_router(entry_routes(service, previews), dependencies=strict)
    add_error_handlers(app)
    app.add_middleware(Gate, access=access, limits=service.limits, private_paths=service.private_paths)
    if access.api_key:
        schema = _with_key(app.openapi())
        app.openapi = lambda: schema  # type: ignore[method-assign]
    return app


def _with_key(schema: dict[str, Any]) -> dict[str, Any]:
    """The gate checks the key, so FastAPI does not know of it."""
    schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path, operations in schema["paths"].items():
        if path not in OPEN_PATHS:
            for operation in operations.values():
                operation["security"] = [{"key": []}]
    return schema
