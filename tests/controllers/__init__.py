"""Runs the real Flux, k3s and Sveltos controllers on a sandbox."""

import pytest

pytest.register_assert_rewrite("tests.controllers.release", "tests.controllers.flux_site")
