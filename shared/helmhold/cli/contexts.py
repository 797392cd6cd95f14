"""Runs one read across many clusters at once."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Annotated, TypeVar

import typer

from helmhold.adapters.kubeconfig import context_names
from helmhold.adapters.kubernetes import Kube
from helmhold.model.errors import HelmholdError
from helmhold.settings import load_settings
from helmhold.wiring import clusters

T = TypeVar("T")

Contexts = Annotated[
    list[str] | None, typer.Option("--context", help="A kubeconfig context; give it again for more. Default: current.")
]
AllContexts = Annotated[bool, typer.Option("--all-contexts", help="Every context in the kubeconfig.")]

AT_ONCE = 32


def chosen_contexts(contexts: Sequence[str] | None, everywhere: bool) -> list[str | None]:
    """None stands for the current context."""
    named = context_names() if everywhere else contexts
    return list(dict.fromkeys(named)) if named else [load_settings().context]


def across(
    contexts: Sequence[str | None], read: Callable[[Kube], T], progress: Callable[[str, int], None] = lambda *_: None
) -> tuple[dict[str, T], dict[str, str]]:
    """Results and failures, by context. With only one context, its failure is the command's."""

    def attempt(context: str | None) -> tuple[str, T | HelmholdError]:
        try:
            kube = clusters.kube(load_settings(context=context))
            return kube.context, read(kube)
        except HelmholdError as error:
            if len(contexts) == 1:
                raise
            return context or "", error

    with ThreadPoolExecutor(AT_ONCE) as pool:
        futures = [pool.submit(attempt, context) for context in contexts]
        for done, future in enumerate(as_completed(futures), start=1):
            progress(future.result()[0], done)
    outcomes = dict(future.result() for future in futures)
    results = {name: outcome for name, outcome in outcomes.items() if not isinstance(outcome, HelmholdError)}
    return results, {name: str(outcome) for name, outcome in outcomes.items() if name not in results}
