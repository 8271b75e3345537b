"""`POST /predict`."""

# FastAPI reads the annotations at run time, so on Python 3.9 they need Optional.
from typing import Annotated, Optional

from fastapi import APIRouter, File, Form, UploadFile

from ernie_vil_ft.core.prompts import split_labels
from ernie_vil_ft.formats.results.predictions import PredictResult
from ernie_vil_ft.jobs.predict import PredictOptions, run_predict
from ernie_vil_ft.server.limits import (
    Limits,
    require_few_files,
    require_few_texts,
    require_short_texts,
    require_small_top,
)
from ernie_vil_ft.server.responses import JsonResponse
from ernie_vil_ft.server.service import Service
from ernie_vil_ft.server.uploads import Uploads

_ABOUT_LABELS = "Names to choose among: one field with commas, or a field for each name."


def predict_routes(service: Service) -> APIRouter:
    """The route that classifies uploads."""
    router = APIRouter()

    @router.post("/predict", response_model=PredictResult)
    def predict(
        files: Annotated[list[UploadFile], File(description="Images or videos.")],
        labels: Annotated[list[str], Form(description=_ABOUT_LABELS)] = [],  # noqa: B006  FastAPI copies it.
        top: Annotated[int, Form(description="Classes to give for each file.")] = PredictOptions.top,
        min_precision: Annotated[Optional[float], Form(description="Adds `accepted`, as --min-precision does.")] = None,
    ) -> JsonResponse:
        """The best classes for each file, as `ernie-ft predict --json` prints them. `path` is the file's name."""
        require_few_files(len(files), service.limits)
        require_small_top(top, service.limits)
        names = _label_names(labels, service.limits)
        require_few_texts(len(names or []), service.limits.labels)
        require_short_texts(names or [], service.limits)
        options = PredictOptions(labels=names, top=top, min_precision=min_precision)
        with Uploads(service.limits) as uploads:
            pictures = [uploads.from_file(file) for file in files]
            return JsonResponse(run_predict(service.model, pictures, options))

    return router


def _label_names(fields: list[str], limits: Limits) -> Optional[list[str]]:
    """One field is split as --labels is. Of several, each is a name, and may hold commas."""
    if not any(fields):
        return None
    if len(fields) == 1:
        if len(fields[0]) > limits.labels * (limits.text_characters + 1):
            require_short_texts(fields, limits)  # It cannot be within the limits, and its parts could take gigabytes.
        return split_labels(fields[0])
    return fields
