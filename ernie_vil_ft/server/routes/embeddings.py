"""`POST /v1/embeddings`, in the form of OpenAI's API."""

# FastAPI reads the annotations at run time, so on Python 3.9 they need Optional and Union.
import base64
from typing import Literal, Optional, Union

from fastapi import APIRouter
from pydantic import BaseModel, Field, field_validator
from typing_extensions import TypedDict

from ernie_vil_ft.core.errors import Diagnostics, problem
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.formats.results.common import Warned, warned
from ernie_vil_ft.jobs.encode import run_encode_images
from ernie_vil_ft.server.limits import Rejection, require_few_files, require_short_texts
from ernie_vil_ft.server.responses import JsonResponse
from ernie_vil_ft.server.service import Service
from ernie_vil_ft.server.uploads import Uploads


class EmbeddingsRequest(BaseModel):
    """OpenAI's request, with `modality` added."""

    input: Union[str, list[str]] = Field(description="Texts, or for images data: URIs. Token ids are not taken.")
    model: Optional[str] = Field(None, description="Any name: the server has one model.")
    modality: Literal["text", "image"] = "text"
    encoding_format: Optional[Literal["float", "base64"]] = "float"
    dimensions: Optional[int] = Field(None, description="Only the model's own width.")

    @field_validator("input", mode="before")
    @classmethod
    def _require_strings(cls, value: object) -> object:
        """One problem for a list of token ids. pydantic would build one for each id, and there may be millions."""
        if isinstance(value, list) and not all(isinstance(item, str) for item in value):
            fault = problem(
                "embedding-input-not-text",
                "The input has items that are not strings. Another model's token ids mean nothing to this one.",
                fix="send the texts themselves.",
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


def embeddings_routes(service: Service) -> APIRouter:
    """The route that encodes texts and images."""
    router = APIRouter()

    @router.post("/v1/embeddings", response_model=EmbeddingsResponse)
    def embeddings(request: EmbeddingsRequest) -> JsonResponse:
        """A unit vector for each input. One unreadable image fails the request, since vectors go by position."""
        diagnostics = Diagnostics()
        inputs = _checked_inputs(request, service, diagnostics)
        tokens = 0
        if request.modality == "image":
            vectors = _encode_images(inputs, service, diagnostics)
        else:
            encoder = service.model.encoder(diagnostics, captions=inputs)
            vectors = encoder.embed_texts(inputs)
            tokens = sum(len(encoder.tokens(text)) for text in inputs)
        response: EmbeddingsResponse = {
            "object": "list",
            "data": [_embedding(index, vector, request.encoding_format) for index, vector in enumerate(vectors)],
            "model": service.model_name,
            "usage": Usage(prompt_tokens=tokens, total_tokens=tokens),
            **warned(diagnostics.warnings),
        }
        return JsonResponse(response)

    return router


def _checked_inputs(request: EmbeddingsRequest, service: Service, diagnostics: Diagnostics) -> list[str]:
    inputs = [request.input] if isinstance(request.input, str) else request.input
    if not inputs or not all(text.strip() for text in inputs):
        diagnostics.error("embedding-input-empty", "The input, or a part of it, is empty.", fix="send a text in each.")
    if request.modality == "image":
        require_few_files(len(inputs), service.limits)
    elif any(text.startswith("data:image/") for text in inputs):
        diagnostics.error(
            "image-sent-as-text",
            "The input has an image's data: URI, which would be read as a text.",
            fix='add "modality": "image" to the request.',
        )
    else:
        require_short_texts(inputs, service.limits)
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
    return inputs


def _encode_images(uris: list[str], service: Service, diagnostics: Diagnostics) -> Vectors:
    with Uploads(service.limits) as uploads:
        pictures = []
        for index, uri in enumerate(uris):
            with diagnostics.collecting():
                pictures.append(uploads.from_data_uri(uri, index))
        diagnostics.raise_problems()
        return run_encode_images(service.model, pictures)


def _embedding(index: int, vector: Vectors, encoding_format: Optional[str]) -> Embedding:
    if encoding_format == "base64":
        encoded = base64.b64encode(vector.astype("<f4").tobytes()).decode()
        return Embedding(object="embedding", index=index, embedding=encoded)
    return Embedding(object="embedding", index=index, embedding=vector.tolist())
