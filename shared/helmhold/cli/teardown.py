"""`teardown`."""

import sys

from helmhold.cli.options import Context, Format, Output, Yes
from helmhold.cli.output import confirm, print_json, say
from helmhold.cli.target import cluster_to_change
from helmhold.cli.volumes import print_volumes, volume_json
from helmhold.installation.teardown import pauses_left, remove_registration
from helmhold.settings import load_settings
from helmhold.volumes.kept import KeptVolumes


def teardown(yes: Yes = False, context: Context = None, output: Output = Format.TABLE) -> None:
    """Remove helmhold's webhooks, policies, Holds and Intents, and list the pauses and kept volumes that it leaves.

    Snapshots and the key stay. It works whether or not helmhold is running.
    """
    kube = cluster_to_change(load_settings(context=context))
    confirm(f"Remove helmhold and its Holds from cluster {kube.context}?", yes or not sys.stdin.isatty())
    removed = remove_registration(kube)
    pauses, kept = pauses_left(kube), [each for each, _ in KeptVolumes(kube).all()]
    if output == Format.JSON:
        left = [
            {"manager": str(p.manager), "release": p.release, "lift": p.lift_with_kubectl, "unpause": p.lift_command}
            for p in pauses
        ]
        print_json({"removed": list(map(str, removed)), "pauses": left, "volumes": list(map(volume_json, kept))})
        return
    for key in removed:
        say(f"Removed {key}")
    if not removed:
        say(f"helmhold was not installed in cluster {kube.context}.")
    say(
        "Still paused. Lifting a pause can uninstall its release, so fix the cause first:"
        if pauses
        else "No pause is left."
    )
    for pause in pauses:
        say(f"  {pause.manager} (release {pause.release})")
        say(f"    {pause.lift_command}")
    if kept:
        say("These volumes stay, and no longer expire. `helmhold undo` and `helmhold purge` still work on them:")
        print_volumes(kept)
