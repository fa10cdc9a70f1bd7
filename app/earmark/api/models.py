"""What there is to classify with. Listings come from memory, so they outlast the database."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request
from fastapi.responses import HTMLResponse

from earmark.api.routing import Name, Number, TheService, UserRoute
from earmark.api.waiting import refresh
from earmark.errors import NotFound
from earmark.registry.records import Key, Model, Models, ShadowReport, VersionDetails
from earmark.serving import shadows

# Anyone may have written a report, so it runs no script, loads nothing and has no origin.
REPORT_POLICY = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:"

router = APIRouter(route_class=UserRoute, tags=["Models"])


def _key(request: Request) -> Key | None:
    return getattr(request.state, "api_key", None)


async def _allowed_name(request: Request, name: Name) -> str:
    if key := _key(request):
        key.check_use(name)
    return name


AllowedName = Annotated[str, Depends(_allowed_name)]


@router.get("/models")
async def list_models(request: Request, service: TheService) -> Models:
    """Every model that the key may use, with its versions, aliases, labels and metrics."""
    await refresh(pool := service.pool)
    key = _key(request)
    models = [
        model for model in pool.snapshot.models.values() if not key or key.may_use(model.name)
    ]
    return Models(default=pool.default.reference, models=models)


@router.get("/models/{name}")
async def get_model(service: TheService, name: AllowedName) -> Model:
    await refresh(service.pool)
    return service.pool.snapshot.model(name)


@router.get("/models/{name}/shadows")
def get_shadows(request: Request, service: TheService, name: AllowedName) -> list[ShadowReport]:
    """How often each shadow has agreed with its alias on this server, and where it has not."""
    return shadows.reports(service.pool.snapshot.model(name), request.app.state.metrics.collect())


@router.get("/models/{name}/versions/{version}")
def get_version(service: TheService, name: AllowedName, version: Number) -> VersionDetails:
    """With its manifest: the network, the preprocessing, all metrics and the provenance."""
    record = service.registry.snapshot().version(name, version)
    return VersionDetails(**dict(record), manifest=service.registry.manifest(record))


@router.get("/models/{name}/versions/{version}/report", response_class=HTMLResponse)
def get_report(service: TheService, name: AllowedName, version: Number) -> HTMLResponse:
    """The training report, one self-contained page."""
    record = service.registry.snapshot().version(name, version)
    if not record.has_report:
        raise NotFound(f"{record} has no report. `earmark train` makes one.", code="no_report")
    headers = {"Content-Security-Policy": REPORT_POLICY, "X-Content-Type-Options": "nosniff"}
    return HTMLResponse(service.registry.report(record), headers=headers)
