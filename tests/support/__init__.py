import pytest

pytest.register_assert_rewrite("tests.support.app", "tests.support.rig")
