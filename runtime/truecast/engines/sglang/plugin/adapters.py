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
            manager = worker.model_runner.lora_manager
            _require_widths(manager.loras[request.lora_id].layers, manager.lora_modules)
            scheduler.wait_for_launched_forward()  # this may evict an adapter, which the next step fetches again
            manager.fetch_new_loras({request.lora_id})
        return result

    worker.load_lora_adapter = load


def _require_widths(layers: list[Any], modules_by_layer: list[dict[str, Any]]) -> None:
    """SGLang cuts each GPU's part out of a tensor, and so would not notice one that is too wide."""
    for layer, modules in zip(layers, modules_by_layer, strict=False):
        for path, module in modules.items():
            width = getattr(module.base_layer, "input_size", None)
            for name, weight in layer.weights.items():
                if width and name.endswith(f"{path}.lora_A.weight") and weight.shape[-1] != width:
                    raise ValueError(f"its tensor {name} has {weight.shape[-1]} columns, and this model needs {width}")
