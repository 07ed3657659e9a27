"""The HTTP interface of a served export: its routes, limits and errors."""

from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from pydantic import BaseModel, ConfigDict, Field, create_model
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from gele_ray import __version__
from gele_ray.common.errors import InputError
from gele_ray.data.readers.text_columns import texts_of
from gele_ray.export.prediction_writers import added_columns
from gele_ray.export.predictor import Answer
from gele_ray.inference.export import Export

MAX_TEXTS, MAX_BODY_BYTES = 1000, 8 << 20  # of one request
MAX_WAITING_TEXTS, MAX_WAITING_CHARACTERS = 4 * MAX_TEXTS, 4 * MAX_BODY_BYTES  # of one replica
_FORM = 'Send JSON such as {"texts": ["a text", "another"]}, as Content-Type: application/json.'
_ERRORS: dict[int | str, dict[str, Any]] = {
    413: {"description": f"Over {MAX_TEXTS:,} texts, or a body of over {MAX_BODY_BYTES >> 20} MiB"},
    422: {"description": "Not the right JSON, or a text that the model cannot take"},
    503: {"description": "Too much is waiting. Try again later"},
}


class Texts(BaseModel):
    model_config = ConfigDict(extra="forbid")

    texts: list[Any] = Field(
        description="Each is a text, null, or an object with the columns that the study read.",
        examples=[["a text", "another"]],
    )


def api_of(export: Export, answer: Callable[[list[str]], Awaitable[list[Answer]]]) -> FastAPI:
    origin, names = export.about["origin"], added_columns(export.decision).names
    api = FastAPI(title="A text classifier", version=__version__, redoc_url=None)
    api.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)
    api.exception_handler(RequestValidationError)(_malformed)
    waiting_texts = waiting_characters = 0

    @api.post("/predict", response_model=_response_model(export), responses=_ERRORS)
    async def predict(body: Texts) -> JSONResponse:
        """Gives one prediction for each text, in order."""
        nonlocal waiting_texts, waiting_characters
        texts = _checked_texts(body.texts, export)
        if waiting_texts >= MAX_WAITING_TEXTS or waiting_characters >= MAX_WAITING_CHARACTERS:
            busy = f"The model is overloaded: {waiting_texts:,} texts are waiting. Try again."
            raise HTTPException(503, busy, headers={"Retry-After": "1"})
        characters = sum(map(len, texts))
        waiting_texts += len(texts)
        waiting_characters += characters
        try:
            answers = await answer(texts) if texts else []
        except InputError as error:
            raise HTTPException(422, str(error)) from None
        finally:
            waiting_texts -= len(texts)
            waiting_characters -= characters
        return JSONResponse({"predictions": [dict(zip(names, a, strict=False)) for a in answers]})

    @api.get("/health")
    async def health() -> dict[str, Any]:
        """Answers once the model is loaded, and says which one it is."""
        model = {name: origin[name] for name in ("model", "study", "run_id")}
        return {"status": "ok", **model, "classes": export.classes}

    @api.get("/", include_in_schema=False)
    async def home() -> RedirectResponse:
        return RedirectResponse("docs")

    return api


def _checked_texts(given: list[Any], export: Export) -> list[str]:
    if len(given) > MAX_TEXTS:
        raise HTTPException(413, f"{len(given):,} texts are over the limit of {MAX_TEXTS:,}.")
    are_rows = bool(given) and isinstance(given[0], dict)
    for number, item in enumerate(given, start=1):
        if not isinstance(item, dict if are_rows else str | None):
            wanted = "an object, as the first is" if are_rows else "a string or null"
            raise HTTPException(422, f"Text {number} must be {wanted}.")
    try:
        return list(texts_of(given, export.text_columns, export.classes))
    except InputError as error:
        raise HTTPException(422, str(error).encode(errors="replace").decode()) from None


async def _malformed(request: Request, error: RequestValidationError) -> JSONResponse:
    """Names the first fault. FastAPI's own answer would quote the whole body."""
    first = error.errors()[0]
    place = ".".join(map(str, first["loc"]))[:100].encode(errors="replace").decode()
    return JSONResponse({"detail": f"{place}: {first['msg']}. {_FORM}"}, 422)


def _response_model(export: Export) -> type[BaseModel]:
    several = export.decision.task.multi_label
    kinds: dict[str, Any] = {
        "predicted": (list[str] if several else str) | None,
        "confidence": (list[float] if several else float) | None,
        "unfamiliar": float | None,
    }
    fields = {name: kinds[name] for name in added_columns(export.decision).names}
    prediction: Any = create_model("Prediction", **fields)
    return create_model("Predictions", predictions=list[prediction])
