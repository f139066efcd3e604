import os
import subprocess
import sys

from truecast.engines.tensorrt.names import FOLDER_VARIABLE


def modules_at_start(**variables):
    script = "import sys; print(*sys.modules)"
    environment = {name: value for name, value in os.environ.items() if name != FOLDER_VARIABLE} | variables
    return subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).split()


class TestStartUp:
    def test_the_hook_is_not_imported_without_its_variable(self):
        assert "truecast" not in modules_at_start()

    def test_with_its_variable_the_hook_imports_nothing_heavy(self, tmp_path):
        modules = modules_at_start(**{FOLDER_VARIABLE: str(tmp_path)})
        assert "truecast.engines.tensorrt.hook" in modules
        assert not {"torch", "xgrammar", "redis"} & set(modules)
