"""The options that choose between the registry here and a server's."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from earmark.cli.admin import LocalAdmin
    from earmark.cli.remote_admin import RemoteAdmin

Url = Annotated[
    str | None,
    typer.Option("--url", metavar="SERVER", help="Use this server, not the local registry."),
]
ApiKey = Annotated[
    str | None,
    typer.Option(
        "--key",
        metavar="KEY",
        envvar=["EARMARK_KEY", "EARMARK_ADMIN_KEY"],
        help="The server's key. Other users can see an option, so prefer the variable.",
    ),
]


def local_actor() -> str:
    """How the history names whoever runs this command."""
    import getpass
    import socket

    try:
        return f"{getpass.getuser()}@{socket.gethostname()}"
    except (KeyError, OSError):  # a container's user may have no name
        return socket.gethostname()


@contextmanager
def administer(url: str | None, key: str | None) -> Iterator["LocalAdmin | RemoteAdmin"]:
    if url is None:
        from earmark.cli.admin import LocalAdmin
        from earmark.registry.registry import Registry
        from earmark.settings import Settings

        settings = Settings()
        with Registry.open(settings) as registry:
            yield LocalAdmin(registry, local_actor(), settings)
    else:
        from earmark.cli.remote_admin import RemoteAdmin
        from earmark.client import connect

        with connect(url, key) as client:
            yield RemoteAdmin(client)
