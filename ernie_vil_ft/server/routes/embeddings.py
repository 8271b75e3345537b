"""`POST /v1/embeddings` and `GET /v1/models`, in the form of OpenAI's API."""

# FastAPI reads the annotations at run time, so on Python 3.9 they need Optional and Union.
import asyncio
import base64
import json
import time
from collections.abc import AsyncIterator
from typing import Any, Literal, Optional, Union

import numpy as np
from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field, field_validator
from typing_extensions import TypedDict

from ernie_vil_ft.core.errors import Diagnostics, problem
from ernie_vil_ft.core.parallel import batched
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.formats.results.common import Warned, warned
from ernie_vil_ft.jobs.encode import run_encode_images
from ernie_vil_ft.server.bodies import SEND_TEXTS
from ernie_vil_ft.server.limits import Limits, Rejection, require_few_files, require_few_texts, require_short_texts
from ernie_vil_ft.server.responses import JsonResponse, as_json
from ernie_vil_ft.server.service import Service
from ernie_vil_ft.server.uploads import Uploads

_VECTORS_A_CHUNK = 16
_ABOUT_INPUT = (
    'Texts, or objects: {"text": TEXT}, {"image": URI} or {"image_url": {"url": URI}}, each with a data: URI. '
    "Token ids are not taken."
)
Item = Union[str, dict[str, Any]]


class EmbeddingsRequest(BaseModel):
    """OpenAI's request, with `modality` added."""

    input: Union[Item, list[Item]] = Field(description=_ABOUT_INPUT)
    model: Optional[str] = Field(None, description="Any name: the server has one model.")
    modality: Literal["text", "image"] = Field("text", description="What the strings of `input` are.")
    encoding_format: Optional[Literal["float", "base64"]] = "float"
    dimensions: Optional[int] = Field(None, description="Only the model's own width.")

    @field_validator("input", mode="before")
    @classmethod
    def _require_no_token_ids(cls, value: object) -> object:
        """One problem for a list of token ids. pydantic would build one for each id."""
        if isinstance(value, list) and not all(isinstance(item, (str, dict)) for item in value):
            fault = problem(
                "embedding-input-not-text",
                "The input has items that are not strings. Another model's token ids mean nothing to this one.",
                fix=SEND_TEXTS,
            )
            raise Rejection(422, [fault])
        return value


class Embedding(TypedDict):
    """A unit vector: a list, or little-endian float32 in base64."""

    object: Literal["embedding"]
    index: int
    embedding: Union[list[float], str]


class Usage(TypedDict):
    """The tokens that the model read. An image counts as none."""

    prompt_tokens: int
    total_tokens: int


class EmbeddingsResponse(Warned):
    """OpenAI's response, with our warnings added."""

    object: Literal["list"]
    data: list[Embedding]
    model: str
    usage: Usage


class ServedModel(TypedDict):
    """`created` is when the server started, in Unix time."""

    object: Literal["model"]
    id: str
    created: int
    owned_by: str


class ModelsResponse(TypedDict):
    """OpenAI's list of models."""

    object: Literal["list"]
    data: list[ServedModel]


def embeddings_routes(service: Service) -> APIRouter:
    """The route that encodes texts and images, and the one by which clients find the model's name."""
    router = APIRouter()
    started = int(time.time())

    @router.get("/v1/models", response_model=ModelsResponse)
    async def models() -> JsonResponse:
        """The one model that is served."""
        served = ServedModel(object="model", id=service.model_name, created=started, owned_by="ernie-ft")
        return JsonResponse(ModelsResponse(object="list", data=[served]))

    @router.post("/v1/embeddings", response_model=EmbeddingsResponse)
    def embeddings(request: EmbeddingsRequest) -> Response:
        """A unit vector for each input. One unreadable image fails the request, since vectors go by position."""
        diagnostics = Diagnostics()
        texts, uris = _texts_and_uris(request, service.limits)
        _check(request, texts, uris, service, diagnostics)
        encoder = service.model.encoder(diagnostics, captions=list(texts.values()))
        vectors = np.empty((len(texts) + len(uris), encoder.embed_dim), np.float32)
        if uris:
            vectors[list(uris)] = _encode_images(uris, service, diagnostics)
        if texts:
            vectors[list(texts)] = encoder.embed_texts(list(texts.values()))
        tokens = sum(len(encoder.tokens(text)) for text in texts.values())
        rest = {
            "model": service.model_name,
            "usage": Usage(prompt_tokens=tokens, total_tokens=tokens),
            **warned(diagnostics.warnings),
        }
        if len(vectors) > _VECTORS_A_CHUNK:
            chunks = _json_chunks(vectors, request.encoding_format, as_json(rest))
            return StreamingResponse(chunks, media_type="application/json")
        data = [_embedding(index, vector, request.encoding_format) for index, vector in enumerate(vectors)]
        return JsonResponse({"object": "list", "data": data, **rest})

    return router


