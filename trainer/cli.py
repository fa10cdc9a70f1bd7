"""The console entry point: the app's commands, and the trainer's."""

from app.cli.main import cli


def main() -> None:
    cli()
