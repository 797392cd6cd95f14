"""Rancher Fleet. Its bundles are in the upstream cluster, and only its agent runs beside the release."""

from collections.abc import Mapping
from datetime import timedelta

from helmhold.managers.deployer import Deployer
from helmhold.model.case import Deployment
from helmhold.model.names import SERVICE_ACCOUNT

_BUNDLE = "fleet.cattle.io/bundle-id"
_AGENT_NAMESPACE = "fleet.cattle.io/agent-namespace"
# After one refusal, only the agent's clean-up tries again. It runs every 15 to 30 minutes and ends at the first
# release that it removes, so an approval may have to outlast the passes for many other releases.
_APPROVAL_LASTS = timedelta(hours=24)
_BLOCKS_OTHERS = "While this is held, the agent's clean-up may not get to other releases."


class Fleet(Deployer):
    def deployment(self, annotations: Mapping[str, str]) -> Deployment | None:
        if not (bundle := annotations.get(_BUNDLE)):
            return None
        return Deployment(name=f"Fleet bundle {bundle}", approval_seconds=int(_APPROVAL_LASTS.total_seconds()))

    def identity(self, annotations: Mapping[str, str]) -> tuple[str, ...]:
        # A cluster can have two agents, each with bundles of its own.
        return "Fleet", annotations.get(_AGENT_NAMESPACE, ""), annotations[_BUNDLE]

    def is_acting(self, annotations: Mapping[str, str], user: str, record_writer: str) -> bool:
        # The agent can impersonate a bundle's service account, and that is in the agent's namespace too.
        return (
            user.startswith(f"{SERVICE_ACCOUNT}{annotations.get(_AGENT_NAMESPACE)}:") or record_writer == "fleetagent"
        )

    def explain_uninstall(self, annotations: Mapping[str, str], successor: str | None) -> tuple[str, str]:
        bundle = annotations[_BUNDLE]
        if successor:
            return (
                f"Fleet bundle {bundle} is now to be installed as release {successor}, which starts with none of this "
                "release's data. Fleet's agent then uninstalls this one.",
                f"The fix is upstream: give the bundle its old release name and namespace again. {_BLOCKS_OTHERS}",
            )
        return (
            f"Fleet's agent is uninstalling the release of bundle {bundle}. The bundle was removed or renamed, or it "
            "no longer targets this cluster.",
            f"The fix is upstream: put the bundle back, in its GitRepo or HelmOp. To keep the release without Fleet, "
            f"hand over. {_BLOCKS_OTHERS}",
        )

    def disowned(self, annotations: Mapping[str, str]) -> dict[str, str]:
        return {name: value for name, value in annotations.items() if name != _BUNDLE}

    def hand_over_note(self, annotations: Mapping[str, str]) -> str:
        return (
            f"If bundle {annotations[_BUNDLE]} still targets this cluster, its next change takes the release back. "
            "Remove it upstream."
        )
