"""Pruning a cache that pods share, and passing compiled kernels on through it."""

import contextlib
import os
import shutil
import subprocess
import sys

import pytest

from tests.server.test_weights import FIRST, SECOND, hub  # noqa: F401 (a fixture)
from truecast.server import disk_cache
from truecast.server.disk_cache import DiskCache, Kind
from truecast.server.failures import StartError
from truecast.server.kernels import Kernels
from truecast.server.weights import Weights
from truecast.spec.resource import ModelSpec

HOLDER = """
import fcntl, sys
with open(sys.argv[1]) as marker:
    fcntl.flock(marker, fcntl.LOCK_SH)
    print(flush=True)
    sys.stdin.read()
"""


def entry(folder, name, kind=Kind.BUCKETS, last_use=0):
    """Adds 100 bytes that no pod uses any more."""
    (folder / kind).mkdir(exist_ok=True)
    (folder / kind / name).write_bytes(bytes(100))
    with contextlib.ExitStack() as locks:
        DiskCache(folder).hold(locks, kind, name)
    os.utime(folder / "in-use" / f"{kind}.{name}", (last_use, last_use))


def names(folder):
    return {path.name for path in folder.iterdir()}


def gauges(cache):
    return [family.samples[0].value for family in cache.collect()]


def test_what_was_used_longest_ago_is_removed_until_the_rest_fits(tmp_path):
    entry(tmp_path, "newest", last_use=4)
    entry(tmp_path, "oldest", last_use=1)
    entry(tmp_path, "older", Kind.KERNELS, last_use=2)
    entry(tmp_path, "old", last_use=3)
    (cache := DiskCache(tmp_path, 250)).prune()
    assert (names(tmp_path / "buckets"), names(tmp_path / "kernels")) == ({"newest", "old"}, set())
    assert gauges(cache) == [200, 250]


def test_an_entry_stays_until_the_process_that_uses_it_is_gone(tmp_path):
    entry(tmp_path, "used")
    command, cache = [sys.executable, "-S", "-c", HOLDER, tmp_path / "in-use/buckets.used"], DiskCache(tmp_path, 1)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as pod:
        pod.stdout.readline()
        cache.prune()
        assert (names(tmp_path / "buckets"), gauges(cache)) == ({"used"}, [100, 1])
        pod.kill()
    assert (tmp_path / "in-use/buckets.used").stat().st_mtime > 0
    cache.prune()
    assert names(tmp_path / "buckets") == set()


def test_files_that_no_pod_has_marked_count_and_are_never_removed(tmp_path):
    entry(tmp_path, "marked")
    (tmp_path / "buckets/unmarked").write_bytes(bytes(100))
    DiskCache(tmp_path, 150).prune()
    DiskCache(tmp_path, 1).prune()
    assert names(tmp_path / "buckets") == {"unmarked"}


def test_a_download_prunes_only_if_it_fails_and_nobody_prunes_meanwhile(tmp_path):
    entry(tmp_path, "unused")
    with DiskCache(tmp_path, 1).adding():
        DiskCache(tmp_path, 1).prune()
        assert names(tmp_path / "buckets") == {"unused"}
    assert names(tmp_path / "buckets") == {"unused"}
    with pytest.raises(OSError, match="full"), DiskCache(tmp_path, 1).adding():
        raise OSError("full")
    assert names(tmp_path / "buckets") == set()


def test_a_download_that_the_user_has_put_there_is_never_pruned(tmp_path, monkeypatch):
    spec = ModelSpec(model="maker/model", revision=FIRST)
    folder = Weights().model(spec)
    monkeypatch.setattr(disk_cache.constants, "HF_HUB_OFFLINE", True)
    (pod := Weights(cache=DiskCache(tmp_path, 1))).model(spec)
    pod.close()
    DiskCache(tmp_path, 1).prune()
    assert (folder / "model.safetensors").read_text() == FIRST


def test_without_a_size_only_kernels_are_pruned(tmp_path, monkeypatch):
    monkeypatch.setattr(disk_cache, "KERNELS_BYTES", 150)
    entry(tmp_path, "weights")
    entry(tmp_path, "old", Kind.KERNELS, last_use=1)
    entry(tmp_path, "new", Kind.KERNELS, last_use=2)
    DiskCache(tmp_path).prune()
    assert (names(tmp_path / "buckets"), names(tmp_path / "kernels")) == ({"weights"}, {"new"})


