"""`earmark models`."""

from contextlib import suppress
from typing import Annotated

import typer

from earmark.cli import model_files, model_views
from earmark.cli.model_files import Ref
from earmark.cli.output import Json, note, print_json, report
from earmark.cli.target import ApiKey, Url, administer
from earmark.errors import EarmarkError, InvalidInput
from earmark.registry.names import PRODUCTION, Reference, check_share

commands = typer.Typer(help="List, promote, roll back, export and import.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME")]
Exact = Annotated[str, typer.Argument(metavar="NAME:VERSION")]
Alias = Annotated[str, typer.Option(help="The alias to move.")]
Force = Annotated[
    bool, typer.Option("--force", help="Even if it drops labels or is less accurate. Recorded.")
]
Expected = Annotated[
    int | None,
    typer.Option(min=0, help="Refuse unless the alias is at this version now; 0 means not set."),
]
Reason = Annotated[str, typer.Option(help="Why, for the history.")]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Say what it would do, and change nothing.")
]


@commands.command("list")
def list_models(as_json: Json = False, url: Url = None, key: ApiKey = None) -> None:
    """List every version, with its aliases."""
    with administer(url, key) as registry:
        models = registry.models()
    (print_json if as_json else model_views.print_models)(models)


@commands.command()
def show(reference: Ref, as_json: Json = False, url: Url = None, key: ApiKey = None) -> None:
    """Show a version's labels, metrics and origin. With --url, also how a shadow is doing."""
    with administer(url, key) as registry:
        version = registry.resolve(reference)
        manifest = registry.manifest(version)
        reports = registry.shadow_reports(version.name)
    shadows = [each for each in reports if version.version in (each.version, each.against)]
    if as_json:
        print_json({**version.model_dump(), "manifest": manifest, "shadows": shadows})
    else:
        model_views.print_version(version, manifest)
        for shadow in shadows:
            model_views.print_shadow(version.name, shadow)


@commands.command()
def history(name: Name, as_json: Json = False, url: Url = None, key: ApiKey = None) -> None:
    """Show who changed what, when and why."""
    with administer(url, key) as registry:
        changes = registry.history(name)
    (print_json if as_json else model_views.print_history)(changes)


@commands.command()
def promote(
    reference: Exact,
    alias: Alias = PRODUCTION,
    canary: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Give it only this share of the requests, such as 0.1."),
    ] = None,
    shadow: Annotated[
        bool, typer.Option("--shadow", help="Let it hear the alias's requests, and answer none.")
    ] = False,
    share: Annotated[
        float | None, typer.Option(help="With --shadow: only this share of the requests.")
    ] = None,
    force: Force = False,
    expected_version: Expected = None,
    reason: Reason = "",
    dry_run: DryRun = False,
    as_json: Json = False,
    url: Url = None,
    key: ApiKey = None,
) -> None:
    """Point an alias at a version that passes the checks."""
    name, version = _exact(reference)
    check_share(canary)
    if share is not None and not shadow:
        raise InvalidInput("--share goes with --shadow. For a canary, write --canary SHARE.")
    if shadow and (canary or dry_run):
        raise InvalidInput("--shadow changes no answer. Give it without --canary and --dry-run.")
    request: dict[str, object] = {
        "alias": alias,
        "expected_version": expected_version,
        "reason": reason,
    }
    if (share := canary or share) is not None:
        request["share"] = share
    with administer(url, key) as registry:
        if dry_run:
            plan = registry.plan_promotion(name, version=version, alias=alias)
            return (print_json if as_json else model_views.print_promotion_plan)(plan)
        if shadow:
            change = registry.start_shadow(name, version=version, **request)
        else:
            change = registry.promote(name, version=version, force=force, **request)
    return (print_json if as_json else model_views.print_promotion)(change)


