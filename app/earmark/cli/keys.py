"""`earmark keys`."""

from typing import Annotated

import typer

from earmark.cli.output import Json, note, print_json, print_table, report, say, when
from earmark.cli.target import ApiKey, Url, administer
from earmark.registry.secret import id_of, is_secret

commands = typer.Typer(help="Create, list and revoke API keys.", no_args_is_help=True)


@commands.command()
def create(
    name: Annotated[
        str | None, typer.Option(help="Who or what holds it. The history shows this.")
    ] = None,
    admin: Annotated[
        bool, typer.Option("--admin", help="May also manage models and keys.")
    ] = False,
    expires: Annotated[
        str | None, typer.Option(metavar="DURATION", help="How long it works, such as 12h or 30d.")
    ] = None,
    models: Annotated[
        list[str] | None,
        typer.Option("--model", metavar="NAME", help="It may use only this model. Repeatable."),
    ] = None,
    as_json: Json = False,
    url: Url = None,
    key: ApiKey = None,
) -> None:
    """Make a key and print it, this once."""
    with administer(url, key) as registry:
        made = registry.create_key(name, admin=admin, expires=expires, models=models or None)
    if as_json:
        print_json(made)
    else:
        note(f"Made the key {made.name} ({made.id}). Keep it now: it cannot be shown again.")
        say(made.key)


@commands.command("list")
def list_keys(as_json: Json = False, url: Url = None, key: ApiKey = None) -> None:
    """List the keys, without their secrets."""
    with administer(url, key) as registry:
        keys = registry.list_keys()
    if as_json:
        return print_json(keys)
    rows = (
        (
            each.id,
            each.name,
            "admin" if each.admin else "classify",
            *map(when, (each.created_at, each.revoked_at, each.expires_at)),
            ", ".join(each.models or ["all"]),
        )
        for each in keys
    )
    return print_table(("ID", "NAME", "ROLE", "CREATED", "REVOKED", "EXPIRES", "MODELS"), rows)


@commands.command()
def revoke(
    which: Annotated[str, typer.Argument(metavar="WHICH", help="Its id, its name, or itself.")],
    as_json: Json = False,
    url: Url = None,
    key: ApiKey = None,
) -> None:
    """Stop a key from working, on every server."""
    with administer(url, key) as registry:
        revoked = registry.revoke_key(id_of(which) if is_secret(which) else which)
    report(as_json, revoked, f"Revoked the key {revoked.name} ({revoked.id}).")
