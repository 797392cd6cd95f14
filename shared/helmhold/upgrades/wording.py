"""What a Hold says of an upgrade: what would happen, and how to upgrade without that."""

from helmhold.model.stakes import DataObject, Fate, Lost, Stakes
from helmhold.model.text import listed

_FIXES: dict[Fate | Lost, str] = {
    Fate.DESTROYED: (
        "Put back the value or subchart that rendered them. If they are meant to go, read what can be undone, "
        "and then approve."
    ),
    Fate.CUT_OFF: (
        "Change the values so that the StatefulSet and its claim templates keep their names. If the upgrade drops a "
        "Secret that the workload needs, put back the value that rendered it."
    ),
    Lost.MOUNT: (
        "Change the values so that the claim, its template's name, its mount path and its subPath stay as they are. "
        "If the data is meant to move, copy it first, and then approve."
    ),
    Lost.KEY: (
        "Pass the current value to the chart in its values, or copy it into a Secret of your own and name that as "
        "the chart's existing Secret. Do not delete the current one."
    ),
    Lost.ADDRESS: (
        "Change the values so that the Service keeps its name and the type LoadBalancer. If it has to change, first "
        "reserve the address with your provider, and ask for it in the Service, as with loadBalancerIP."
    ),
}


def effects(stakes: Stakes) -> str:
    """The rest of a sentence that begins with the upgrade."""
    return " It also ".join(_effect(loss, items) for loss, items in _by_loss(stakes).items())


def fix(stakes: Stakes) -> str:
    return " ".join(_FIXES[loss] for loss in _by_loss(stakes))


def _by_loss(stakes: Stakes) -> dict[Fate | Lost, list[DataObject]]:
    harmed = [item for item in stakes.data if item.harm]
    found = {loss: [item for item in harmed if (item.lost or item.fate) == loss] for loss in _FIXES}
    # A deleted StatefulSet's other claims are cut off as a matter of course.
    if found[Fate.DESTROYED]:
        del found[Fate.CUT_OFF]
    return {loss: items for loss, items in found.items() if items}


def _effect(loss: Fate | Lost, items: list[DataObject]) -> str:
    names = listed([f"{item.key.kind} {item.key.name}" for item in items], 3)
    match loss:
        case Fate.DESTROYED:
            return "deletes data objects."
        case Fate.CUT_OFF:
            return "leaves data behind: the claims stay, but the release can no longer use them."
        case Lost.MOUNT:
            return f"would start a workload without its data, which stays behind on {names}."
        case Lost.KEY:
            return f"replaces a key in {names} with a new random one, which may not open the release's data."
        case Lost.ADDRESS:
            return f"gives up the LoadBalancer address of {names}, which may never come back."
