"""JSON responses, and the one form that every error takes."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from typing_extensions import TypedDict

from ernie_vil_ft.core.cancelling import Cancelled
from ernie_vil_ft.core.errors import InputError, Problem, problem
from ernie_vil_ft.core.messages import message, some, translations_of
from ernie_vil_ft.core.text import shortened
from ernie_vil_ft.server.limits import Rejection

# The language in which the page shows the request that is being answered. Other clients name none.
PAGE_LANGUAGE: ContextVar[str | None] = ContextVar("page_language", default=None)
# The commands' messages name the model and the index by their paths. A client gets only the last part of each.
PRIVATE_PATHS: ContextVar[Sequence[str]] = ContextVar("private_paths", default=())

_MAX_PROBLEMS = 20
_KEYS_OF_MESSAGES = ("problems", "error", "warnings", "warning_details", "translations")
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error", 500: "server_error"}
# As nginx logs it. Nobody receives it.
_CLIENT_HAS_LEFT = 499


class ErrorSummary(TypedDict):
    """The first problem with its fix, where OpenAI's clients look for it."""

    message: str
    type: str
    code: str


class ErrorResponse(TypedDict):
    """`problems` is what the commands print with --json."""

    problems: list[Problem]
    error: ErrorSummary


class JsonResponse(JSONResponse):
    """A result as the commands print it: in English. For the page, `translations` is added."""

    def render(self, content: Any) -> bytes:
        return as_json(content)


def as_json(content: Mapping[str, Any]) -> bytes:
    """The body of a JsonResponse."""
    shown = dict(content)
    language = PAGE_LANGUAGE.get()
    if language:
        shown["translations"] = _translations_in(content, language)
    for key in _KEYS_OF_MESSAGES:
        if key in shown:
            shown[key] = _without_private_paths(shown[key])
    # A path that is not UTF-8 holds surrogates, and their backslash form is valid JSON.
    return json.dumps(shown, ensure_ascii=False).encode("utf-8", "backslashreplace")


def _without_private_paths(value: Any) -> Any:
    if isinstance(value, dict):
        return {_without_private_paths(key): _without_private_paths(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_without_private_paths(item) for item in value]
    if isinstance(value, str):
        for path in PRIVATE_PATHS.get():
            value = value.replace(path, Path(path).name)
    return value


def _translations_in(content: Mapping[str, Any], language: str) -> dict[str, str]:
    """Each warning and each sentence of a problem in `language`, by its English."""
    sentences = list(content.get("warnings", []))
    for fault in content.get("problems", []):
        sentences += [fault["what"], fault["detail"], fault["fix"]]
    return {sentence: translations_of(sentence).get(language, sentence) for sentence in sentences}


def error_response(status: int, problems: Sequence[Problem], headers: Mapping[str, str] | None = None) -> JsonResponse:
    """The response for a request that failed."""
    first = problems[0]
    fix = message("fix-line", "Fix: {fix}", fix=first.fix).text
    error_type = _ERROR_TYPES.get(status, "invalid_request_error")
    content = {
        "problems": [asdict(fault) for fault in problems[:_MAX_PROBLEMS]],
        "error": ErrorSummary(message=f"{first.what} {fix}", type=error_type, code=first.code),
    }
    return JsonResponse(content, status, dict(headers or {}))


def add_error_handlers(app: FastAPI) -> None:
    """Give our own errors and the framework's the same form."""

    @app.exception_handler(InputError)
    async def wrong_input(request: Request, error: InputError) -> JsonResponse:
        return error_response(400, error.problems)

    @app.exception_handler(Cancelled)
    async def cancelled(request: Request, error: Cancelled) -> Response:
        return Response(status_code=_CLIENT_HAS_LEFT)

    @app.exception_handler(RequestValidationError)
    async def wrong_fields(request: Request, error: RequestValidationError) -> JsonResponse:
        return error_response(422, [_field_problem(fault) for fault in error.errors()[:_MAX_PROBLEMS]])

    @app.exception_handler(HTTPException)
    async def rejected(request: Request, error: HTTPException) -> JsonResponse:
        if isinstance(error, Rejection):
            return error_response(error.status_code, error.problems, error.headers)
        fault = problem(
            "request-not-understood",
            "{method} {path}: {cause}.",
            fix="see /openapi.json for the routes and what they take.",
            method=request.method,
            path=request.scope["path"],
            cause=str(error.detail).rstrip("."),
        )
        return error_response(error.status_code, [fault], error.headers)

    @app.exception_handler(Exception)
    async def failed(request: Request, error: Exception) -> JsonResponse:
        # The framework raises the error again after this, and uvicorn logs its traceback.
        fault = problem(
            "server-failed", "The server failed ({kind}).", fix="see the server's log.", kind=type(error).__name__
        )
        return error_response(500, [fault])


async def require_known_parameters(request: Request) -> None:
    """Turn away a parameter that the route would ignore: a misspelt filter must not look as if it had been applied."""
    route = request.scope["route"].dependant
    for given, known in ((request.query_params, route.query_params), (await request.form(), route.body_params)):
        names = [field.alias for field in known]
        if unknown := [shortened(name) for name in given if name not in names]:
            fault = problem(
                "request-parameter-unknown",
                "This route does not take {names} there.",
                fix="see /openapi.json for what this route takes.",
                names=some(unknown),
            )
            raise Rejection(422, [fault])


def _field_problem(fault: Mapping[str, Any]) -> Problem:
    return problem(
        "request-field-invalid",
        "{field}: {cause}.",
        fix="see /openapi.json for what this route takes.",
        field=".".join(map(str, fault["loc"])),
        cause=fault["msg"],
    )
