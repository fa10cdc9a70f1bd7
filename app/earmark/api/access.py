"""Who may do what: keys, the rule for anonymous use, and the origins of browsers."""

import hmac
import ipaddress
from functools import lru_cache
from urllib.parse import unquote

from starlette.types import Scope

from earmark.api.waiting import refresh
from earmark.errors import Forbidden, Unauthorized
from earmark.serving.pool import Pool
from earmark.settings import Settings

PROXY_HEADERS = frozenset(
    b"forwarded via x-forwarded-for x-forwarded-host x-forwarded-proto x-real-ip".split()
)
KEY_SUBPROTOCOL = "bearer."


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    """Of an address to bind, or a Host header, which may have a port."""
    for name in (host, host.rpartition(":")[0]):
        try:
            return ipaddress.ip_address(name.strip("[]")).is_loopback
        except ValueError:
            if f".{name}".lower().rstrip(".").endswith(".localhost"):
                return True
    return False


class Access:
    def __init__(self, settings: Settings, pool: Pool, bound_to: str) -> None:
        self._pool, self._anonymous = pool, settings.anonymous
        self._is_local = is_loopback(bound_to)
        self._admin_key = (
            settings.admin_key.get_secret_value().strip().encode() if settings.admin_key else b""
        )
        self.origins = [
            origin.lower().rstrip("/") for origin in settings.cors_origins.replace(",", " ").split()
        ]

    async def require_user(self, scope: Scope) -> None:
        is_open = self._allows_anonymous(scope["state"]["headers"])
        if secret := _secret(scope):
            if not self._knows(secret, scope) and not is_open:
                await self._look_again(secret, scope)
        elif not is_open:
            raise Unauthorized(
                "This server needs a key: send `Authorization: Bearer KEY`. Its operator makes "
                "one with `earmark keys create`, or opens it to all with EARMARK_ANONYMOUS=true."
            )

    async def require_admin(self, scope: Scope) -> None:
        if not (secret := _secret(scope)):
            raise Unauthorized(
                "This needs an admin key: send `Authorization: Bearer KEY`. Make one with "
                "`earmark keys create --admin`, or set EARMARK_ADMIN_KEY."
            )
        if not self._knows(secret, scope):
            await self._look_again(secret, scope)
        if not scope["state"]["is_admin"]:
            raise Forbidden(
                "This key may only classify. Make an admin key with `earmark keys create --admin`."
            )

    def check_origin(self, scope: Scope) -> None:
        """Browsers let any page open a WebSocket, and leave it to the server to refuse."""
        headers = scope["state"]["headers"]
        origin = headers.get(b"origin", b"").decode("latin-1").lower()
        own = [headers[name].lower() for name in headers.keys() & {b"host", b"x-forwarded-host"}]
        is_own = origin.rpartition("//")[2].encode() in own
        if origin and not is_own and not {origin, "*"} & set(self.origins):
            raise Forbidden(
                f"Pages at {origin[:100]!r} may not use this server. Its operator allows them in "
                "EARMARK_CORS_ORIGINS.",
                code="origin_not_allowed",
            )

    def _allows_anonymous(self, headers: dict[bytes, bytes]) -> bool:
        if self._anonymous is not None:
            return self._anonymous
        # Under another name, the request came through a proxy, or from a page that rebound it.
        host = headers.get(b"host", b"localhost").decode("latin-1")
        return self._is_local and PROXY_HEADERS.isdisjoint(headers) and is_loopback(host)

    def _knows(self, secret: bytes, scope: Scope) -> bool:
        if hmac.compare_digest(secret, self._admin_key):
            scope["state"].update(key="EARMARK_ADMIN_KEY", is_admin=True)
        elif key := self._pool.snapshot.key(secret.decode("latin-1")):
            scope["state"].update(key=key.actor, is_admin=key.admin, api_key=key)
        else:
            return False
        return True

    async def _look_again(self, secret: bytes, scope: Scope) -> None:
        await refresh(self._pool)
        if not self._knows(secret, scope):
            raise Unauthorized(
                "This key is unknown, expired or revoked. `earmark keys create` makes a new one."
            )


def _secret(scope: Scope) -> bytes:
    header: bytes = scope["state"]["headers"].get(b"authorization", b"")
    if header[:7].lower() == b"bearer ":
        return header[7:].strip()
    for subprotocol in scope.get("subprotocols", ()):
        if subprotocol.startswith(KEY_SUBPROTOCOL):
            return unquote(subprotocol.removeprefix(KEY_SUBPROTOCOL)).encode()
    return b""
