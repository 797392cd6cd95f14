"""The commands that put helmhold in front of a cluster, prove it, and take it away."""

from helmhold.cli.install.checkup import doctor
from helmhold.cli.install.removal import teardown
from helmhold.cli.install.serving import GateMode, GateUrl, Listen, Recipients, agent, run

__all__ = ["GateMode", "GateUrl", "Listen", "Recipients", "agent", "doctor", "run", "teardown"]
