"""Downloads from a real MinIO over TLS. Every test has credentials or turns their look-up off."""

import json
import os
import random
import shutil
import ssl
import subprocess
import sys
from pathlib import Path

import httpx
import obstore
import pytest
import trustme
from obstore.store import S3Store

from tests.cluster.support.polling import until
from tests.support import api
from tests.support.model import model_folder
from tests.support.prerequisites import unavailable
from tests.support.redis import free_port
from tests.support.server import ServerProcess
from truecast.server import buckets, weights
from truecast.server.disk_cache import DiskCache
from truecast.server.failures import Reason, StartError
from truecast.spec.resource import ModelSpec

MINIO = Path(__file__).parents[2] / ".tools/minio/bin/minio"
USER, PASSWORD = "tester", "a-long-password"
FILES = {"config.json": b"{}", "model.safetensors": random.Random(0).randbytes(100_000), "empty file é.txt": b""}


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    """Yields the variables that a client needs."""
    if not MINIO.exists():
        unavailable("MinIO", "run `make tools`")
    folder, authority, port = tmp_path_factory.mktemp("minio"), trustme.CA(), free_port()
    issued = authority.issue_cert("127.0.0.1")
    (folder / "data/weights").mkdir(parents=True)
    issued.private_key_pem.write_to_path(folder / "private.key")
    issued.cert_chain_pems[0].write_to_path(folder / "public.crt")
    authority.cert_pem.write_to_path(folder / "ca.crt")
    settings = {"MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": PASSWORD, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    command = [MINIO, "server", "--quiet", "--address", f"127.0.0.1:{port}", "--certs-dir", folder, folder / "data"]
    url, tls = f"https://127.0.0.1:{port}", ssl.create_default_context(cafile=folder / "ca.crt")

    def is_ready():
        try:
            return httpx.get(f"{url}/minio/health/cluster", verify=tls).is_success
        except httpx.TransportError:
            return False

    with subprocess.Popen(command, env=settings | {"HOME": str(folder), "MINIO_CI_CD": "1"}) as process:
        try:
            until(is_ready)
            yield {
                "AWS_ENDPOINT_URL": url,
                "AWS_CA_BUNDLE": str(folder / "ca.crt"),
                "AWS_ACCESS_KEY_ID": USER,
                "AWS_SECRET_ACCESS_KEY": PASSWORD,
                "AWS_EC2_METADATA_DISABLED": "true",
            }
        finally:
            process.kill()
    shutil.rmtree(folder)


@pytest.fixture
def bucket(minio, monkeypatch, tmp_path):
    """A store for this test's own prefix, which has FILES."""
    for name, value in minio.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(weights.constants, "HF_HOME", str(tmp_path))
    monkeypatch.setattr(buckets, "PART_BYTES", 10_000)
    monkeypatch.setattr(buckets, "RETRIES", 0)
    authority = Path(minio["AWS_CA_BUNDLE"]).read_bytes()
    store = S3Store("weights", prefix=tmp_path.name, client_options={"root_certificate": authority})
    for name, data in FILES.items():
        obstore.put(store, name, data)
    return store


def fetch(store, suffix=""):
    return weights.Weights().model(ModelSpec(model=f"s3://weights/{store.prefix}{suffix}"))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def fetched_parts(monkeypatch):
    numbers, real = [], buckets._fetch
    monkeypatch.setattr(buckets, "_fetch", lambda *given: (real(*given), numbers.append(given[1].number)))
    return numbers


def test_only_the_chosen_gguf_model_is_fetched_and_its_version_outlives_the_bucket(bucket):
    parts = {"m-00001-of-00002.gguf": b"first", "m-00002-of-00002.gguf": b"second"}
    for name, data in (parts | {"other.gguf": b"other"}).items():
        obstore.put(bucket, name, data)
    spec = ModelSpec(model=f"s3://weights/{bucket.prefix}/{min(parts)}", engine="LlamaCpp")
    file = (first := weights.Weights()).model(spec)
    assert (file.name, contents(file.parent)) == (min(parts), parts)
    obstore.delete(bucket, max(parts))
    assert weights.Weights(first.versions).model(spec) == file
    with pytest.raises(StartError, match=f"has no {max(parts)}"):
        weights.Weights().model(spec)


def test_only_the_models_files_are_fetched_and_only_once(bucket, fetched_parts):
    for unwanted in ("pytorch_model.bin", "modeling.py", "checkpoint-500/model.safetensors"):
        obstore.put(bucket, unwanted, b"x")
    assert contents(fetch(bucket)) == FILES
    assert (fetch(bucket, "/"), len(fetched_parts)) == (fetch(bucket), 11)


def test_a_file_that_has_changed_is_fetched_again_and_the_old_folder_stays(bucket):
    old = fetch(bucket)
    obstore.put(bucket, "config.json", b"[]")
    assert (contents(fetch(bucket)), contents(old)) == (FILES | {"config.json": b"[]"}, FILES)


def test_a_version_that_no_pod_uses_is_pruned_with_its_link(bucket, tmp_path):
    spec, cache = ModelSpec(model=f"s3://weights/{bucket.prefix}"), DiskCache(tmp_path, 1)
    old = (first := weights.Weights(cache=cache)).model(spec)
    (pinned := weights.Weights(first.versions, cache)).model(spec)
    first.close()
    obstore.put(bucket, "config.json", b"[]")
    new = (last := weights.Weights(cache=cache)).model(spec)
    assert contents(old) == FILES
    pinned.close()
    cache.prune()
    assert {path.resolve().stem for path in old.parent.iterdir()} == {new.name}
    last.close()


def test_a_pinned_version_comes_from_the_cache_or_is_refused(bucket, tmp_path):
    spec, first = ModelSpec(model=f"s3://weights/{bucket.prefix}"), weights.Weights()
    first.model(spec)
    obstore.put(bucket, "results.json", b"{}")
    shutil.rmtree(tmp_path / "buckets")
    assert "results.json" in contents(weights.Weights(first.versions).model(spec))

    obstore.put(bucket, "model.safetensors", bytes(100_000))
    assert contents(weights.Weights(first.versions).model(spec)).items() >= FILES.items()
    shutil.rmtree(tmp_path / "buckets")
    with pytest.raises(StartError, match="has changed") as raised:
        weights.Weights(first.versions).model(spec)
    assert raised.value.reason is Reason.WEIGHTS_CHANGED


def test_an_interrupted_download_is_not_used_and_resumes(bucket, fetched_parts, monkeypatch, tmp_path):
    real = buckets._fetch

    def fail_in_mid_part(store, part, path):
        if part.number == 5:
            with path.open("r+b") as target:
                target.seek(part.start)
                target.write(b"junk")
            raise OSError(28, "No space left on device")
        real(store, part, path)

    with monkeypatch.context() as patched, pytest.raises(StartError, match="No space left") as raised:
        patched.setattr(buckets, "_fetch", fail_in_mid_part)
        fetch(bucket)
    assert raised.value.reason is Reason.DOWNLOAD_FAILED
    assert not list(tmp_path.glob("buckets/*/config.json"))
    assert contents(fetch(bucket)) == FILES
    assert sorted(fetched_parts) == list(range(11))


def test_a_file_that_is_replaced_during_the_download_is_never_mixed(bucket, monkeypatch):
    real = buckets._fetch_all
    replace = lambda *given: (obstore.put(bucket, "model.safetensors", bytes(100_000)), real(*given))  # noqa: E731
    monkeypatch.setattr(buckets, "_fetch_all", replace)
    with pytest.raises(StartError, match=r"(?i)precondition"):
        fetch(bucket)


def test_pods_that_share_a_cache_download_once(bucket, tmp_path):
    program = f"""
import logging
from truecast.server import buckets, weights
from truecast.spec.resource import ModelSpec
logging.basicConfig(level="INFO")
buckets.PART_BYTES = 1000
print(weights.Weights().model(ModelSpec(model="s3://weights/{bucket.prefix}")), end="")
"""
    options = {"env": os.environ | {"HF_HOME": str(tmp_path)}, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    pods = [subprocess.Popen([sys.executable, "-c", program], text=True, **options) for _ in range(3)]
    folders, logs = zip(*(pod.communicate() for pod in pods), strict=True)
    assert [contents(Path(folder)) for folder in folders] == [FILES] * 3, logs
    assert "".join(logs).count("downloading") == 1


@pytest.mark.parametrize(
    ("variables", "url", "reason", "cause"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "wrong-secret"}, None, Reason.STORAGE_DENIED, "SignatureDoesNotMatch"),
        (dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")), None, Reason.STORAGE_DENIED, "AccessDenied"),
        ({"AWS_CA_BUNDLE": None}, None, Reason.DOWNLOAD_FAILED, "UnknownIssuer"),
        ({"AWS_CA_BUNDLE": "/absent.crt"}, None, Reason.DOWNLOAD_FAILED, "/absent.crt"),
        ({"AWS_ENDPOINT_URL": "127.0.0.1:9"}, None, Reason.CONFIG_INVALID, "must start with"),
        ({}, "s3://absent/model", Reason.MODEL_NOT_FOUND, "NoSuchBucket"),
        ({}, "s3://weights/absent", Reason.MODEL_NOT_FOUND, "has no files"),
    ],
)
def test_a_failure_names_its_cause_and_no_secret(bucket, monkeypatch, variables, url, reason, cause):
    for name, value in variables.items():
        monkeypatch.setenv(name, value) if value else monkeypatch.delenv(name)
    with pytest.raises(StartError, match=cause) as raised:
        weights.Weights().model(ModelSpec(model=url or f"s3://weights/{bucket.prefix}"))
    assert raised.value.reason is reason
    assert "wrong-secret" not in str(raised.value) and PASSWORD not in str(raised.value)


def test_a_gs_url_is_read_through_the_xml_api_that_minio_shares(bucket, minio, monkeypatch):
    statement = {"Effect": "Allow", "Principal": "*", "Action": ["s3:GetObject", "s3:ListBucket"]}
    policy = {
        "Version": "2012-10-17",
        "Statement": [statement | {"Resource": ["arn:aws:s3:::public", "arn:aws:s3:::public/*"]}],
    }
    curl = ["curl", "--fail", "--silent", "--cacert", minio["AWS_CA_BUNDLE"], "--aws-sigv4", "aws:amz:us-east-1:s3"]
    curl += ["--user", f"{USER}:{PASSWORD}", "--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "--request", "PUT"]
    url = f"{minio['AWS_ENDPOINT_URL']}/public"
    subprocess.run([*curl, url], check=True)
    subprocess.run([*curl, f"{url}?policy=", "--data", json.dumps(policy)], check=True)
    store = S3Store("public", prefix="model", client_options=bucket.client_options)
    for name, data in FILES.items():
        obstore.put(store, name, data)

    monkeypatch.setenv("GOOGLE_BASE_URL", minio["AWS_ENDPOINT_URL"])
    monkeypatch.setenv("GOOGLE_SKIP_SIGNATURE", "true")
    monkeypatch.setenv("SSL_CERT_FILE", minio["AWS_CA_BUNDLE"])
    assert contents(weights.Weights().model(ModelSpec(model="gs://public/model"))) == FILES


@pytest.mark.model
@pytest.mark.slow
def test_a_real_model_is_served_from_a_bucket(bucket, tmp_path):
    for file in model_folder().iterdir():
        obstore.put(bucket, f"real/{file.name}", file)
    spec = {"model": f"s3://weights/{bucket.prefix}/real", "engine": "Transformers"}
    with ServerProcess(spec, HF_HOME=tmp_path) as server:
        question = [{"role": "user", "content": "What is the capital of France?"}]
        assert "Paris" in api.ask(server, messages=question, temperature=0, max_tokens=10).content
    shutil.rmtree(tmp_path)
