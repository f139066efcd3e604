"""The limit on open files, in a process of its own."""

import subprocess
import sys

import pytest

CODE = """
from resource import RLIMIT_NOFILE, getrlimit, setrlimit
from truecast.open_files import allow_many_open_files
setrlimit(RLIMIT_NOFILE, (256, 1000))
allow_many_open_files({})
print(getrlimit(RLIMIT_NOFILE)[0])
"""


@pytest.mark.parametrize(("wanted", "limit"), [("", 1000), (500, 500), (100, 256)])
def test_it_is_raised_as_far_as_the_system_allows_and_never_lowered(wanted, limit):
    assert int(subprocess.check_output([sys.executable, "-c", CODE.format(wanted)])) == limit
