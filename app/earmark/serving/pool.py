"""The versions in memory, kept in step with the registry by a thread of their own."""

import logging
import random
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakValueDictionary

from earmark.errors import EarmarkError, NotFound, Unavailable
from earmark.inference.results import ModelId
from earmark.model.bundle import Bundle
from earmark.registry.names import Reference
from earmark.registry.records import Version
from earmark.registry.registry import Registry
from earmark.registry.snapshot import without_other_models
from earmark.runtime.scoring import Runner
from earmark.serving import metrics
from earmark.serving.model import LoadedModel
from earmark.serving.shared import WorkerRecord
from earmark.serving.state import Placement, PoolState

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.25
MIN_POLL_SECONDS = 0.02  # however many requests ask for a fresh look
STALE_SECONDS = 3.0
LOADS_AT_ONCE = 2
RETRY_SECONDS = (0.5, 30.0)  # after a failed load: at first, and doubling up to the most
UNUSED_SECONDS = 60.0  # a reference that never loaded is tried for this long after its last request


class Failure(NamedTuple):
    detail: str
    wait_seconds: float
    retry_at: float


@dataclass(eq=False)
class Route:
    """What answers one reference. It changes only to a version that is already warm."""

    reference: str
    model: LoadedModel | None = None
    canary: tuple[LoadedModel, float] | None = None
    shadow: tuple[LoadedModel, float] | None = None  # it never answers, so `models` leaves it out
    loading: Future[None] | None = None
    problem: str = ""  # why `model` is not the version that the registry names
    used_at: float = field(default_factory=time.monotonic)

    def models(self) -> list[LoadedModel]:
        canary = self.canary
        return [model for model in (self.model, canary[0] if canary else None) if model]

    def pick(self) -> LoadedModel:
        self.used_at = time.monotonic()
        if (canary := self.canary) and random.random() < canary[1]:
            return canary[0]
        if (model := self.model) is None:
            problem = self.problem or "It is still loading. Try again."
            raise Unavailable(
                f"{self.reference} is not ready on this server. {problem}", code="model_unavailable"
            )
        return model


