"""The `helmhold` command."""

from typing import Any

import typer
from typer.core import TyperGroup

from helmhold.cli import answers, audit, clusters, demo, holds, install, requests, scan, snapshots
from helmhold.cli.options import Context, Format, Output
from helmhold.cli.output import warn
from helmhold.model.errors import HelmholdError

_SECTIONS = {
    "Know beforehand": (scan.scan,),
    "Set up": (demo.demo, install.run, install.agent, install.doctor, install.teardown),
    "On call": (
        holds.holds,
        holds.show,
        answers.approve,
        answers.reject,
        answers.resume,
        requests.hand_over,
        requests.allow,
        clusters.retire,
    ),
    "Recover": (snapshots.snapshots, snapshots.restore, audit.audit),
}


class _OneLineErrors(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except HelmholdError as error:
            warn(f"helmhold: {error}")
            raise typer.Exit(error.exit_code) from None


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
for _section, _commands in _SECTIONS.items():
    for _command in _commands:
        app.command(rich_help_panel=_section)(_command)


@app.callback()
def _root(ctx: typer.Context, context: Context = None, output: Output = Format.TABLE) -> None:
    """Holds accidental Helm uninstalls until the release is snapshotted and a person approves."""
    # As with kubectl, these two may come before the command too.
    command = typer.main.get_group(app).commands[ctx.invoked_subcommand or ""]
    takes_several = any(option.name == "context" and option.multiple for option in command.params)
    given = {"output": output.value} | ({"context": [context] if takes_several else context} if context else {})
    ctx.default_map = {ctx.invoked_subcommand or "": given}


def main() -> None:
    app(prog_name="helmhold")
