"""Runs the demo's commands and shows them. Everything shown is real output."""

import json
import re
import shlex
import sys
import time
from pathlib import Path

from rich.console import Console

from helmhold.model.base import Json
from helmhold.model.errors import Refused
from helmhold.sandbox.cluster import Sandbox
from helmhold.sandbox.processes import Process, free_port, wait_for

_ALERT = re.compile(r"^== .*?\n\n", re.MULTILINE | re.DOTALL)


class Narrator:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
        self._programs: dict[str, list[str | Path]] = {
            "helm": [sandbox.binaries.helm()],
            "kubectl": [sandbox.binaries.program("kubectl")],
            "helmhold": [sys.executable, "-m", "helmhold"],
        }
        self._read_up_to = 0
        self.env = {"HELMHOLD_STATE_DIR": str(sandbox.folder / "state")}

    def start_helmhold(self) -> None:
        arguments = ["run", "--gate-url", f"https://127.0.0.1:{free_port()}"]
        self._show_command(shlex.join(["helmhold", *arguments]) + " &")
        self._helmhold: Process = self._sandbox.spawn("helmhold", [*self._programs["helmhold"], *arguments], self.env)
        self._helmhold.wait_until(lambda: "Guarding" in self._helmhold.output(), "helmhold")
        self._show_output(self._helmhold.output())

    def chapter(self, title: str) -> None:
        self._console.print(f"\n### {title}", style="bold")

    def note(self, text: str) -> None:
        self._console.print(text, style="italic")

    def run(self, command: str, fails: bool = False) -> str:
        """Show a command and its output. The story stops if it ends otherwise than it says."""
        self._show_command(command)
        program, *arguments = shlex.split(command)
        result = self._sandbox.run(
            *self._programs[program], *arguments, check=False, env=self.env, cwd=self._sandbox.folder
        )
        lines = result.stderr.splitlines() + result.stdout.splitlines()
        # Helm's report on success is long, and it repeats each warning.
        brief = lines[:1] + [line for line in lines if line.startswith(("STATUS", "REVISION"))]
        self._show_output("\n".join(brief if program == "helm" and not fails else dict.fromkeys(lines)))
        self.expect(bool(result.returncode) == fails, f"`{command}` to {'fail' if fails else 'succeed'}")
        return result.stdout

    def quietly(self, command: str) -> str:
        program, *arguments = shlex.split(command)
        return self._sandbox.run(*self._programs[program], *arguments, env=self.env, cwd=self._sandbox.folder).stdout

    def alert(self, title: str) -> str:
        """Wait for the alert with this in its title, and show it as helmhold printed it."""

        def printed() -> re.Match[str] | None:
            alerts = _ALERT.finditer(self._helmhold.output(), self._read_up_to)
            return next((found for found in alerts if title in found[0].partition("\n")[0]), None)

        found = self._helmhold.wait_until(printed, f"the alert {title!r}", 30)
        self._read_up_to = found.end()
        self._console.print(f"\n{found[0].rstrip()}\n", style="yellow")
        return found[0]

    def hold(self, rule: str) -> str:
        """Show the alert of a new Hold, and return its id."""
        return str(re.findall(r"helmhold approve (\S+)", self.alert(f"{rule} (waiting)"))[0])

    def await_field(self, resource: str, path: str, value: str) -> None:
        command = f"kubectl -n shop get {resource} -o jsonpath={{{path}}}"
        wait_for(lambda: self.quietly(command) == value, f"{resource} to have {path}={value}", 30)

    def write(self, name: str, obj: Json) -> None:
        (self._sandbox.folder / name).write_text(json.dumps(obj, indent=2))

    def expect(self, holds: bool, what: str) -> None:
        if not holds:
            raise Refused(f"the demo expected {what}")

    def follow_helmhold(self) -> None:
        """Show what helmhold prints from now on."""
        shown = len(self._helmhold.output())
        while self._helmhold.running:
            time.sleep(0.3)
            news = self._helmhold.output()[shown:]
            shown += len(news)
            print(news, end="", flush=True)

    def _show_command(self, command: str) -> None:
        self._console.print(f"$ {command}", style="cyan")

    def _show_output(self, text: str) -> None:
        for line in text.strip("\n").splitlines():
            self._console.print(f"  {line}")
