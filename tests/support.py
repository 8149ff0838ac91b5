"""Waiting on conditions, and skipping honestly."""

import os
import time

import pytest


def eventually(condition, timeout=90):
    """Waits until the function returns something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still not so after {timeout} s"
        time.sleep(0.01)
    return result


def lacking(reason):
    """Skips the test for want of a program or a privilege. In CI that is a failure."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)
