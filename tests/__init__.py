import pytest

pytest.register_assert_rewrite("tests.deployment", "tests.workloads")
