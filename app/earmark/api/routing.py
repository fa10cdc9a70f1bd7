"""Routes that check the key first. FastAPI reads a body before it runs any dependency."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import Depends, Path, Request, Response
from fastapi.routing import APIRoute
from starlette.types import Message

from earmark.api.uploads import Upload
from earmark.registry.names import NAME
from earmark.serving.service import Service

MAX_JSON_BYTES = 1 << 16

Handler = Callable[[Request], Coroutine[Any, Any, Response]]


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


TheService = Annotated[Service, Depends(_service)]
Name = Annotated[str, Path(pattern=f"^{NAME}$", examples=["starter"])]
Number = Annotated[int, Path(ge=1, examples=[1])]


class UserRoute(APIRoute):
    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()

        async def check_then_handle(request: Request) -> Response:
            await request.app.state.access.require_user(request.scope)
            return await handle(request)

        return check_then_handle


class AdminRoute(APIRoute):
    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()

        async def check_then_handle(request: Request) -> Response:
            await request.app.state.access.require_admin(request.scope)
            return await handle(await _as_json(request) if self.body_field else request)

        return check_then_handle


async def _as_json(request: Request) -> Request:
    """With its body bounded, and taken as JSON whatever it is called: `curl -d` says "form"."""
    async with Upload(request.app.state.service, MAX_JSON_BYTES, "a JSON body") as upload:
        body = (await upload.read_without_slot(request)).read()

    async def receive() -> Message:
        return {"type": "http.request", "body": body}

    return Request({**request.scope, "headers": [(b"content-type", b"application/json")]}, receive)
