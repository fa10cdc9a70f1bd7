"""The web console: the static files beside this one, and the policy that they run under."""

from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import FileResponse

from earmark.errors import NotFound

# Named here because `mimetypes` follows the host's registry, and browsers refuse a mistyped module.
MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
FILES = {path.name: path for path in Path(__file__).parent.iterdir() if path.suffix in MEDIA_TYPES}

_NOTHING = "default-src 'none'; base-uri 'none'; form-action 'none'"
PAGE_POLICY = (
    f"{_NOTHING}; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "frame-src 'self'; media-src blob:; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
# A report comes from a bundle that anyone may have made. It gets its styles and nothing else.
REPORT_POLICY = (
    f"{_NOTHING}; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'self'; "
    "sandbox allow-same-origin"
)


async def _file(name: str) -> FileResponse:
    if name not in FILES:
        raise NotFound(f"The console has no file named {name!r}. Its page is at /.")
    headers = {
        "Content-Security-Policy": REPORT_POLICY if name == "report.html" else PAGE_POLICY,
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-cache",  # modules of two releases must never meet
    }
    return FileResponse(FILES[name], headers=headers, media_type=MEDIA_TYPES[FILES[name].suffix])


async def _page() -> FileResponse:
    return await _file("index.html")


def add_console(app: FastAPI) -> None:
    app.add_api_route("/", _page, methods=["GET", "HEAD"], include_in_schema=False)
    app.add_api_route("/console/{name}", _file, include_in_schema=False)
