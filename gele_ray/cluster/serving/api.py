"""The HTTP interface of a served export: its routes, limits and errors.

Each object in a request is read by itself, and only in the model's columns.
"""

import gc
import json
from collections.abc import Awaitable, Callable, Sequence
from types import GenericAlias
from typing import Any

from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.security import HTTPBearer
from fastapi.security.utils import get_authorization_scheme_param
from pydantic import BaseModel, ConfigDict, Field, create_model
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import ClientDisconnect

from gele_ray import __version__
from gele_ray.cluster.serving.access import Access
from gele_ray.common.errors import InputError
from gele_ray.data.readers.fields import joined_rows
from gele_ray.data.readers.nested import ABSENT, field_in
from gele_ray.data.readers.text_columns import cells_of
from gele_ray.export.predictor import Answer, added_columns
from gele_ray.inference.export import Export
from gele_ray.task.decision import Decision
from gele_ray.task.inputs import ONE_TEXT, Inputs, is_nested

MAX_TEXTS, MAX_BODY_BYTES = 1000, 8 << 20  # of one request
MAX_WAITING_TEXTS, MAX_WAITING_CHARACTERS = 4 * MAX_TEXTS, 4 * MAX_BODY_BYTES  # of one replica
_NO_TOKEN = Access()
_ERRORS: dict[int | str, dict[str, Any]] = {
    401: {"description": "The server has a token, and the request lacks it"},
    413: {"description": f"Over {MAX_TEXTS:,} texts, or a body of over {MAX_BODY_BYTES >> 20} MiB"},
    422: {"description": "Not the right JSON, or a text that the model cannot take"},
    503: {"description": "Too much is waiting. Try again later"},
}
_COLUMNS: dict[str, dict[str, Any]] = {
    "number": {"description": "A number. A string is read as in a file, such as 1,234.50"},
    "category": {
        "description": "A category, which may be new to the model",
        "type": ["string", "number", "boolean", "null"],
    },
    "date": {"description": "A date, such as 2024-03-31 or 2024-03-31T14:05:00Z"},
}
FORM = 'Send JSON such as {"texts": ["a text", "another"]}, as Content-Type: application/json.'


class Texts(BaseModel):
    model_config = ConfigDict(extra="forbid")

    texts: list[Any] = Field(
        description="Each is a text, null, or an object with the columns that the study read.",
        examples=[["a text", "another"]],
    )


def api_of(
    export: Export,
    answer: Callable[[list[str]], Awaitable[list[Answer]]],
    access: Access = _NO_TOKEN,
) -> FastAPI:
    classes, columns, inputs = export.classes, export.text_columns, export.inputs
    origin, names = export.about["origin"], added_columns(export.decision, classes).names
    api = FastAPI(title="A text classifier", version=__version__, redoc_url=None)
    api.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)
    api.exception_handler(InputError)(_refusal)
    waiting_texts = waiting_characters = 0

    def is_admitted(request: Request) -> bool:
        scheme, token = get_authorization_scheme_param(request.headers.get("Authorization"))
        return access.admits(token if scheme.lower() == "bearer" else None)

    # The route reads its own body, as FastAPI would parse it before the token is checked.
    body = {
        "required": True,
        "content": {"application/json": {"schema": _request_schema(inputs)}},
    }

    @api.post(
        "/predict",
        response_model=_response_model(export.decision, classes),
        responses=_ERRORS,
        openapi_extra={"requestBody": body},
        dependencies=[Depends(HTTPBearer(auto_error=False))] if access.token_hash else [],
    )
    async def predict(request: Request) -> JSONResponse:
        """Gives one prediction for each text, in order."""
        nonlocal waiting_texts, waiting_characters
        if not is_admitted(request):
            wanted = "Send the server's token, as the header Authorization: Bearer TOKEN."
            raise HTTPException(401, wanted, headers={"WWW-Authenticate": "Bearer"})
        kind = request.headers.get("Content-Type", "").partition(";")[0].strip().lower()
        if not kind.endswith(("/json", "+json")):  # any web page may send plain text or a form
            raise InputError(FORM)
        try:
            texts = _texts_in(await request.body(), columns, inputs)
        except ClientDisconnect:
            raise InputError("The request ended before its body did.") from None
        # A request's own size does not count, or small ones could keep a large one out.
        if waiting_texts >= MAX_WAITING_TEXTS or waiting_characters >= MAX_WAITING_CHARACTERS:
            busy = f"The model is overloaded: {waiting_texts:,} texts are waiting. Try again."
            raise HTTPException(503, busy, headers={"Retry-After": "1"})
        characters = sum(map(len, texts))
        waiting_texts += len(texts)
        waiting_characters += characters
        try:
            answers = await answer(texts) if texts else []
        finally:
            waiting_texts -= len(texts)
            waiting_characters -= characters
        return JSONResponse({"predictions": [dict(zip(names, a, strict=False)) for a in answers]})

    @api.get("/health")
    async def health(request: Request) -> dict[str, Any]:
        """Answers once the model is loaded. It says which one only to those who may predict."""
        if not is_admitted(request):  # such as a load balancer
            return {"status": "ok"}
        model = {name: origin[name] for name in ("model", "study", "run_id")}
        return {"status": "ok", **model, "classes": classes}

    @api.get("/", include_in_schema=False)
    async def home() -> RedirectResponse:
        return RedirectResponse("docs")

    return api


