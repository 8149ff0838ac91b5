"""Has pytest explain the assertions that the machines make outside test files."""

import pytest

pytest.register_assert_rewrite("tests.properties.machine", "tests.properties.hunting")
