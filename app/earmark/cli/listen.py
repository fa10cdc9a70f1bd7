"""`earmark listen`."""

import os
import signal
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

from earmark.cli.classify import options as shared
from earmark.cli.output import note, printable
from earmark.cli.target import Url
from earmark.errors import InvalidInput

if TYPE_CHECKING:
    from earmark.live.reports import Report


def listen(
    ctx: typer.Context,
    addresses: Annotated[
        list[str],
        typer.Argument(
            metavar="[NAME=]SOURCE...",
            envvar="EARMARK_SOURCES",
            help="An rtsp:// or http:// URL, a device such as alsa:default, or - for stdin.",
        ),
    ],
    model: shared.Model = None,
    format: Annotated[
        Literal["table", "json", "ndjson"],
        Option(case_sensitive=False, help="json and ndjson both print an object on each line."),
    ] = "table",
    as_json: Annotated[bool, Option("--json", help="The same as --format ndjson.")] = False,
    overlap: shared.Overlap = None,
    threshold: shared.Threshold = None,
    hysteresis: shared.Hysteresis = None,
    merge_gap: shared.MergeGap = None,
    min_duration: shared.MinDuration = None,
    label: shared.Label = None,
    exclude: shared.Exclude = None,
    start_time: shared.StartTime = None,
    timezone: Annotated[
        str | None, Option(metavar="ZONE", help="Of clock times. Default: this machine's.")
    ] = None,
    sample_rate: Annotated[
        int | None, Option(metavar="HZ", min=1, help="Stdin is 16-bit mono with no header.")
    ] = None,
    verify_tls: Annotated[bool, Option(help="Check the certificates of sources.")] = True,
    save: Annotated[
        Path | None, Option(metavar="FOLDER", file_okay=False, help="Keep each event's audio here.")
    ] = None,
    save_before: Annotated[
        float, Option(metavar="SECONDS", min=0, max=60, help="Of audio kept before an event.")
    ] = 3,
    save_limit: Annotated[
        str, Option(metavar="SIZE", help="Past this, the oldest audio is deleted.")
    ] = "1GB",
    webhook: Annotated[
        str | None, Option(metavar="URL", envvar="EARMARK_WEBHOOK", help="POST each report here.")
    ] = None,
    webhook_secret: Annotated[
        str | None,
        Option(metavar="SECRET", envvar="EARMARK_WEBHOOK_SECRET", help="Sign each POST with this."),
    ] = None,
    mqtt: Annotated[
        str | None,
        Option(metavar="URL", envvar="EARMARK_MQTT", help="mqtt://[USER:PASSWORD@]HOST[/PREFIX]"),
    ] = None,
    mqtt_discovery: Annotated[
        str, Option(metavar="PREFIX", help="Home Assistant's discovery prefix, or '' for none.")
    ] = "homeassistant",
    url: Url = None,
    key: shared.Key = None,
) -> None:
    """Listen to cameras, streams and microphones, and report each sound as it begins and ends."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # each source has its own thread
    from earmark.live.listener import Listener
    from earmark.live.models import local_versions
    from earmark.live.mqtt import Mqtt
    from earmark.live.remote import remote_versions
    from earmark.live.reports import Tell
    from earmark.live.saving import ClipFolder
    from earmark.live.sources import parse_sources
    from earmark.live.webhook import Webhook
    from earmark.settings import Settings

    options, settings = shared.parse(ctx.params), Settings()
    sources = parse_sources(addresses, sample_rate, verify_tls=verify_tls)
    if start_time and not all(source.is_stdin for source in sources):
        raise InvalidInput("--start-time is for a recording on stdin. Live sources need none.")
    if sample_rate and not any(source.is_stdin for source in sources):
        raise InvalidInput("--sample-rate is for stdin. Other sources state their own.")
    if url is None:
        versions = local_versions(model or None, settings)
    else:
        versions = remote_versions(model or None, url, key)

    with ExitStack() as stack:
        listener = Listener(stack.enter_context(versions), options, settings.audio_limits, _warn)
        clips = ClipFolder(save, _bytes(save_limit), save_before, _warn) if save else None
        outputs: list[Tell] = []
        if webhook:
            outputs.append(
                stack.enter_context(closing(Webhook(webhook, webhook_secret, _warn))).tell
            )
        if mqtt:
            names = [source.name for source in sources]
            outputs.append(
                stack.enter_context(closing(Mqtt(mqtt, names, mqtt_discovery, _warn))).tell
            )
        outputs.append(_print_json if as_json or format != "table" else _print_line)

        def stop(number: int, _frame: object) -> None:
            signal.signal(number, signal.SIG_DFL)  # a second one does not wait for the receivers
            listener.stop()

        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, stop))
        listener.run(sources, clips, outputs)


def _bytes(size: str) -> int:
    from pydantic import ByteSize, TypeAdapter, ValidationError

    try:
        return TypeAdapter(ByteSize).validate_python(size)
    except ValidationError:
        raise InvalidInput("--save-limit takes a size such as 500MB or 2GB.") from None


def _warn(text: str) -> None:
    note(f"Warning: {text}")


def _print_json(report: "Report") -> None:
    import orjson

    sys.stdout.buffer.write(orjson.dumps(report) + b"\n")
    sys.stdout.flush()


def _print_line(report: "Report") -> None:
    match report["type"]:
        case "model":
            text = "Using {name}:{version}".format_map(report)
        case "status":
            text = (
                f"{report['status']}. {report['detail']}"
                if "detail" in report
                else report["status"]
            )
        case "skipped":
            text = f"fell behind, and skipped {report['seconds']:.1f} s"
        case "onset":
            text = "{label} began ({probability:.0%})".format_map(report)
        case "event":
            details = "{probability:.0%}, SNR {snr_db:.0f} dB".format_map(report)
            text = (
                f"{report['label']} ended after {report['end'] - report['start']:.1f} s ({details})"
            )
        case _ if not report["events"]:
            text = f"{report['label']} ended with no event"
        case _:
            return
    time = report.get("time") or report.get("end_time") or report["start_time"]
    columns = time[:21].replace("T", " "), report.get("source"), text
    print(printable("  ".join(filter(None, columns))), flush=True)
