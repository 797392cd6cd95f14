"""Shell patterns for names, and whether one can match any name of its kind."""

import re
import string
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase

from helmhold.model.names import CLEANERS, NAMESPACE_CONTROLLER, SERVICE_ACCOUNT

_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{_LABEL}(\.{_LABEL})*"
# A bracket expression as fnmatch reads it, or any other single character.
_ATOM = re.compile(r"\[!?\]?[^\]]*\]|.", re.DOTALL)
# Where a name may have a character, it may have any that comes earlier here.
_SAFEST_FIRST = string.ascii_lowercase + string.digits + "-."
_GROUPS = ("system:masters", "system:authenticated", "system:serviceaccounts", "system:nodes")

# Says why a pattern can never match, or gives None if it can.
Check = Callable[[str], str | None]


def matches_any(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def finishes_for_others(user: str) -> bool:
    """Kubernetes' own controllers only carry out what somebody else began, and do not say who."""
    return user in CLEANERS or user == NAMESPACE_CONTROLLER


def why_no_cluster(pattern: str) -> str | None:
    return None if pattern.strip() else "it is empty"


def why_no_namespace(pattern: str) -> str | None:
    if _can_match(pattern, _LABEL, 63):
        return None
    return "a namespace's name has up to 63 lower-case letters, digits and inner dashes"


def why_no_release(pattern: str) -> str | None:
    # Helm allows 53 characters, but an Argo CD Application is a release too.
    if _can_match(pattern, _SUBDOMAIN, 253):
        return None
    return "a release's name has lower-case letters, digits, and inner dashes and dots, and no namespace"


def why_no_requester(pattern: str) -> str | None:
    if not pattern or pattern != pattern.strip():
        return "it is empty, or has a space at one end"
    if pattern.startswith(_GROUPS):
        return "that is a group, and a requester is a user name"
    if finishes_for_others(pattern):
        return "that controller only finishes what somebody else began, so it is never the requester"
    account = pattern.removeprefix(SERVICE_ACCOUNT)
    # A wildcard can stand for the colon.
    lacks_colon = account.count(":") != 1 and not re.search(r"[*?\[]", account)
    if account != pattern and (lacks_colon or not _can_match(account.replace(":", ".", 1), _SUBDOMAIN, 317)):
        return f"a service account is named {SERVICE_ACCOUNT}NAMESPACE:NAME, in lower case"
    return None


def first_dead(patterns: Iterable[str], check: Check) -> str | None:
    """What is wrong with the first pattern that can never match."""
    reasons = [(pattern, check(pattern)) for pattern in patterns]
    if not reasons:
        return "an empty list matches nothing; leave the key out to match everything"
    return next((f"{pattern!r} can never match: {reason}" for pattern, reason in reasons if reason), None)


def _can_match(pattern: str, name: str, longest: int) -> bool:
    """If the pattern matches any valid name, the one made of its safest characters is valid too."""
    atoms = _ATOM.findall(pattern)
    safest = "".join(next((char for char in _SAFEST_FIRST if fnmatchcase(char, atom)), "!") for atom in atoms)
    return sum(atom != "*" for atom in atoms) <= longest and re.fullmatch(name, safest) is not None