async def _refusal(request: Request, error: InputError) -> JSONResponse:
    status = 413 if isinstance(error, TooManyTextsError) else 422
    return JSONResponse({"detail": str(error).encode(errors="replace").decode()}, status)


def _request_schema(inputs: Inputs) -> dict[str, Any]:
    schema = Texts.model_json_schema()
    if inputs.is_one_text:
        return schema
    fields = {name: {"type": ["string", "null"]} for name in inputs.text_names}
    for column in inputs.columns:
        fields[column.name] = {"type": ["string", "number", "null"]} | _COLUMNS[column.kind]
    schema["properties"]["texts"] |= {
        "description": f"Each gives {inputs}, with null for an empty one.",
        "items": {"type": "object", "properties": fields, "required": inputs.names},
        "examples": [[inputs.example()]],
    }
    return schema


def _response_model(decision: Decision, classes: Sequence[Any]) -> type[BaseModel]:
    def answer_type(one_label: type) -> Any:
        return decision.task.answer_type(one_label, lambda item: GenericAlias(list, item))

    kinds: dict[str, Any] = {
        "predicted": answer_type(type(classes[0])) | None,
        "confidence": answer_type(float) | None,
        "unfamiliar": float | None,
    }
    fields = {name: kinds[name] for name in added_columns(decision, classes).names}
    prediction: Any = create_model("Prediction", **fields)
    return create_model("Predictions", predictions=list[prediction])


class TooManyTextsError(InputError):
    pass


def _texts_in(body: bytes, columns: Sequence[str], inputs: Inputs = ONE_TEXT) -> list[str]:
    # The parser holds up every other request, and collecting as it goes can treble its time.
    gc.disable()
    try:
        if inputs.is_one_text:
            return _texts(_items(body), columns)
        rows = [(f"text {n}", cells_of(item, inputs, n)) for n, item in enumerate(_items(body), 1)]
        return [text for row in rows for text in joined_rows([row], inputs, "The request")]
    finally:
        gc.enable()


def _parsed(body: bytes) -> Any:
    try:
        return json.loads(body)
    except ValueError:  # Python refuses to convert a number of thousands of digits
        return json.loads(body, parse_int=str)


def _items(body: bytes) -> list[Any]:
    try:
        document = _parsed(body)
    except ValueError as error:
        raise InputError(f"JSON decode error: {error}. {FORM}") from None
    except RecursionError:
        raise InputError(f"The JSON is nested too deeply to be parsed. {FORM}") from None
    if not isinstance(document, dict) or "texts" not in document:
        raise InputError(f"texts: Field required. {FORM}")
    items = document.pop("texts")
    if document:
        raise InputError(f"{next(iter(document))[:100]}: Extra inputs are not permitted. {FORM}")
    if not isinstance(items, list):
        raise InputError(f"texts: Input should be a valid list. {FORM}")
    if len(items) > MAX_TEXTS:
        raise TooManyTextsError(f"{len(items):,} texts are over the limit of {MAX_TEXTS:,}.")
    return items


def _texts(items: list[Any], columns: Sequence[str]) -> list[str]:
    are_rows, texts = bool(items) and isinstance(items[0], dict), []
    for number, item in enumerate(items, start=1):
        if not isinstance(item, dict if are_rows else str | None):
            wanted = "an object, as the first is" if are_rows else "a string or null"
            raise InputError(f"Text {number} must be {wanted}.")
        fields = _fields(item, columns, number) if isinstance(item, dict) else [("text", item)]
        inputs = Inputs.of_texts(name for name, _ in fields)
        values = inputs.values(cell for _, cell in fields)
        texts.append(inputs.text(values, "The request", f"text {number}"))
    return texts


def _fields(row: dict[str, Any], columns: Sequence[str], number: int) -> list[tuple[str, Any]]:
    """The names and values of the study's columns; or, if the row has none of those, in `text`."""
    fields = []
    for column in columns or ["text"]:
        if (value := field_in(row, column)) is ABSENT and "," in column:  # as in --text A,B
            fields += [(part, field_in(row, part)) for part in column.split(",")]
        else:
            fields.append((column, value))
    missing = [name for name, value in fields if value is ABSENT]
    if len(missing) == len(fields) and (value := field_in(row, "text")) is not ABSENT:
        fields = [("text", value)]
    elif missing:
        raise InputError(
            f"The model reads {' + '.join(repr(name) for name, _ in fields)}, and text {number} "
            f"has no {' or '.join(map(repr, missing))}. For an empty one, give null."
        )
    for name, value in fields:
        if is_nested(value):
            raise InputError(
                f"In text {number}, {name!r} must be a string, a number, a list of strings or null."
            )
    return fields
