"""Errors whose message is one line, fit to show to a person."""

import re

# People give a secret where the name of its file belongs, and an error about that name would quote it.
_SECRET = re.compile(r"(AGE-SECRET-KEY-|\bxox[a-z]-|\bxapp-|hooks\.slack\.com/)[\w/-]{12,}", re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r"(://)[^/\s:]*:[^/\s]*(?=@)")


class HelmholdError(Exception):
    """Something that we need is missing, wrong or out of reach."""

    exit_code = 2

    def __str__(self) -> str:
        return _PASSWORD_IN_URL.sub(r"\1(hidden)", _SECRET.sub(r"\1(hidden)", super().__str__()))


class BadInput(HelmholdError):
    """A file, flag or message cannot be used as it is. Trying again will not help."""


class Refused(HelmholdError):
    """The request was understood, and the answer is no."""

    exit_code = 1
