"""A SentencePiece model begins its answer with a space, which is a token of its own before a digit."""

import shutil

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from tests.support import api
from tests.support.model import model_folder
from tests.support.threaded_server import ThreadedServer


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    backend = Tokenizer(models.BPE(byte_fallback=True))
    backend.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Metaspace(), pre_tokenizers.Digits(True)])
    bytes_ = [f"<0x{byte:02X}>" for byte in range(256)]
    trainer = trainers.BpeTrainer(special_tokens=bytes_, show_progress=False)
    backend.train_from_iterator(['none unsure yes 1 2 {"a": 1}'], trainer)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=Tokenizer(backend.model), eos_token="<|im_end|>")
    tokenizer.backend_tokenizer.pre_tokenizer = backend.pre_tokenizer
    tokenizer.chat_template = AutoTokenizer.from_pretrained(model_folder()).chat_template
    tokenizer.save_pretrained(folder := tmp_path_factory.mktemp("model"))
    shutil.copy(model_folder() / "config.json", folder)
    with ThreadedServer({"model": str(folder)}) as server:
        yield server


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("wishes", "constraint", "expected"),
    [
        ({'{"a": 1}': 1}, {"guided_json": {"type": "object"}}, ('{"a": 1}', [])),
        ({"none": 0.7, "1": 0.3}, {"guided_choice": ["1", "none"]}, ("none", [])),
        ({"none": 0.3, "1": 0.7}, {"guided_choice": ["1", "none"]}, ("1", [])),
        ({"unsure": 0.6, "1": 0.15, "2": 0.1, "none": 0.2}, {"guided_choice": ["1", "2", "none"]}, ("none", [""])),
        ({"unsure": 0.6, "2": 0.4}, {"guided_json": {"type": "integer"}}, ("2", [""])),
    ],
)
def test_the_space_changes_no_answer_and_hides_no_override(server, stream, wishes, constraint, expected):
    server.engine.prefer(wishes)
    reply = api.ask(server, stream=stream, **constraint)
    assert (reply.content, reply.overridden_fields) == expected
