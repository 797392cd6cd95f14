"""The commit that a controller was applying when its change was held."""

import re

from helmhold.model.base import Model
from helmhold.model.keys import ObjectKey


class Commit(Model):
    # As its tool writes it, such as main@sha1:1eabc9a4. A source that is not Git has a version or a digest here.
    revision: str
    # The repository's address or, where that is not known, the object that names it.
    source: str = ""
    recorded_by: ObjectKey

    def __str__(self) -> str:
        source = f" of {self.source}" if self.source else ""
        return f"{self.revision}{source}, as {self.recorded_by} records it"


def without_credentials(url: str) -> str:
    """Empty if the address cannot be told apart from them.

    It takes no URL parser, because Git also accepts user@host:path, and people leave a / or an @ in a password.
    """
    address, *query = re.split(r"[?#]", url, maxsplit=1)
    if "@" in "".join(query):
        return ""
    scheme = re.match(r"[a-z][a-z0-9+]*://", address, re.IGNORECASE)
    prefix = scheme[0] if scheme else ""
    return prefix + address.removeprefix(prefix).rpartition("@")[2]
