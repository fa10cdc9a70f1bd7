"""Changing the registry. A change is answered once every worker has followed it."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, ConfigDict, Field

from earmark.api.routing import AdminRoute, Name, Number, TheService
from earmark.api.schemas import BINARY, upload_body
from earmark.api.uploads import Upload
from earmark.api.waiting import follow
from earmark.comparison import compare
from earmark.model import archive
from earmark.registry.names import MAX_REASON_CHARACTERS, NAME, PRODUCTION
from earmark.registry.records import (
    Change,
    Key,
    NewKey,
    PromotionPlan,
    Pruning,
    RollbackPlan,
    Version,
)
from earmark.serving.service import Service

T = TypeVar("T")
Word = Annotated[str, Field(pattern=f"^{NAME}$")]

router = APIRouter(route_class=AdminRoute, prefix="/admin", tags=["Admin"])


class Move(BaseModel):
    model_config = ConfigDict(extra="forbid")

    alias: Word = PRODUCTION
    expected_version: int | None = Field(
        None, ge=0, description="Refuse unless the alias points here now; 0 means nowhere"
    )
    reason: str = Field("", max_length=MAX_REASON_CHARACTERS, description="For the history")


class Rollback(Move):
    model_config = ConfigDict(json_schema_extra={"examples": [{}]})

    expected_target: int | None = Field(
        None, ge=1, description="Refuse unless the alias would point here afterwards"
    )


class Promotion(Move):
    model_config = ConfigDict(json_schema_extra={"examples": [{"version": 2}]})

    version: int = Field(ge=1, strict=True)
    force: bool = Field(False, description="Even if it drops labels or scores worse")


class CanaryPromotion(Promotion):
    model_config = ConfigDict(json_schema_extra={"examples": [{"version": 2, "share": 0.1}]})

    share: float = Field(gt=0, lt=1, description="Of the alias's requests")


class ShadowStart(Move):
    model_config = ConfigDict(json_schema_extra={"examples": [{"version": 2}]})

    version: int = Field(ge=1, strict=True)
    share: float = Field(1, gt=0, le=1, description="Of the alias's requests")


class KeyRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: Word | None = None
    admin: bool = False
    expires: str | None = Field(None, max_length=100, description="A duration, such as 12h or 30d")
    models: list[Word] | None = Field(None, min_length=1, description="The only ones it may use")


PLAIN_ROLLBACK, PLAIN_KEY = Rollback(), KeyRequest()  # what an empty body asks for


async def _change(service: Service, change: Callable[..., T], *args: Any, **fields: Any) -> T:
    outcome = await run_in_threadpool(change, *args, **fields)
    await follow(service)
    return outcome


async def _checked(request: Request, change: Callable[..., T], *args: Any, **fields: Any) -> T:
    """A change that first loads its version, and is recorded under the caller's key."""
    service = request.app.state.service
    return await _change(
        service, change, *args, **fields, actor=request.state.key, check=service.load
    )


async def _promote(request: Request, name: str, body: Promotion) -> Change:
    service: Service = request.app.state.service
    return await _checked(
        request,
        service.registry.promote,
        name,
        **dict(body),
        compare=partial(compare, load=service.load),
    )


@router.post(
    "/models/{name}/versions",
    status_code=201,
    openapi_extra={"requestBody": upload_body("A zip made by `earmark models export`")},
)
async def upload_version(request: Request, service: TheService, name: Name) -> Version:
    """Add a version. A new model's first one becomes `production`."""
    async with Upload(service, archive.MAX_BUNDLE_BYTES, "a bundle") as upload:
        file = await upload.read_without_slot(request)
        bundle = await run_in_threadpool(archive.read_zip, file)
    return await _checked(request, service.registry.publish, name, bundle)


@router.get(
    "/models/{name}/versions/{version}/bundle",
    response_class=Response,
    responses={200: {"content": {"application/octet-stream": {"schema": BINARY}}}},
)
def download_version(service: TheService, name: Name, version: Number) -> Response:
    """The version's bundle, as a zip."""
    data = service.registry.export(service.registry.snapshot().version(name, version))
    headers = {"Content-Disposition": f'attachment; filename="{name}-{version}.zip"'}
    return Response(data, headers=headers, media_type="application/octet-stream")


