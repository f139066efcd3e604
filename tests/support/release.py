"""The source trees of the releases, from the repository's history."""

import functools
import subprocess
import tempfile
from pathlib import Path

from tests.support.prerequisites import unavailable

ROOT = Path(__file__).parents[2]
RELEASES = {"0.1.0": "38b041b", "0.2.0": "8dd65b7"}
LAST = list(RELEASES)[-1]


@functools.cache
def _unpacked(commit):
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        unavailable(f"The commit {commit}", "run `git fetch --unshallow`")
    folder = tempfile.TemporaryDirectory(prefix="truecast-release-")
    subprocess.run(["tar", "--extract"], input=archive.stdout, cwd=folder.name, check=True)
    return folder


def release_tree(version=LAST):
    return Path(_unpacked(RELEASES[version]).name)


def python_path(tree):
    """With this as PYTHONPATH, Python imports Truecast from that tree."""
    return f"{tree}/runtime:{tree}/operator"
