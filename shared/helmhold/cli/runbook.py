"""`helmhold runbook`, which works wherever the command is installed and so needs no address."""

from importlib import metadata
from pathlib import Path

from helmhold.model.errors import HelmholdError

_IN_A_CHECKOUT = Path(__file__).parents[3] / "docs" / "on-call.md"
_IN_THE_WHEEL = "extra_metadata/on-call.md"


def runbook() -> None:
    """Print what to do about an alert or a page."""
    if _IN_A_CHECKOUT.is_file():
        text: str | None = _IN_A_CHECKOUT.read_text(encoding="utf-8")
    else:
        text = next((each.read_text(_IN_THE_WHEEL) for each in metadata.distributions(name="helmhold")), None)
    if not text:
        raise HelmholdError("this copy of helmhold has no runbook. It is docs/on-call.md in the source")
    print(text, end="")
