"""The `earmark` command. So that `--help` is quick, commands import what they need as they run."""

from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from app.cli import classify, keys, models, serve
from app.cli.output import note
from app.errors import EarmarkError


class Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """What a user can mend ends in one line on stderr and status 1, not in a traceback."""
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # as after `| head`: Typer ends quietly
            raise
        except EarmarkError as error:
            note(f"Error: {error}")
        except OSError as error:
            note(
                f"Error: {error.filename}: {error.strerror}."
                if error.filename
                else f"Error: {error}"
            )
        except ValueError as error:
            from pydantic import ValidationError

            if not (isinstance(error, ValidationError) and error.title == "Settings"):
                raise
            for problem in error.errors():
                variable = "".join(f"EARMARK_{name}: ".upper() for name in problem["loc"][:1])
                note(f"Error: {variable}{problem['msg']}.")
        raise typer.Exit(1)


cli = typer.Typer(
    cls=Commands,
    name="earmark",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"earmark {version('earmark')}")
        raise typer.Exit


@cli.callback()
def earmark(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Classify environmental sound, and train and manage the models that do it."""


cli.command()(classify.classify)


cli.command()(serve.serve)


@cli.command()
def migrate() -> None:
    """Create or upgrade the registry. Every command that opens it does this too."""
    from app.registry.registry import Registry
    from app.settings import Settings

    Registry.open(Settings()).close()
    note("The registry is up to date.")


cli.add_typer(models.commands, name="models")
cli.add_typer(keys.commands, name="keys")