@commands.command()
def rollback(
    reference: Annotated[str, typer.Argument(metavar="NAME[@ALIAS]")],
    alias: Annotated[str | None, typer.Option(help="The same as NAME@ALIAS.")] = None,
    expected_version: Expected = None,
    expected_target: Annotated[
        int | None, typer.Option(min=1, help="Refuse unless the alias would end at this version.")
    ] = None,
    reason: Reason = "",
    dry_run: DryRun = False,
    as_json: Json = False,
    url: Url = None,
    key: ApiKey = None,
) -> None:
    """Undo an alias's last promotion, or end its canary."""
    name, alias = _aliased(reference if alias is None else f"{reference}@{alias}")
    with administer(url, key) as registry:
        if dry_run:
            plan = registry.plan_rollback(name, alias=alias)
            return report(as_json, plan, f"A rollback would {model_views.describe_rollback(plan)}.")
        change = registry.rollback(
            name,
            alias=alias,
            expected_version=expected_version,
            expected_target=expected_target,
            reason=reason,
        )
        report(as_json, change, f"{model_views.describe(change)}.")
        with suppress(EarmarkError):  # such as that there is nothing more to go back to
            plan = registry.plan_rollback(name, alias=alias)
            note(f"Another rollback would {model_views.describe_rollback(plan)}.")
    return None


@commands.command()
def end_shadow(
    reference: Annotated[str, typer.Argument(metavar="NAME[@ALIAS]")],
    as_json: Json = False,
    url: Url = None,
    key: ApiKey = None,
) -> None:
    """Stop an alias's shadow. Moving the alias does so too."""
    with administer(url, key) as registry:
        change = registry.end_shadow(*_aliased(reference))
    report(as_json, change, f"{model_views.describe(change)}.")


commands.add_typer(model_files.commands)


@commands.command()
def unalias(
    reference: Annotated[str, typer.Argument(metavar="NAME@ALIAS")],
    as_json: Json = False,
    url: Url = None,
    key: ApiKey = None,
) -> None:
    """Remove an alias. Requests that name it then fail."""
    name, alias = _aliased(reference)
    if "@" not in reference:
        raise InvalidInput(f"Name the alias to remove, as in {name}@staging.")
    with administer(url, key) as registry:
        registry.unalias(name, alias)
    report(as_json, {"name": name, "alias": alias}, f"Removed {name}@{alias}.")


@commands.command()
def delete(reference: Exact, as_json: Json = False, url: Url = None, key: ApiKey = None) -> None:
    """Delete a version that no alias uses, for good."""
    name, version = _exact(reference)
    with administer(url, key) as registry:
        change = registry.delete(name, version)
    document = {"name": name, "version": version, "warnings": change.warnings}
    report(as_json, document, " ".join([f"Deleted {name}:{version}.", *change.warnings]))


@commands.command()
def prune(
    remove: Annotated[bool, typer.Option("--remove", help="Remove them, for good.")] = False,
    as_json: Json = False,
    url: Url = None,
    key: ApiKey = None,
) -> None:
    """List the stored files that no version refers to."""
    with administer(url, key) as registry:
        pruning = registry.prune(remove=remove)
    (print_json if as_json else model_views.print_pruning)(pruning)


@commands.command()
def claim_storage(as_json: Json = False, url: Url = None, key: ApiKey = None) -> None:
    """Make this database the one that may delete stored files, as after a restore."""
    with administer(url, key) as registry:
        registry.claim_storage()
    report(
        as_json, {"owner": True}, "This database now owns the storage. No other deletes from it."
    )


def _exact(reference: str) -> tuple[str, int]:
    name, _, version = Reference.parse(reference)
    if version is None:
        raise InvalidInput(f"Give a version, as in {name}:2. `earmark models list` shows them.")
    return name, version


def _aliased(reference: str) -> tuple[str, str]:
    name, alias, version = Reference.parse(reference)
    if version is not None:
        raise InvalidInput(f"Give an alias, as in {name}@{alias}, not a version.")
    return name, alias