@router.delete("/models/{name}/versions/{version}")
async def delete_version(
    request: Request, service: TheService, name: Name, version: Number
) -> Change:
    """Refused while an alias, a canary or a shadow uses it. Its number is never used again."""
    return await _change(service, service.registry.delete, name, version, actor=request.state.key)


@router.get("/models/{name}/promote")
def plan_promotion(
    service: TheService, name: Name, version: Annotated[int, Query(ge=1)], alias: Word = PRODUCTION
) -> PromotionPlan:
    """What a promotion would find. It changes nothing, and may take a minute."""
    return service.registry.plan_promotion(
        name, version, alias=alias, check=service.load, compare=partial(compare, load=service.load)
    )


@router.post("/models/{name}/promote")
async def promote(request: Request, name: Name, body: Promotion) -> Change:
    """Point an alias at a version, if that loads, keeps the labels and scores as well."""
    return await _promote(request, name, body)


@router.get("/models/{name}/rollback")
def plan_rollback(service: TheService, name: Name, alias: Word = PRODUCTION) -> RollbackPlan:
    """What a rollback would do. It changes nothing."""
    return service.registry.plan_rollback(name, alias=alias)


@router.post("/models/{name}/rollback")
async def rollback(
    request: Request, service: TheService, name: Name, body: Rollback = PLAIN_ROLLBACK
) -> Change:
    """End the alias's canary, or else go back to the version before."""
    return await _checked(request, service.registry.rollback, name, **dict(body))


@router.put("/models/{name}/canary")
async def start_canary(request: Request, name: Name, body: CanaryPromotion) -> Change:
    """Send a share of an alias's requests to a candidate, after the checks of a promotion."""
    return await _promote(request, name, body)


@router.put("/models/{name}/shadow")
async def start_shadow(
    request: Request, service: TheService, name: Name, body: ShadowStart
) -> Change:
    """Let a candidate also hear an alias's requests, when the server is idle. It answers none."""
    return await _checked(request, service.registry.start_shadow, name, **dict(body))


@router.delete("/models/{name}/shadow")
async def end_shadow(
    request: Request, service: TheService, name: Name, alias: Word = PRODUCTION
) -> Change:
    return await _change(service, service.registry.end_shadow, name, alias, actor=request.state.key)


@router.delete("/models/{name}/aliases/{alias}")
async def delete_alias(request: Request, service: TheService, name: Name, alias: Name) -> Change:
    return await _change(service, service.registry.unalias, name, alias, actor=request.state.key)


@router.get("/models/{name}/history")
def get_history(service: TheService, name: Name) -> list[Change]:
    """Who moved which alias, when and why, oldest first."""
    return service.registry.history(name)


@router.get("/storage/unused")
def list_unused_files(service: TheService) -> Pruning:
    """The stored files that no version refers to."""
    return service.registry.files.prune()


@router.delete("/storage/unused")
def remove_unused_files(service: TheService) -> Pruning:
    """Refused unless this database owns the storage."""
    return service.registry.files.prune(remove=True)


@router.post("/storage/claim", status_code=204)
def claim_storage(service: TheService) -> None:
    """Make this database the storage's owner, in place of the one that it was restored from."""
    service.registry.files.ownership.claim()


@router.post("/keys", status_code=201)
async def create_key(service: TheService, body: KeyRequest = PLAIN_KEY) -> NewKey:
    """The answer is the only place where the secret is ever shown."""
    return await _change(service, service.registry.keys.create, **dict(body))


@router.get("/keys")
def list_keys(service: TheService) -> list[Key]:
    return service.registry.keys.list()


@router.delete("/keys/{name}")
async def revoke_key(service: TheService, name: Name) -> Key:
    """By its name or its id."""
    return await _change(service, service.registry.keys.revoke, name)
