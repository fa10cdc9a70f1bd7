"""The OpenAPI document, the page made from it, and the manual's examples, against a server."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from earmark.settings import Settings
from tests.support.browser import chromium, new_page
from tests.support.clients import CLIP
from tests.support.server import ADMIN_KEY, serve

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLES = re.findall(r"```(sh|python)\n(.*?)```", (DOCS / "api.md").read_text(), re.DOTALL)
SCHEMATHESIS_EXAMPLES = os.environ.get("SCHEMATHESIS_EXAMPLES", "10")
CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_schema_conformance,unsupported_method"
)


@pytest.fixture(scope="module")
def own_server(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("documents")) as server:
        yield server


@pytest.mark.parametrize(("language", "code"), EXAMPLES, ids=range(len(EXAMPLES)))
def test_an_example_in_the_manual_runs(own_server, tmp_path, language, code):
    (tmp_path / "dog.wav").write_bytes(CLIP)
    code = code.replace("127.0.0.1:8000", f"127.0.0.1:{own_server.port}")
    command = ["bash", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
    environment = os.environ | {"KEY": ADMIN_KEY}
    ran = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert ran.stdout.strip()
    assert "request_id" not in ran.stdout  # every problem has one


def test_the_manual_names_every_route_and_setting(own_server):
    api, operate = ((DOCS / name).read_text() for name in ("api.md", "operate.md"))
    paths = own_server.client.get("/openapi.json").json()["paths"]
    assert [path for path in paths if f"{path}`" not in api] == []
    assert [
        name for name in Settings.model_fields if f"EARMARK_{name.upper()}`" not in operate
    ] == []
    families = re.findall(r"# TYPE (earmark_\w+)", own_server.client.get("/metrics").text)
    assert families and [name for name in families if f"`{name}`" not in operate] == []


def test_the_docs_page_sends_a_file_and_needs_no_other_host(own_server):
    with chromium() as browser, new_page(browser) as page:
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        page.goto(f"{own_server.url}/docs")
        operation = page.locator("#operations-Classify-classify")
        operation.locator(".opblock-summary-control").click()
        file = {"name": "dog.wav", "mimeType": "audio/wav", "buffer": CLIP}
        operation.locator("input[type=file]").set_input_files(file)
        operation.get_by_role("button", name="Execute").click()
        expect(operation.locator(".live-responses-table")).to_contain_text('"duration": 5')
    assert [url for url in requested if url.startswith("http") and own_server.url not in url] == []


@pytest.mark.timeout(3000)
def test_generated_requests_get_only_documented_answers(tmp_path):
    with serve(tmp_path / "home") as server:
        command = [
            *(Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"),
            *("--header", f"Authorization: Bearer {ADMIN_KEY}", "--checks", CHECKS),
            *("--max-examples", SCHEMATHESIS_EXAMPLES, "--seed", "1", "--request-timeout", "60"),
            *("--suppress-health-check", "all", "--no-color"),
            # Its admin requests may remove the default model, and the server is then not ready.
            *("--exclude-path", "/readyz"),
            *(() if "SCHEMATHESIS_EXAMPLES" in os.environ else ("--phases", "examples,fuzzing")),
        ]
        ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        print(ran.stdout)
        assert ran.returncode == 0
        assert server.metric("earmark_requests_total", status="422") > 10
        assert [line for line in server.log() if line["level"] == "error"] == []
