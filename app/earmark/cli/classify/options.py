"""The options that `classify` shares with `listen` and `search`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated

from typer import Option

from earmark.errors import InvalidInput

if TYPE_CHECKING:
    from earmark.inference.options import Options

Model = Annotated[
    str | None, Option(metavar="REF", help="NAME, NAME@ALIAS, NAME:VERSION or a bundle's path.")
]
Overlap = Annotated[float | None, Option(help="Of frames, from 0 to 0.9. Default: the model's.")]
Threshold = Annotated[
    list[str] | None,
    Option(metavar="[LABEL:]P", help="Where events start. Repeatable. Default: the model's."),
]
Hysteresis = Annotated[
    float | None, Option(help="Events end this share below their threshold. Default: 0.2.")
]
MergeGap = Annotated[
    float | None, Option(metavar="SECONDS", help="Join a class's events across such gaps.")
]
MinDuration = Annotated[float | None, Option(metavar="SECONDS", help="Drop shorter events.")]
Label = Annotated[
    list[str] | None, Option(metavar="LABEL", help="Report events of this class only. Repeatable.")
]
Exclude = Annotated[
    list[str] | None, Option(metavar="LABEL", help="Report no events of this class. Repeatable.")
]
StartTime = Annotated[
    str | None, Option(metavar="TIME", help="When the recording began: 2026-05-01T05:30:00+02:00.")
]
Key = Annotated[  # never EARMARK_ADMIN_KEY: the server may be somebody else's
    str | None, Option("--key", metavar="KEY", envvar="EARMARK_KEY", help="The server's key.")
]


def parse(given: Mapping[str, object]) -> "Options":
    """From a command's parameters. An error names the option as it is typed."""
    from earmark.inference.options import Options

    try:
        return Options.parse({name: given.get(name) for name in Options.model_fields})
    except InvalidInput as error:
        message = str(error)
        for name in Options.model_fields:
            message = message.replace(f"`{name}`", f"--{name.replace('_', '-')}")
        raise InvalidInput(message) from None
