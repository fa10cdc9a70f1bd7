"""The web application, put together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi_offline import FastAPIOffline
from prometheus_client import REGISTRY
from starlette.routing import Route, WebSocketRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from earmark.api import admin, health, models, openapi
from earmark.api.access import Access
from earmark.api.classify import Classify
from earmark.api.console import add_console
from earmark.api.embed import Embed
from earmark.api.huggingface import HuggingFace
from earmark.api.logs import Log
from earmark.api.middleware import RequestMiddleware
from earmark.api.problems import translate_framework_errors
from earmark.api.stream import Stream
from earmark.api.supervisor import SupervisorLink
from earmark.serving.service import Service


def create_app(
    service: Service, log: Log, supervisor: SupervisorLink | None, bound_to: str
) -> ASGIApp:
    """The app closes the service when it shuts down."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        service.close()

    access = Access(service.settings, service.pool, bound_to)
    uploads: dict[str, ASGIApp] = {
        "/classify": Classify(service, access),
        "/embed": Embed(service, access),
        "/huggingface": HuggingFace(service, access),
    }
    app = FastAPIOffline(  # /docs shares an origin with the console's keys: no script from a CDN
        title="Earmark",
        version=version("earmark"),
        description=openapi.DESCRIPTION,
        lifespan=lifespan,
        routes=[
            *(Route(path, upload, methods=["POST"]) for path, upload in uploads.items()),
            WebSocketRoute("/stream", Stream(service, access)),
        ],
        generate_unique_id_function=lambda route: route.name,
        separate_input_output_schemas=False,
        redirect_slashes=False,  # a redirect would have a client upload everything twice
        redoc_url=None,
        static_url="/docs/files",
        swagger_ui_parameters={"tryItOutEnabled": True, "validatorUrl": None},
    )
    app.state.service, app.state.access = service, access
    app.state.metrics = supervisor or REGISTRY
    app.state.pool_states = supervisor.states if supervisor else lambda: [service.pool.state()]
    app.state.readiness = health.Readiness(service)
    for router in (models.router, admin.router, health.router, health.probes):
        app.include_router(router)
    add_console(app)
    app.openapi = cache(partial(openapi.document, app))  # type: ignore[method-assign]

    translate_framework_errors(app)
    app.add_middleware(RequestMiddleware, log=log)
    direct = {("POST", path): RequestMiddleware(upload, log) for path, upload in uploads.items()}

    async def route(scope: Scope, receive: Receive, send: Send) -> None:
        """Uploads have no use for the framework's own layers, and so go past them."""
        target = direct.get((scope.get("method", ""), scope.get("path", "")), app)
        await target(scope, receive, send)

    if not access.origins:
        return route
    return CORSMiddleware(
        route,
        allow_origins=access.origins,
        allow_methods=["*"],
        allow_headers=["*"],
        expose_headers=["Retry-After", "X-Request-ID"],
    )