def test_a_commit_is_removed_from_under_its_successor(tmp_path):
    def fetch(commit, name="maker/model"):
        weights = Weights(cache=DiskCache(tmp_path, 1))
        return weights, weights.model(ModelSpec(model=name, revision=commit))

    (old_pod, old), (copy_pod, copy), (new_pod, new) = fetch(FIRST), fetch(FIRST, "maker/copy"), fetch(SECOND)
    old_pod.close()
    DiskCache(tmp_path, 1).prune()
    assert (copy / "model.safetensors").read_text() == FIRST
    copy_pod.close()
    DiskCache(tmp_path, 1).prune()
    assert (old.exists(), copy.exists(), (new / "model.safetensors").read_text()) == (False, False, SECOND)
    new_pod.close()
    DiskCache(tmp_path, 1).prune()
    assert not list(tmp_path.rglob("*.safetensors"))
    assert (fetch(FIRST)[1] / "model.safetensors").read_text() == FIRST


def test_a_download_that_fails_makes_room_for_its_next_try(tmp_path, hub):  # noqa: F811
    entry(tmp_path, "unused")
    hub.status = 401
    with pytest.raises(StartError):
        Weights(cache=DiskCache(tmp_path, 1)).model(ModelSpec(model="maker/model"))
    assert names(tmp_path / "buckets") == set()


def test_a_cache_that_cannot_be_locked_still_serves(tmp_path):
    (tmp_path / "in-use").touch()
    assert Weights(cache=DiskCache(tmp_path, 1)).model(ModelSpec(model="maker/model")).name == FIRST


class TestKernels:
    @pytest.fixture(autouse=True)
    def folders(self, tmp_path, monkeypatch):
        self.cache, self.home = tmp_path / "cache", tmp_path / "home"
        self.kernel = self.home / ".triton/a/kernel.so"
        self.cache.mkdir()
        monkeypatch.setenv("HOME", str(self.home))
        with contextlib.ExitStack() as self.pods:
            first = self.new_pod()
            self.kernel.parent.mkdir(parents=True)
            self.kernel.write_text("code")
            os.utime(self.kernel, (1000, 1000))
            (self.home / "token").write_text("no kernel")
            first.save()
            yield

    def new_pod(self, key="key", revision="r1"):
        shutil.rmtree(self.home, ignore_errors=True)
        kernels = Kernels(DiskCache(self.cache), key, revision, [".triton", ".absent"])
        self.pods.callback(kernels.close)
        kernels.restore()
        return kernels

    def test_a_later_pod_gets_them_and_writes_only_if_it_has_compiled_more(self):
        kernels, inode = self.new_pod(), (self.cache / "kernels/r1").stat().st_ino
        assert (self.kernel.read_text(), self.kernel.stat().st_mtime, names(self.home)) == ("code", 1000, {".triton"})
        kernels.save()
        assert (self.cache / "kernels/r1").stat().st_ino == inode
        self.kernel.with_name("other.so").write_text("for another GPU")
        kernels.save()
        self.new_pod()
        assert (names(self.kernel.parent), names(self.cache / "kernels")) == ({"kernel.so", "other.so"}, {"r1"})

    @pytest.mark.parametrize("pod", [{"key": "of another model"}, {"revision": "r2"}])
    def test_no_other_model_or_revision_runs_them(self, pod):
        shutil.copy(self.cache / "kernels/r1", self.cache / "kernels/r2")
        self.new_pod(**pod)
        assert not self.home.exists()

    def test_an_archive_that_was_changed_is_ignored_and_replaced(self):
        archive = self.cache / "kernels/r1"
        archive.write_bytes(archive.read_bytes().replace(b"code", b"edit"))
        kernels = self.new_pod()
        assert not self.home.exists()
        self.kernel.parent.mkdir(parents=True)
        self.kernel.write_text("again")
        kernels.save()
        self.new_pod()
        assert self.kernel.read_text() == "again"

    def test_those_with_which_a_start_has_failed_are_not_tried_again(self):
        self.new_pod().discard()
        assert (self.kernel.exists(), names(self.cache / "kernels")) == (False, set())
