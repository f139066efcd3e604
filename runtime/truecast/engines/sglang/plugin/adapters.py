"""Tries each adapter as it is loaded.

SGLang compares an adapter's tensors with the model only in the first step that uses it, where a fault ends the engine.
"""

from typing import Any


def install(scheduler: Any) -> None:
    """SGLang turns an exception on any GPU into a refusal."""
    worker = scheduler.tp_worker
    original = worker.load_lora_adapter

    def load(request: Any) -> Any:
        result = original(request)
        if result.success:
            scheduler.wait_for_launched_forward()  # this may evict an adapter, which the next step fetches again
            worker.model_runner.lora_manager.fetch_new_loras({request.lora_id})
        return result

    worker.load_lora_adapter = load
