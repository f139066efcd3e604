import pytest

from tests.engines.tensorrt.stand_in import write_model


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model"))
