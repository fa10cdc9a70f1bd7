"""Which of uvicorn's HTTP parsers a connection gets."""

import re

from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

OFFERS_HTTP2 = re.compile(rb"\r\nupgrade: *h2c", re.IGNORECASE)


class HttpProtocol(HttpToolsProtocol):
    """httptools is the quicker, but drops the body of a request that offers to change to HTTP/2,
    as Java's client does by default. Such a connection goes to h11, which declines the offer."""

    def data_received(self, data: bytes) -> None:
        if self.scope or not OFFERS_HTTP2.search(data.partition(b"\r\n\r\n")[0]):
            super().data_received(data)
            return
        self.connections.discard(self)
        other = H11Protocol(self.config, self.server_state, self.app_state)
        other.connection_made(self.transport)
        self.transport.set_protocol(other)
        other.data_received(data)
