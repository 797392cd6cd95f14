"""Errors whose message is one line, fit to show to a person."""


class HelmholdError(Exception):
    """Something that we need is missing, wrong or out of reach."""

    exit_code = 2


class BadInput(HelmholdError):
    """A file, flag or message cannot be used as it is. Trying again will not help."""


class Refused(HelmholdError):
    """The request was understood, and the answer is no."""

    exit_code = 1
