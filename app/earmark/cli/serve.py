"""`earmark serve`."""

from typing import Annotated

import typer


def serve(
    host: Annotated[
        str, typer.Option(help="The address to listen on. Beyond loopback, requests need a key.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    workers: Annotated[
        int, typer.Option(min=0, help="Processes. 0 starts one for each core, or one for a GPU.")
    ] = 0,
) -> None:
    """Serve the API and the console."""
    from earmark.api.server import serve
    from earmark.settings import Settings

    serve(Settings(), host, port, workers)
