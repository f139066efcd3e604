"""The manual's commands for a cluster print what it shows. The tests share the tutorial's model, and run in order."""

import functools
import shutil
import subprocess

import pytest

from tests.cluster.support.cluster import ROOT, SCRIPTS, SYSTEM_NAMESPACE
from tests.cluster.support.namespace import SERVING
from tests.cluster.support.polling import until
from tests.docs.examples import MANUAL, commands, is_shown, run
from tests.support.model import MODEL_ID

README, TUTORIAL = ROOT / "README.md", ROOT / "docs/tutorial.md"
CHANGING_THE_MODEL = [ROOT / "docs/security.md", ROOT / "docs/autoscaling.md"]


def cluster_commands(page):
    return [each for each in commands(page) if each.is_run and each.needs_a_cluster]


OTHER_PAGES = [
    each for each in MANUAL if cluster_commands(each) and each not in (README, TUTORIAL, *CHANGING_THE_MODEL)
]


def follow(page, namespace, folder):
    def here(text):
        text = text.replace("/namespaces/truecast/", f"/namespaces/{SYSTEM_NAMESPACE}/")
        return text.replace(".default.svc", f".{namespace.name}.svc")

    for text, shown in cluster_commands(page):
        command = here(text).replace("kubectl", f"kubectl --namespace {namespace.name}", 1)
        printed = functools.partial(run, command, folder, namespace.cluster.folder / "in")
        if shown and text.startswith(("kubectl get", "curl", "kubectl exec")):  # a reader would look again
            look = functools.partial(printed, may_fail=True)
            until(lambda look=look, shown=shown: is_shown(look(), here(shown)), 180, pause=1, describe=look)
        else:
            output = printed()
            assert shown is None or is_shown(output, shown), f"{text}\n{output}"


def test_the_readme(namespace, tmp_path):
    """This cluster cannot reach Hugging Face, so the same model comes from its volume."""
    quickstart = shutil.copytree(ROOT / "examples", tmp_path / "examples") / "quickstart.yaml"
    quickstart.write_text(quickstart.read_text().replace(MODEL_ID, SERVING["model"]))
    follow(README, namespace, tmp_path)


def test_the_tutorial(cluster, module_namespace):
    with subprocess.Popen([SCRIPTS / "prometheus.sh", cluster.folder], stdout=subprocess.DEVNULL) as prometheus:
        try:
            follow(TUTORIAL, module_namespace, ROOT)
        finally:
            prometheus.terminate()


@pytest.mark.parametrize("page", [*OTHER_PAGES, *CHANGING_THE_MODEL], ids=lambda page: page.name)
def test_another_page(page, module_namespace):
    follow(page, module_namespace, ROOT)
