"""The `helmhold` command."""

import gc
import importlib
import io
import os
import sys
from typing import Any

import typer
from typer.core import TyperGroup

from helmhold.cli.options import Context, Format, Output
from helmhold.cli.output import warn
from helmhold.model.errors import HelmholdError

# Each command as module.function.
_SECTIONS = {
    "Know beforehand": ("scan.scan", "check.check"),
    "Set up": ("demo.demo", "install.run", "install.agent", "install.hub", "doctor.doctor", "teardown.teardown"),
    "On call": (
        "runbook.runbook",
        "holds.holds",
        "holds.show",
        "deciding.approve",
        "deciding.reject",
        "deciding.resume",
        "unpause.unpause",
        "migrate.migrate",
        "requests.hand_over",
        "requests.allow",
        "clusters.fleet",
        "clusters.retire",
    ),
    "Recover": (
        "undo.undo",
        "rewind.rewind",
        "volumes.volumes",
        "volumes.purge",
        "snapshots.listing.snapshots",
        "snapshots.restoring.restore",
        "audit.audit",
    ),
}


class _OneLineErrors(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except HelmholdError as error:
            warn(f"helmhold: {error}")
            raise typer.Exit(error.exit_code) from None


def build_app(wanted: str = "") -> typer.Typer:
    """With only the wanted command, if it is one: `check` would spend longer importing the others than working."""
    app = typer.Typer(
        cls=_OneLineErrors,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode="markdown",
        # A traceback with local variables could show a release's values.
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
        epilog="Exit status: 0 fine, 1 a loss or a refusal, 2 bad input or a cluster that cannot be used.",
    )
    app.callback()(_root)
    commands = [(section, *command.rsplit(".", 1)) for section, commands in _SECTIONS.items() for command in commands]
    for section, module, name in [each for each in commands if each[2].replace("_", "-") == wanted] or commands:
        app.command(rich_help_panel=section)(getattr(importlib.import_module(f"{__name__}.{module}"), name))
    return app


def _root(ctx: typer.Context, context: Context = None, output: Output = Format.TABLE) -> None:
    """Holds accidental Helm uninstalls until the release is snapshotted and a person approves."""
    # As with kubectl, these two may come before the command too.
    assert isinstance(ctx.command, TyperGroup)
    command = ctx.command.commands[ctx.invoked_subcommand or ""]
    takes_several = any(option.name == "context" and option.multiple for option in command.params)
    given = {"output": output.value} | ({"context": [context] if takes_several else context} if context else {})
    ctx.default_map = {ctx.invoked_subcommand or "": given}


def main() -> None:
    # Imports make no garbage, and searching them for it, now and at exit, is a quarter of a short command's time.
    gc.disable()
    # Pydantic would otherwise read the metadata of every installed package, in search of plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    app = build_app(*sys.argv[1:2])
    gc.freeze()
    gc.enable()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the locale cannot spell must not end a report half way.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="helmhold")
    finally:
        gc.freeze()
