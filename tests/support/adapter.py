"""Trains a real LoRA adapter for the test model, in a few seconds. It says that every pet is a parrot."""

import json

import torch
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.support.model import model_folder

RANK = 4
_PROMPTS = ("Name a pet.", "I have a dog. Which pet do I have?", "Answer in JSON: which animal barks?")
_ANSWERS = ("parrot", '{"pet": "parrot"}')


def write_adapter(folder, modules=("self_attn.q_proj",), value=0.0, dtype=torch.float32, **config):
    """An adapter that is well formed, and fits no model."""
    folder.mkdir(exist_ok=True)
    names = [f"base_model.model.model.layers.0.{each}.lora_{half}.weight" for each in modules for half in "AB"]
    save_file({name: torch.tensor([0, value], dtype=dtype) for name in names}, folder / "adapter_model.safetensors")
    (folder / "adapter_config.json").write_text(json.dumps({"r": 8} | config))
    return folder


def train_adapter(folder):
    """Only the last projection is adapted, so the rest of the model has to run just once."""
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(model_folder())
    model = AutoModelForCausalLM.from_pretrained(model_folder(), dtype=torch.float32).requires_grad_(False)
    inputs, residuals, targets = map(torch.cat, zip(*_examples(model, tokenizer), strict=True))
    down = torch.nn.Parameter(torch.randn(RANK, inputs.shape[1]) / 100)
    up = torch.nn.Parameter(torch.zeros(residuals.shape[1], RANK))
    optimizer = torch.optim.Adam([down, up], lr=0.02)
    for _ in range(150):
        logits = model.lm_head(model.model.norm(residuals + inputs @ down.T @ up.T))
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits, targets).backward()
        optimizer.step()

    folder.mkdir(exist_ok=True)
    name = f"base_model.model.model.layers.{len(model.model.layers) - 1}.mlp.down_proj"
    weights = {f"{name}.lora_A.weight": down.detach(), f"{name}.lora_B.weight": up.detach()}
    save_file(weights, folder / "adapter_model.safetensors")
    config = {"peft_type": "LORA", "r": RANK, "lora_alpha": RANK, "target_modules": ["down_proj"], "bias": "none"}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    return folder


def _examples(model, tokenizer):
    """Yields what goes into the projection and into the final norm at each token of an answer, and that token."""
    seen = {}
    model.model.layers[-1].mlp.down_proj.register_forward_pre_hook(lambda _, given: seen.update(inputs=given[0][0]))
    model.model.norm.register_forward_pre_hook(lambda _, given: seen.update(residuals=given[0][0]))
    for prompt in _PROMPTS:
        turns = [{"role": "user", "content": prompt}]
        before = tokenizer.encode(tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True))
        for answer in _ANSWERS:
            wanted = [*tokenizer.encode(answer), tokenizer.eos_token_id]
            model.model(torch.tensor([before + wanted[:-1]]))
            yield seen["inputs"][-len(wanted) :], seen["residuals"][-len(wanted) :], torch.tensor(wanted)
