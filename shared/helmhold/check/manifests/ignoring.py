"""The patterns with which a Flux source leaves files out of its artifact. They are written as in `.gitignore`."""

import re
from functools import lru_cache

from pathspec import GitIgnoreSpec

# Those of Flux's own patterns that can match a manifest.
BUILT_IN = "\n".join(
    (
        *(".travis.yml", ".gitlab-ci.yml", "appveyor.yml", ".drone.yml", "cloudbuild.yaml", "codeship-services.yml"),
        *("codeship-steps.yml", ".goreleaser.yml", ".sops.yaml", ".flux.yaml"),
    )
)


def is_ignored(path: str, rules: list[tuple[str, str]]) -> bool:
    """Each rule is a folder that has the path in it, and that folder's patterns. The last with a match decides."""
    verdicts = (_compiled(text).check_file(path.removeprefix(f"{folder}/")).include for folder, text in rules[::-1])
    return next((verdict for verdict in verdicts if verdict is not None), False)


def patterns(text: str) -> str:
    """The text without its comments and blank lines, whose change changes nothing."""
    return "\n".join(line for line in text.splitlines() if line.strip() and not line.startswith("#"))


@lru_cache(256)
def _compiled(text: str) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(filter(_is_valid, text.splitlines()), backend="simple")


def _is_valid(line: str) -> bool:
    """To Git, a pattern that it cannot read matches nothing."""
    try:
        return bool(GitIgnoreSpec.from_lines([line], backend="simple"))
    except (ValueError, re.error):
        return False
