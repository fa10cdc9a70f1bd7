"""The HTTP and WebSocket interface. All the async code lives here."""
