"""What a failed start leaves behind."""

import signal
import subprocess

import psutil
import pytest

from tests.support.model import model_folder
from truecast.engines.interface import EngineConfig, EngineError
from truecast.engines.sglang.engine import SglangEngine
from truecast.spec.tuning import Tuning


def test_a_failed_start_gives_its_cause_and_touches_no_other_process_or_signal():
    """SGLang's own Engine would end by killing every child of this process."""
    signals = (signal.SIGTERM, signal.SIGQUIT, signal.SIGINT)
    handlers = [*map(signal.getsignal, signals)]
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as worker:
        children = psutil.Process().children()
        with pytest.raises(EngineError, match=r"engineOptions\.pagesize .*did you mean page_size"):
            SglangEngine(EngineConfig(model_folder(), 0, Tuning.model_validate({"engineOptions": {"pagesize": 4}})))
        assert worker.poll() is None and psutil.Process().children() == children
    assert [*map(signal.getsignal, signals)] == handlers


def test_a_build_for_the_cpu_is_not_taken_for_one_for_gpus():
    with pytest.raises(EngineError, match=r"set spec\.gpus to 0"):
        SglangEngine(EngineConfig(model_folder(), 1, Tuning()))
