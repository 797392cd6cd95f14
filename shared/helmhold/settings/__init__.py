"""Settings. Each comes from a flag or from the variable HELMHOLD_<NAME>."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, ValidationError

from helmhold.model.base import first_problem
from helmhold.model.errors import BadInput
from helmhold.model.policy import MAX_POLICY_BYTES, Duration, Mode, Policy, parse_policy
from helmhold.snapshots.retention import Retention

# In seconds. A wait that is far longer overflows the clock.
LONGEST_INTERVAL = 10**8


def _split(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


Words = Annotated[list[str], BeforeValidator(_split)]


def _default_state_dir() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "helmhold"


class EnvironmentModel(BaseModel):
    """pydantic-settings does the same, but importing it would be a tenth of what a function adds to its cold start."""

    model_config = ConfigDict(extra="forbid", validate_default=True, hide_input_in_errors=True)

    def __init__(self, **given: Any) -> None:
        variables = {name.upper(): value for name, value in os.environ.items() if value}
        named = {field: variables.get(f"HELMHOLD_{field.upper()}") for field in type(self).model_fields}
        super().__init__(**{field: value for field, value in named.items() if value} | given)

    @classmethod
    def load(cls, **flags: Any) -> Self:
        """A flag that was not given is None, and leaves the variable or the default in force."""
        try:
            return cls(**{name: value for name, value in flags.items() if value not in (None, [])})
        except ValidationError as error:
            name = str(error.errors()[0]["loc"][0])
            raise BadInput(f"HELMHOLD_{name.upper()}{first_problem(error).removeprefix(name)}") from None


class Settings(EnvironmentModel):
    context: str | None = None
    # The cluster's name in alerts, Holds and snapshots. By default, the kubeconfig context.
    cluster: str | None = None
    state_dir: Path = Field(default_factory=_default_state_dir)
    store: str | None = None
    key_file: Path | None = None
    recipients: Words = []
    policy: Path | None = None
    mode: Mode | None = None
    gate_url: str | None = None
    listen: str | None = None
    # How long the webhooks keep one secret path, and how long the gate still answers on one that was replaced.
    path_renewal_seconds: float = Field(3600, ge=1, le=LONGEST_INTERVAL)
    path_overlap_seconds: float = Field(60, ge=1, le=3600)
    take_over: bool = False
    exempt_namespaces: Words = []
    tick_seconds: float = Field(10, gt=0, le=LONGEST_INTERVAL)
    keep_snapshots: int = Field(Retention.newest, ge=1)
    keep_snapshots_for: Duration = Retention.age
    pubsub_project: str | None = None
    topic_prefix: str = "helmhold"
    # It can have a password in it.
    nats_url: SecretStr | None = None
    nats_tls: Path | None = None
    pull: bool = False
    outbox_size: int = Field(10_000, ge=1)
    clusters: str | None = None
    log_format: Literal["text", "json"] = "text"
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @property
    def store_location(self) -> str:
        return self.store or str(self.state_dir / "store")

    @property
    def key_path(self) -> Path:
        return (self.key_file or self.state_dir / "key.txt").expanduser()

    @property
    def retention(self) -> Retention:
        return Retention(self.keep_snapshots, self.keep_snapshots_for)

    def load_policy(self) -> Policy:
        policy = Policy()
        if self.policy:
            try:
                with self.policy.expanduser().open("rb") as file:
                    policy = parse_policy(file.read(MAX_POLICY_BYTES + 1), str(self.policy))
            except OSError as error:
                raise BadInput(f"cannot read policy file {self.policy}: {error.strerror}") from None
        return policy.model_copy(update={"mode": self.mode}) if self.mode else policy


def load_settings(**flags: Any) -> Settings:
    return Settings.load(**flags)
