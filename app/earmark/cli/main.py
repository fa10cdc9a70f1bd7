"""The `earmark` command. So that `--help` is quick, commands import what they need as they run."""

import atexit
import gc
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from earmark.cli import keys, models, serve
from earmark.cli.classify.command import classify
from earmark.cli.clips import clips
from earmark.cli.listen import listen
from earmark.cli.output import note
from earmark.cli.review import review
from earmark.cli.search import search
from earmark.cli.summarize import summarize
from earmark.errors import EarmarkError


class Commands(TyperGroup):
    """The app's own commands, and the trainer's, which it finds through an entry point."""

    def main(self, *arguments: Any, **keywords: Any) -> Any:
        # Collecting the libraries' objects at exit is a fifth of a short command's time.
        atexit.register(gc.freeze)
        return super().main(*arguments, **keywords)

    def list_commands(self, ctx: Any) -> list[str]:
        self._add_installed()
        return super().list_commands(ctx)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in self.commands:
            self._add_installed()
        return super().get_command(ctx, cmd_name)

    def _add_installed(self) -> None:
        from importlib.metadata import distribution

        for entry in distribution("earmark").entry_points.select(group="earmark.commands"):
            self.commands.update(typer.main.get_group(entry.load()).commands)

    def invoke(self, ctx: Any) -> Any:
        """What a user can mend ends in one line on stderr and status 1, not in a traceback."""
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # as after `| head`: Typer ends quietly
            raise
        except EarmarkError as error:
            note(f"Error: {error}")
        except ModuleNotFoundError as error:
            if error.name not in ("torch", "torchaudio", "sklearn"):
                raise
            note(
                "Error: This needs PyTorch, torchaudio and scikit-learn, and one of them is not"
                " installed. The slim image only serves: use the cpu or the cuda image for this."
            )
        except OSError as error:
            note(
                f"Error: {error.filename}: {error.strerror}."
                if error.filename
                else f"Error: {error}"
            )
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


cli.command()(classify)
cli.command()(listen)
cli.command()(search)
cli.command()(clips)
cli.command()(review)
cli.command()(summarize)
cli.command()(serve.serve)


@cli.command()
def migrate() -> None:
    """Create or upgrade the registry. `serve`, `train`, `models` and `keys` do this too."""
    from earmark.registry.registry import Registry
    from earmark.settings import Settings

    Registry.open(Settings()).close()
    note("The registry is up to date.")


cli.add_typer(models.commands, name="models")
cli.add_typer(keys.commands, name="keys")
