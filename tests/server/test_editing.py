"""`truecast serve` follows edits to its manifest."""

import json

from tests.support import api
from tests.support.model import model_folder
from tests.support.server import manifest
from tests.support.threaded_server import ThreadedServer
from tests.support.waiting import eventually


async def test_schemas_change_at_once_a_broken_file_changes_nothing_and_other_edits_ask_for_a_restart(tmp_path, caplog):
    file, spec = tmp_path / "model.json", {"model": str(model_folder()), "engine": "Transformers"}

    def save(choice, **fields):
        file.write_text(json.dumps(manifest(spec | {"schemas": [{"name": "s", "choices": [choice]}]} | fields)))

    def answer():
        response = api.post(server, model="orders/s")
        return response.is_success and api.read(response).content

    save("a")
    with ThreadedServer(spec, manifest=file) as server:
        await eventually(lambda: answer() == "a")
        file.write_text("{")
        await eventually(lambda: "keeping the previous ones" in caplog.text)
        assert answer() == "a" and "restart" not in caplog.text
        save("b", tuning={"maxBatchSize": 3})
        (warning,) = await eventually(lambda: [each for each in caplog.records if "restart" in each.message])
        assert warning.fields == ["spec.tuning"]
        await eventually(lambda: answer() == "b")