class Pool:
    """Its public methods never block, so the event loop may call them."""

    def __init__(
        self,
        registry: Registry,
        load: Callable[[Bundle], Runner],
        default: str,
        max_models: int,
        in_use: Callable[[], set[ModelId]],
        on_error: Callable[[Exception], None],
        record: WorkerRecord,
    ) -> None:
        """`in_use` gives the versions that requests keep in memory, whatever the pool drops."""
        self._in_use, self._on_error, self._record = in_use, on_error, record
        self._registry, self._load_runner, self._max_models = registry, load, max_models
        self._asked_at = time.monotonic()  # for the snapshot
        self.snapshot = registry.snapshot()
        self.default = Route(default)
        self._routes = {Reference.parse(default): self.default}
        self._models = WeakValueDictionary[Version, LoadedModel]()
        self._loading: dict[Version, Future[None]] = {}
        self._failures: dict[Version, Failure] = {}
        self._lock = threading.Lock()
        self._polled_at, self._registry_down = time.monotonic(), False
        self._next_poll = _promise()
        self._wake, self._closed = threading.Event(), False
        self._loaders = threading.Semaphore(LOADS_AT_ONCE)
        self._poller = threading.Thread(target=self._poll, name="registry", daemon=True)
        with self._lock:
            self._follow()
        self._poller.start()

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        self._poller.join(timeout=1)

    @property
    def is_current(self) -> bool:
        """Whether the registry answers. If not, the last snapshot stands."""
        return not self._registry_down and time.monotonic() - self._polled_at < STALE_SECONDS

    def route(self, reference: str) -> Route:
        """Starts to follow a reference that is new. Raises `NotFound` if it names nothing."""
        key = Reference.parse(reference)
        if (route := self._routes.get(key)) and route.model:
            return route
        with self._lock:
            self.snapshot.resolve(reference)
            if key not in self._routes:
                route = self._routes[key] = Route(reference.strip())
                self._follow()
            return route or self._routes[key]

    def find(self, reference: str | None) -> Route | None:
        """Only if it is followed already. None stands for the default."""
        return self._routes.get(Reference.parse(reference)) if reference else self.default

    def has_left(self, reference: str, model: LoadedModel) -> bool:
        """Whether the reference's requests now go to other versions."""
        try:
            return model not in self.route(reference).models()
        except NotFound:
            return False

    def refresh(self) -> Future[None]:
        """Done once the registry has been read anew."""
        with self._lock:
            self._wake.set()
            return self._next_poll

    def loaded(self) -> list[ModelId]:
        with self._lock:
            wanted = {model.id for model in self._held()} | self._in_use()
            wanted |= {route.shadow[0].id for route in self._routes.values() if route.shadow}
            return sorted(model.id for model in self._models.values() if model.id in wanted)

    def failures(self) -> dict[Version, Failure]:
        with self._lock:
            return dict(self._failures)

    def state(self) -> PoolState:
        loaded, failures = self.loaded(), self.failures()
        with self._lock:
            models = [model for model in self._models.values() if model.id in loaded]
        return PoolState(
            self.is_current,
            {
                (each.id.name, each.id.version): Placement(
                    each.runner.device, each.runner.precision
                )
                for each in models
            },
            {(version.name, version.version): each.detail for version, each in failures.items()},
        )

    def _poll(self) -> None:
        while not self._closed:
            with self._lock:
                self._wake.clear()
                polled, self._next_poll = self._next_poll, _promise()
            asked_at = time.monotonic()
            self._read_registry()
            with self._lock:
                self._asked_at = asked_at
                self._follow()
            polled.set_result(None)
            time.sleep(MIN_POLL_SECONDS)
            self._wake.wait(POLL_SECONDS)

    def _read_registry(self) -> None:
        try:
            self.snapshot = self._registry.snapshot()
        except Exception as error:
            if not self._registry_down:
                logger.warning("The registry is down, so its last state stands: %s", error)
            self._registry_down = True
            self._on_error(error)
        else:
            if self._registry_down:
                logger.info("The registry is back")
            self._polled_at, self._registry_down = time.monotonic(), False
        metrics.REGISTRY_UP.set(not self._registry_down)

    def _follow(self) -> None:
        """Brings every route as near to the snapshot as the warm versions allow."""
        snapshot, wanted = self.snapshot, set[Version]()
        before = self._held()  # so that a version passing from one route to another stays alive
        for key, route in list(self._routes.items()):
            try:
                version = snapshot.resolve(route.reference)
            except NotFound as error:
                route.loading = None
                route.problem = str(without_other_models(error))  # /readyz shows it to anyone
                if route is self.default:
                    route.model = route.canary = route.shadow = None
                else:
                    del self._routes[key]
                continue
            wanted.add(version)
            route.model = self._warm(version) or route.model
            route.loading = self._loading.get(version)
            route.problem = self._failures[version].detail if version in self._failures else ""
            canary, shadow = snapshot.canary(route.reference), snapshot.shadow(route.reference)
            wanted.update(candidate[0] for candidate in (canary, shadow) if candidate)
            route.canary, route.shadow = self._if_warm(canary), self._if_warm(shadow)
        del before
        self._failures = {key: each for key, each in self._failures.items() if key in wanted}
        self._evict()
        self._record.lacks_default = not self.default.model and bool(self.default.problem)
        if not self._loading:
            self._record.followed_at = self._asked_at

    def _if_warm(self, candidate: tuple[Version, float] | None) -> tuple[LoadedModel, float] | None:
        return (model, candidate[1]) if candidate and (model := self._warm(candidate[0])) else None

    def _warm(self, version: Version) -> LoadedModel | None:
        """Starts loading a version that is not in memory."""
        if (model := self._models.get(version)) or version in self._loading:
            return model
        if version not in self._failures or self._failures[version].retry_at <= time.monotonic():
            self._loading[version] = _promise()
            # A daemon, so that storage that has stalled cannot hold up an exit.
            threading.Thread(target=self._load, args=[version], name="load", daemon=True).start()
        return None

    def _load(self, version: Version) -> None:
        model, detail = None, "The server's log has the cause."
        try:
            with self._loaders:
                bundle = self._registry.bundle(version)
                runner = self._load_runner(bundle)
            model = LoadedModel(ModelId(version.name, version.version), bundle, runner)
            logger.info("Loaded %s on %s", version, runner.device)
        except EarmarkError as error:
            detail = str(error)
            logger.error("%s failed to load: %s", version, error)
            self._on_error(error)
        except BaseException:  # a native library's panic is not an Exception
            logger.exception("%s failed to load", version)
        metrics.LOADS.labels("loaded" if model else "failed").inc()
        with self._lock:
            loading, last = self._loading.pop(version), self._failures.pop(version, None)
            if model:
                self._models[version] = model
            else:
                wait = min(2 * last.wait_seconds, RETRY_SECONDS[1]) if last else RETRY_SECONDS[0]
                detail = f"{version} failed to load. {detail}"
                self._failures[version] = Failure(detail, wait, time.monotonic() + wait)
            self._follow()
        loading.set_result(None)

    def _held(self) -> set[LoadedModel]:
        return {model for route in self._routes.values() for model in route.models()}

    def _evict(self) -> None:
        """Forgets the references that were used longest ago, but never the default."""
        now, in_use = time.monotonic(), self._in_use()
        for key, route in sorted(self._routes.items(), key=lambda item: item[1].used_at):
            if route.model:
                in_memory = in_use | {model.id for model in self._held()}
                is_surplus = route.model.id not in in_use and len(in_memory) > self._max_models
            else:
                is_surplus = not route.loading and now - route.used_at > UNUSED_SECONDS
            if is_surplus and route is not self.default:
                del self._routes[key]


def _promise() -> Future[None]:
    """A future that none of its many waiters can cancel."""
    future = Future[None]()
    future.set_running_or_notify_cancel()
    return future
