from dataclasses import dataclass, field


@dataclass(kw_only=True, slots=True)
class GuidedDecodingParams:
    json: str | None = None
    regex: str | None = None
    grammar: str | None = None


@dataclass(kw_only=True, slots=True)
class SamplingParams:
    max_tokens: int = 32
    end_id: int | None = None
    stop_token_ids: list[int] = field(default_factory=list)
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    seed: int | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    repetition_penalty: float | None = None
    prompt_ignore_length: int | None = None
    ignore_eos: bool = False
    min_tokens: int | None = None
    embedding_bias: object = None
    logprobs: int | None = None
    detokenize: bool = True
    guided_decoding: GuidedDecodingParams | None = None

    def __post_init__(self):
        if self.embedding_bias is not None:
            self.embedding_bias = self.embedding_bias.numpy()  # multiprocessing would share a tensor, and not copy it
        if self.top_p is not None and not 0 <= self.top_p <= 1:
            raise ValueError(f"top_p is out of range: {self.top_p}")
        if (self.top_k or 0) < 0 or (self.temperature or 0) < 0:
            raise ValueError("top_k and temperature cannot be negative")
        guide = self.guided_decoding
        if guide and sum(form is not None for form in (guide.json, guide.regex, guide.grammar)) > 1:
            raise ValueError("only one guide can be used for a request")
