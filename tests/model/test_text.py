import pytest

from helmhold.model.errors import BadInput
from helmhold.model.text import quantity_bytes

SIZES = {"1.07e+10": 1.07e10, "1E3": 1000, "1E": 1e18, "8Gi": 8 * 2**30, "1500m": 1.5, "NaN": 0, "large": 0, "": 0}


@pytest.mark.parametrize(("text", "size"), SIZES.items())
def test_a_quantity_is_read_as_kubernetes_reads_it(text, size):
    assert quantity_bytes(text) == size


@pytest.mark.parametrize(
    "secret",
    [
        "AGE-SECRET-KEY-1hunter2hunter2",
        "xoxb-1-hunter2hunter2",
        "xapp-1-hunter2hunter2",
        "https://hooks.slack.com/services/T0/B0/hunter2",
        "https://user:hunter2@example.com/path",
    ],
)
def test_no_error_quotes_a_secret(secret):
    message = str(BadInput(f"cannot read {secret}: it is missing"))
    assert "hunter2" not in message
    assert message.endswith(": it is missing")
