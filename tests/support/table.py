import pytest


def situations(names, rows):
    """Parametrize a test from {situation: arguments}."""
    return pytest.mark.parametrize(names, rows.values(), ids=list(rows))
