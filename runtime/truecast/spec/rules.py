"""The rules that concern several fields of a spec. The API server applies each as CEL, and the parser as Python."""

import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from truecast.profiles.table import GGUF_ENGINE, PROFILES, EngineName
from truecast.spec.location import FORMS, GGUF_FILE, LocationRule, location_rules
from truecast.spec.pod import GPU_PART

if TYPE_CHECKING:
    from truecast.spec.resource import ModelSpec


class Rule(NamedTuple):
    cel: str
    holds: Callable[["ModelSpec"], object]
    message: str


def _location_rule(rule: LocationRule) -> Rule:
    return Rule(rule.cel, lambda spec: rule.allows(spec.model), rule.message)


def _engine_rules(engine: EngineName) -> Iterator[Rule]:
    profile = PROFILES[engine]

    def rule(cel: str, holds: Callable[["ModelSpec"], object], message: str) -> Rule:
        return Rule(
            f"self.engine != '{engine}' || {cel}",
            lambda spec: spec.engine != engine or holds(spec),
            f"{engine} {message}",
        )

    if profile.on_cpu is None:
        hint = "for a CPU, choose another engine; for a MIG slice or a shared GPU, leave gpus out and set gpuResource"
        yield rule("!has(self.gpus) || self.gpus > 0", lambda spec: spec.gpu_count, f"needs at least one GPU; {hint}")
    if profile.on_gpus is None:
        yield rule(
            "(!has(self.gpus) || self.gpus == 0) && !has(self.gpuResource) && !has(self.gpuClaimTemplateName)",
            lambda spec: not (spec.gpu_count or spec.gpu_resource or spec.gpu_claim_template_name),
            "uses no GPU",
        )
    if not profile.has_lora:
        yield rule(f"!({HAS_LORA})", lambda spec: not spec.lora, "has no LoRA adapters")
    if profile.worker_function is None:
        yield rule("self.nodes == 1", lambda spec: spec.nodes == 1, "cannot run one replica on several nodes")


def _accepts_a_declared_schema(spec: "ModelSpec") -> bool:
    names = {each.name for each in spec.schemas if each.json_schema is not None or each.config_map_key_ref}
    return not spec.acceptance or spec.acceptance.schema_name in names


def _pool_needs_no_service(spec: "ModelSpec") -> bool:
    scales_to_zero = spec.autoscaling and not spec.autoscaling.min_replicas
    return not (spec.route and spec.route.inference_pool and (spec.canary or scales_to_zero))


HAS_LORA = "has(self.tuning.lora) || has(self.adapters) && size(self.adapters) > 0"
_RESOURCE_NAME = "[a-z0-9][-a-z0-9.]*/[-A-Za-z0-9_.]+"

RULES = (
    *map(_location_rule, location_rules(*FORMS)),
    *(rule for engine in EngineName for rule in _engine_rules(engine)),
    Rule(
        f"self.engine == '{GGUF_ENGINE}' || !has(self.modelFile) && !has(self.tuning.expertsOnCpu)",
        lambda spec: spec.engine == GGUF_ENGINE or (spec.model_file, spec.tuning.experts_on_cpu) == (None, None),
        f"modelFile and tuning.expertsOnCpu are only for the engine {GGUF_ENGINE}",
    ),
    Rule(
        f"!has(self.modelFile) || !self.model.matches('^({GGUF_FILE})$')",
        lambda spec: not (spec.model_file and re.fullmatch(GGUF_FILE, spec.model)),
        "model already names a file, so leave modelFile out",
    ),
    Rule(
        f"!has(self.gpuResource) || self.gpuResource.matches('^{_RESOURCE_NAME}$')",
        lambda spec: spec.gpu_resource is None or re.fullmatch(_RESOURCE_NAME, spec.gpu_resource),
        "write gpuResource with its domain, as `kubectl describe node` lists it, such as nvidia.com/mig-3g.40gb",
    ),
    Rule(
        "!has(self.gpuResource) || !has(self.gpuClaimTemplateName)",
        lambda spec: not (spec.gpu_resource and spec.gpu_claim_template_name),
        "set either gpuResource or gpuClaimTemplateName",
    ),
    Rule(
        "!has(self.gpus) || self.gpus > 0 || !has(self.gpuResource) && !has(self.gpuClaimTemplateName)",
        lambda spec: spec.gpus != 0 or not (spec.gpu_resource or spec.gpu_claim_template_name),
        "gpus counts the devices of gpuResource or gpuClaimTemplateName, so it cannot be 0",
    ),
    Rule(
        f"!has(self.gpuResource) || !self.gpuResource.matches('^{GPU_PART}$') "
        "|| self.nodes == 1 && (!has(self.gpus) || self.gpus == 1)",
        lambda spec: not re.fullmatch(GPU_PART, spec.gpu_resource or "") or spec.gpu_count * spec.nodes == 1,
        "a model cannot be split across MIG slices or shared GPUs: leave gpus and nodes at 1",
    ),
    Rule(
        f"self.nodes == 1 || !has(self.canary) && !({HAS_LORA})",
        lambda spec: spec.nodes == 1 or not (spec.canary or spec.lora),
        "a replica on several nodes can have neither a canary nor LoRA adapters",
    ),
    Rule(
        "!has(self.canary) || !has(self.autoscaling) || self.rolloutStrategy == 'SurgeFirst'",
        lambda spec: not (spec.canary and spec.autoscaling) or spec.rollout_strategy == "SurgeFirst",
        "with autoscaling, a canary needs the rolloutStrategy SurgeFirst, or scaling down could stop every old pod",
    ),
    Rule(
        "!has(self.adapters) || self.adapters.all(each, "
        "each.name != self.model && !(has(self.servedNames) && each.name in self.servedNames))",
        lambda spec: not any(each.name in (spec.model, *spec.served_names) for each in spec.adapters),
        "an adapter's name cannot be spec.model or one of the servedNames",
    ),
    Rule(
        "!has(self.acceptance) || has(self.schemas) && self.schemas.exists(each, "
        "each.name == self.acceptance.schema && (has(each.jsonSchema) || has(each.configMapKeyRef)))",
        _accepts_a_declared_schema,
        "acceptance.schema must be the name of a JSON Schema in spec.schemas",
    ),
    Rule(
        "!has(self.acceptance) || !has(self.acceptance.adapter) "
        "|| has(self.adapters) && self.adapters.exists(each, each.name == self.acceptance.adapter)",
        lambda spec: not spec.acceptance or spec.acceptance.adapter in (None, *(each.name for each in spec.adapters)),
        "acceptance.adapter must be the name of an adapter in spec.adapters",
    ),
    Rule(
        "!has(self.route) || !has(self.route.inferencePool) "
        "|| !has(self.canary) && (!has(self.autoscaling) || self.autoscaling.minReplicas > 0)",
        _pool_needs_no_service,
        "a gateway sends an InferencePool's requests straight to its pods, so route.inferencePool cannot be combined "
        "with canary or with a minReplicas of 0",
    ),
    Rule(
        "!self.sharedEndpoint || !has(self.access.tlsSecretName) && !has(self.access.allowFrom)",
        lambda spec: not (spec.shared_endpoint and (spec.access.tls_secret_name or spec.access.allow_from)),
        "the shared endpoint serves plain HTTP to the whole cluster, so sharedEndpoint cannot be combined with "
        "access.tlsSecretName or access.allowFrom",
    ),
)
