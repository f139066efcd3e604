"""What a test does when a tool or a privilege cannot be had."""

import os

import pytest


def unavailable(what, remedy):
    """Skip with the way to get it. CI has to run everything, so there it is a failure."""
    message = f"{what} is not available: {remedy}"
    if os.environ.get("CI") == "true":
        pytest.fail(message, pytrace=False)
    pytest.skip(message)