def _texts_and_uris(request: EmbeddingsRequest, limits: Limits) -> tuple[dict[int, str], dict[int, str]]:
    """The texts and the images' URIs, each by its place in the input."""
    items = request.input if isinstance(request.input, list) else [request.input]
    found: dict[str, dict[int, str]] = {"text": {}, "image": {}}
    for index, item in enumerate(items):
        if isinstance(item, str):
            found[request.modality][index] = item
        else:
            modality, content = _content_of(item, index)
            found[modality][index] = content
    require_few_files(len(found["image"]), limits)
    require_few_texts(len(found["text"]), limits.texts)
    return found["text"], found["image"]


def _content_of(item: dict[str, Any], index: int) -> tuple[str, str]:
    """The modality of an object of the input, with its text or its URI."""
    given = [(key, content) for key, content in item.items() if key != "type" and content is not None]
    if len(given) == 1:
        ((key, content),) = given
        if key == "image_url" and isinstance(content, dict):
            content = content.get("url")
        if key == "text" and isinstance(content, str):
            return "text", content
        if key in ("image", "image_url") and isinstance(content, str):
            return "image", content
    fault = problem(
        "embedding-object-unknown",
        "input[{index}] is an object that does not hold one text or one image.",
        fix='give each object one of the keys "text", "image" and "image_url".',
        index=index,
    )
    raise Rejection(422, [fault])


def _check(
    request: EmbeddingsRequest, texts: dict[int, str], uris: dict[int, str], service: Service, diagnostics: Diagnostics
) -> None:
    contents = [*texts.values(), *uris.values()]
    if not contents or not all(content.strip() for content in contents):
        diagnostics.error("embedding-input-empty", "The input, or a part of it, is empty.", fix="send a text in each.")
    if any(text.startswith("data:image/") for text in texts.values()):
        diagnostics.error(
            "image-sent-as-text",
            "The input has an image's data: URI, which would be read as a text.",
            fix='add "modality": "image" to the request.',
        )
    else:
        require_short_texts([texts.get(index, "") for index in range(len(contents))], service.limits)
    embed_dim = service.model.encoder(diagnostics).embed_dim
    if request.dimensions not in (None, embed_dim):
        diagnostics.error(
            "dimensions-fixed",
            "dimensions is {dimensions}, and this model's vectors have {embed_dim}.",
            fix="leave it out.",
            dimensions=request.dimensions,
            embed_dim=embed_dim,
        )
    diagnostics.raise_problems()


def _encode_images(uris: dict[int, str], service: Service, diagnostics: Diagnostics) -> Vectors:
    with Uploads(service.limits) as uploads:
        pictures = []
        for index, uri in uris.items():
            with diagnostics.collecting():
                pictures.append(uploads.from_data_uri(uri, index))
        diagnostics.raise_problems()
        return run_encode_images(service.model, pictures)


async def _json_chunks(vectors: Vectors, encoding_format: Optional[str], rest: bytes) -> AsyncIterator[bytes]:
    """The vectors as `data`, and then the keys of `rest`. Built whole, it would take 20 times their memory."""
    before = b'{"object": "list", "data": ['
    for indices in batched(range(len(vectors)), _VECTORS_A_CHUNK):
        rows = [json.dumps(_embedding(index, vectors[index], encoding_format)) for index in indices]
        yield before + ", ".join(rows).encode()
        before = b", "
        await asyncio.sleep(0)  # Others get their turn.
    yield b"], " + rest.removeprefix(b"{")


def _embedding(index: int, vector: Vectors, encoding_format: Optional[str]) -> Embedding:
    if encoding_format == "base64":
        encoded = base64.b64encode(vector.astype("<f4").tobytes()).decode()
        return Embedding(object="embedding", index=index, embedding=encoded)
    return Embedding(object="embedding", index=index, embedding=vector.tolist())
