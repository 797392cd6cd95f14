"""What a kubeconfig says, read by the rules of client-go's `clientcmd`. No error quotes a credential."""

import base64
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from helmhold.model.base import Json, first_problem
from helmhold.model.errors import BadInput
from helmhold.model.yamltext import KubernetesLoader, yaml_problem

T = TypeVar("T")


def _beside_its_file(path: str, info: ValidationInfo) -> str:
    # Go drops `..` from the text, without following a symbolic link first.
    return os.path.normpath(Path(info.context or "", path)) if path else ""


def _program(command: str, info: ValidationInfo) -> str:
    """A bare name is looked up in PATH."""
    return _beside_its_file(command, info) if os.sep in command else command


def _from_base64(text: object) -> bytes:
    try:
        return base64.b64decode("".join(str(text).split()), validate=True)
    except ValueError:
        raise ValueError("it is not base64") from None


def _by_name(kind: str) -> BeforeValidator:
    def index(entries: object) -> Json:
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise ValueError(f"it must be a list of entries that have a name and a {kind}")
        found: Json = {}
        for entry in entries:
            if not isinstance(name := entry.get("name") or "", str):
                raise ValueError("a name must be text, so put it in quotes")
            if name in found:
                raise ValueError(f"the name {name} is used twice")
            found[name] = entry.get(kind) or {}
        return found

    return BeforeValidator(index)


File = Annotated[str, AfterValidator(_beside_its_file)]
Data = Annotated[bytes, BeforeValidator(_from_base64)]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, alias_generator=lambda name: name.replace("_", "-"), defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, fields: object) -> object:
        if not isinstance(fields, dict):
            raise ValueError("it must be a mapping")
        return {name: value for name, value in fields.items() if value is not None}

    def __repr_args__(self) -> list[tuple[str, Any]]:
        """Nothing, because most of it is secret."""
        return []


class ClusterEntry(_Section):
    server: str = ""
    certificate_authority: File = ""
    certificate_authority_data: Data = b""
    insecure_skip_tls_verify: StrictBool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    disable_compression: StrictBool = False
    extensions: Annotated[Json, _by_name("extension")] = {}


class Variable(_Section):
    name: str = ""
    value: str = ""


class Plugin(_Section):
    command: Annotated[str, AfterValidator(_program)] = ""
    args: list[str] = []
    env: list[Variable] = []
    api_version: str = Field("", alias="apiVersion")
    install_hint: str = Field("", alias="installHint")
    provide_cluster_info: StrictBool = Field(False, alias="provideClusterInfo")
    interactive_mode: Literal["Never", "IfAvailable", "Always", ""] = Field("", alias="interactiveMode")


class User(_Section):
    token: str = ""
    token_file: File = Field("", alias="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: File = ""
    client_certificate_data: Data = b""
    client_key: File = ""
    client_key_data: Data = b""
    plugin: Plugin | None = Field(None, alias="exec")
    auth_provider: Json | None = None
    as_user: str = Field("", alias="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}

    @property
    def has_certificate(self) -> bool:
        return bool(self.client_certificate or self.client_certificate_data)


class Context(_Section):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class Kubeconfig(_Section):
    kind: Literal["Config", ""] = ""
    current_context: str = ""
    clusters: Annotated[dict[str, ClusterEntry], _by_name("cluster")] = {}
    users: Annotated[dict[str, User], _by_name("user")] = {}
    contexts: Annotated[dict[str, Context], _by_name("context")] = {}

    def before(self, later: Self) -> Self:
        """The first file to give a name wins, with its whole entry: the fields of two entries never mix."""
        merged = {
            "current_context": self.current_context or later.current_context,
            "clusters": _first_wins(self.clusters, later.clusters),
            "users": _first_wins(self.users, later.users),
            "contexts": _first_wins(self.contexts, later.contexts),
        }
        return self.model_copy(update=merged)


def _first_wins(first: Mapping[str, T], later: Mapping[str, T]) -> dict[str, T]:
    return {**first, **{name: entry for name, entry in later.items() if name not in first}}


def parse_kubeconfig(content: bytes, origin: str, folder: Path | None = None) -> Kubeconfig:
    """Relative paths start at `folder`."""
    try:
        # kubectl reads no further than the first document.
        document = next(yaml.load_all(content, KubernetesLoader), None)
    except yaml.YAMLError as error:
        raise BadInput(f"kubeconfig {origin} is not YAML: {yaml_problem(error)}") from None
    except (ValueError, LookupError):
        raise BadInput(f"kubeconfig {origin} is not YAML: a value does not fit its tag") from None
    try:
        return Kubeconfig.model_validate({} if document is None else document, context=folder)
    except ValidationError as error:
        raise BadInput(f"cannot use kubeconfig {origin}: {first_problem(error)}") from None


def read_kubeconfigs(paths: Iterable[str]) -> Kubeconfig | None:
    """None if no file exists. One that exists and cannot be read is an error, or the next would choose the cluster."""
    merged = None
    for path in dict.fromkeys(filter(None, paths)):
        try:
            content = Path(path).read_bytes()
        except FileNotFoundError:
            continue
        except OSError as error:
            raise BadInput(f"cannot read kubeconfig {path}: {error.strerror}") from None
        config = parse_kubeconfig(content, path, Path(path).absolute().parent)
        merged = merged.before(config) if merged else config
    return merged


def contradiction(cluster: ClusterEntry, user: User) -> str | None:
    """Why kubectl would refuse this pair. Any guess could act with other rights than were meant."""
    authority = cluster.certificate_authority or cluster.certificate_authority_data
    exclusive = {
        "certificate-authority and its -data": cluster.certificate_authority and cluster.certificate_authority_data,
        "a certificate authority and insecure-skip-tls-verify": authority and cluster.insecure_skip_tls_verify,
        "client-certificate and its -data": user.client_certificate and user.client_certificate_data,
        "client-key and its -data": user.has_certificate and user.client_key and user.client_key_data,
        "a token and a username": (user.token or user.token_file) and user.username,
        "exec and auth-provider": user.plugin and user.auth_provider,
    }
    if both := next((fields for fields, are_given in exclusive.items() if are_given), None):
        return f"it has both {both}; remove one"
    if user.has_certificate and not (user.client_key or user.client_key_data):
        return "its client certificate has no client-key"
    if (user.as_uid or user.as_groups or user.as_user_extra) and not user.as_user:
        return "as-uid, as-groups and as-user-extra need a user in `as`"
    return None
