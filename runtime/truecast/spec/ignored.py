"""The settings that would have no effect, or not the one that was meant.

The API server, `truecast check` and `truecast serve` refuse them. The parser does not, because a cluster may have
stored a resource with one before there was a rule. That resource is still served and edited, and its status names it.
"""

import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from truecast.profiles.table import GGUF_ENGINE, PROFILES, EngineName
from truecast.spec.autoscaling import Autoscaling, ScalingMode
from truecast.spec.location import BUCKETS, CLAIM, FOLDER_STARTS, GGUF_FILE, IMAGE, KNOWN_FORM
from truecast.spec.pod import GPU_PART, MIG_SLICE, OWN_ANNOTATIONS, OWN_LABELS
from truecast.spec.rules import HAS_LORA
from truecast.spec.serving import Images
from truecast.spec.tuning import USUAL_MEMORY_PERCENT, KvCache, KvCacheType

if TYPE_CHECKING:
    from truecast.spec.resource import ModelSpec

_STORED = "oldSelf.value()"


class Ignored(NamedTuple):
    condition: str
    """In CEL, whether the spec has the setting."""

    applies: Callable[["ModelSpec"], object]
    message: str

    was_stored: str | None = None
    """In CEL, whether the spec that an update replaces had the setting too. The default is `condition` for that spec.

    The API server knows no bounds on the strings and lists of that spec, so it refuses a rule that searches them.
    """

    @property
    def cel(self) -> str:
        was_stored = self.was_stored or _in_stored(self.condition)
        return f"!({self.condition}) || oldSelf.hasValue() && ({was_stored})"


def ignored_settings(spec: "ModelSpec") -> list[str]:
    """A message for each setting of the spec that has no effect."""
    return [each.message for each in IGNORED if each.applies(spec)]


def _in_stored(condition: str) -> str:
    return condition.replace("self.", f"{_STORED}.")


def _starts_with(*starts: str) -> str:
    return f"({' || '.join(f'self.model.startsWith({start!r})' for start in starts)})"


def _weights() -> Iterator[Ignored]:
    mounted = (f"{CLAIM}://", f"{IMAGE}://")
    not_on_the_hub = (*mounted, *(f"{scheme}://" for scheme in BUCKETS), *FOLDER_STARTS)
    advice = "is no Hugging Face id: put a scheme such as s3:// or oci:// before it, or / or ./ before a folder"
    yield Ignored(
        f"!self.model.matches('^({KNOWN_FORM})$')",
        lambda spec: not re.fullmatch(KNOWN_FORM, spec.model),
        f"model {advice}, or choose a GGUF file with modelFile",
        was_stored=f"{_STORED}.model == self.model",
    )
    yield Ignored(
        f"self.engine != '{GGUF_ENGINE}' && self.model.matches('^({GGUF_FILE})$')",
        lambda spec: spec.engine != GGUF_ENGINE and re.fullmatch(GGUF_FILE, spec.model),
        f"model is a GGUF file, so set engine to {GGUF_ENGINE}",
        was_stored=f"{_STORED}.model == self.model && {_STORED}.engine == self.engine",
    )
    yield Ignored(
        f"has(self.adapters) && self.adapters.exists(each, !each.model.matches('^({KNOWN_FORM})$'))",
        lambda spec: not all(re.fullmatch(KNOWN_FORM, each.model) for each in spec.adapters),
        f"an adapter's model {advice}",
        was_stored=f"has({_STORED}.adapters) && {_STORED}.adapters == self.adapters",
    )
    yield Ignored(
        f"has(self.revision) && {_starts_with(*not_on_the_hub)}",
        lambda spec: spec.revision and spec.model.startswith(not_on_the_hub),
        "revision has an effect only for a model on Hugging Face: name the version in the path or the tag",
    )
    yield Ignored(
        f"has(self.hub.tokenSecretRef) && {_starts_with(*not_on_the_hub)} && !({HAS_LORA}) && !self.trustRemoteCode "
        "&& !(has(self.tuning.speculation) && has(self.tuning.speculation.draftModel))",
        lambda spec: (
            spec.hub.token_secret_ref
            and spec.model.startswith(not_on_the_hub)
            and not (spec.lora or spec.trust_remote_code)
            and not (spec.tuning.speculation and spec.tuning.speculation.draft_model)
        ),
        "hub.tokenSecretRef has no effect, since nothing comes from Hugging Face; a bucket's keys go in pod.envFrom",
    )
    downloads_nothing = f"has(self.hub.cacheClaimName) && {_starts_with(*mounted)} && !({HAS_LORA})"
    compiling = [str(engine) for engine in EngineName if PROFILES[engine].kernel_folders]
    is_one_claim = f"(self.model + '/').startsWith('{CLAIM}://' + self.hub.cacheClaimName + '/')"
    yield Ignored(
        f"{downloads_nothing} && (!(self.engine in {compiling}) || {is_one_claim})",
        lambda spec: (
            spec.hub.cache_claim_name
            and spec.model.startswith(mounted)
            and not (spec.lora or spec.caches_kernels_on_a_claim)
        ),
        "hub.cacheClaimName has no effect, since a model on a claim or in an image is not downloaded; only "
        f"{' and '.join(compiling)} keeps kernels there, and not on the model's own claim",
        was_stored=_in_stored(downloads_nothing),
    )
    yield Ignored(
        "has(self.hub.cacheSize) && !has(self.hub.cacheClaimName)",
        lambda spec: spec.hub.cache_size and not spec.hub.cache_claim_name,
        "hub.cacheSize has no effect without hub.cacheClaimName; the chart sets the size of a node's cache",
    )


def _engines() -> Iterator[Ignored]:
    images, percent = Images(), "self.tuning.kvCache.memoryPercent"
    has_memory_percent = f"has({percent}) && {percent} != {USUAL_MEMORY_PERCENT}"

    def sets_memory(spec: "ModelSpec") -> bool:
        return spec.tuning.kv_cache.memory_percent not in (None, USUAL_MEMORY_PERCENT)

    offloads = "has(self.tuning.kvCache.offloadSize)"
    has_hosts = "has(self.serving.images.allowedHosts) && size(self.serving.images.allowedHosts) > 0"
    is_set: dict[str, tuple[str, Callable[[ModelSpec], object]]] = {
        "tuning.speculation with NGram, MTP or Eagle3": (
            "has(self.tuning.speculation) && !(self.tuning.speculation.method in ['Grammar', 'Disabled'])",
            lambda spec: spec.tuning.engine_speculation,
        ),
        "tuning.speculation with Grammar": (
            "has(self.tuning.speculation) && self.tuning.speculation.method == 'Grammar'",
            lambda spec: spec.tuning.speculation and spec.tuning.drafts_by_grammar,
        ),
        "tuning.speculation with NGram": (
            "has(self.tuning.speculation) && self.tuning.speculation.method == 'NGram'",
            lambda spec: spec.tuning.speculation and spec.tuning.speculation.method == "NGram",
        ),
        "a LoRA adapter beside tuning.speculation": (
            f"({HAS_LORA}) && has(self.tuning.speculation) "
            "&& !(self.tuning.speculation.method in ['Grammar', 'Disabled'])",
            lambda spec: spec.lora and spec.tuning.engine_speculation,
        ),
        "tuning.engineOptions": (
            "has(self.tuning.engineOptions)",
            lambda spec: "engine_options" in spec.tuning.model_fields_set,
        ),
        "tuning.kvCache": (
            f"{has_memory_percent} || self.tuning.kvCache.dataType != 'Auto' || !self.tuning.kvCache.reusePrefixes "
            f"|| {offloads}",
            lambda spec: (
                sets_memory(spec) or spec.tuning.kv_cache.model_copy(update={"memory_percent": None}) != KvCache()
            ),
        ),
        "tuning.kvCache.dataType": (
            "self.tuning.kvCache.dataType != 'Auto'",
            lambda spec: spec.tuning.kv_cache.data_type is not KvCacheType.AUTO,
        ),
        "tuning.kvCache.offloadSize": (offloads, lambda spec: spec.tuning.kv_cache.offload_size),
        "trustRemoteCode": ("self.trustRemoteCode", lambda spec: spec.trust_remote_code),
        "serving.images": (
            f"{has_hosts} || !(self.serving.images.maxCount in [0, {images.max_count}])",
            lambda spec: (
                spec.serving.images.allowed_hosts or spec.serving.images.max_count not in (0, images.max_count)
            ),
        ),
    }

    def ignored_by(engine: EngineName, field: str) -> Ignored:
        condition, applies = is_set[field]
        return Ignored(
            f"self.engine == '{engine}' && ({condition})",
            lambda spec: spec.engine == engine and applies(spec),
            f"{field} has no effect on the engine {engine}",
        )

    yield from (ignored_by(engine, field) for engine in EngineName for field in PROFILES[engine].ignored_fields)
    yield Ignored(
        f"has(self.gpus) && self.gpus == 0 && {has_memory_percent}",
        lambda spec: spec.gpus == 0 and sets_memory(spec),
        "tuning.kvCache.memoryPercent has no effect without a GPU",
    )
    yield Ignored(
        f"{offloads} && (has(self.gpus) && self.gpus == 0 || !self.tuning.kvCache.reusePrefixes)",
        lambda spec: spec.tuning.kv_cache.offload_size and (spec.gpus == 0 or not spec.tuning.kv_cache.reuse_prefixes),
        "tuning.kvCache.offloadSize has no effect without a GPU, or without reusePrefixes",
    )
    yield Ignored(
        f"{has_hosts} && self.serving.images.maxCount == 0",
        lambda spec: spec.serving.images.allowed_hosts and not spec.serving.images.max_count,
        "serving.images.allowedHosts has no effect while maxCount is 0",
    )


def _gpus(side: str) -> Iterator[Ignored]:
    """The rules for pod.resources.requests or limits."""
    given, is_part = f"self.pod.resources.{side}", f"name.matches('^{GPU_PART}$')"
    with_gpus = [str(engine) for engine in EngineName if PROFILES[engine].default_gpus]
    # The API server takes string() of a quantity to be unbounded, and would refuse the rule for its cost.
    is_one = f"(type({given}[name]) == int ? {given}[name] == 1 : {given}[name] == '1')"
    is_surplus = (
        f"!{is_one} || (has(self.gpus) ? self.gpus != 1 : !(self.engine in {with_gpus})) "
        "|| self.nodes != 1 || has(self.gpuResource) || has(self.gpuClaimTemplateName)"
    )
    has_several = f"!{given}.exists_one(name, {is_part})"

    def has_a_surplus_part(spec: "ModelSpec") -> bool:
        amounts = [
            str(each) for name, each in getattr(spec.pod.resources, side).items() if re.fullmatch(GPU_PART, name)
        ]
        has_another_gpu = spec.gpu_count * spec.nodes != 1 or spec.gpu_resource or spec.gpu_claim_template_name
        return bool(amounts and (amounts != ["1"] or has_another_gpu))

    yield Ignored(
        f"has({given}) && {given}.exists(name, {is_part} && ({is_surplus} || {has_several}))",
        has_a_surplus_part,
        f"pod.resources.{side} has a MIG slice or a shared GPU that the model would not use: it can run on only one, "
        "so name that in gpuResource",
        was_stored=f"has({_in_stored(given)}) && {given}.all(name, !{is_part} "
        f"|| name in {_in_stored(given)} && ({_in_stored(is_surplus)} || {has_several}))",
    )
    yield Ignored(
        f"has(self.gpuResource) && has({given}) && self.gpuResource in {given}",
        lambda spec: spec.gpu_resource in getattr(spec.pod.resources, side),
        f"gpus has no effect while pod.resources.{side} has the gpuResource too: remove it there",
    )


def _replicas() -> Iterator[Ignored]:
    """An edit may leave one of these behind, so that one patch can turn autoscaling on or keep a pod running."""
    yield Ignored(
        "has(self.autoscaling) && self.replicas != 1",
        lambda spec: spec.autoscaling and spec.replicas != 1,
        "replicas has no effect with autoscaling: remove it, and set autoscaling.minReplicas or suspend",
        was_stored=f"{_STORED}.replicas == self.replicas || has({_STORED}.autoscaling) && {_STORED}.replicas != 1",
    )

    def for_holding(name: str) -> Ignored:
        field = Autoscaling.model_fields[name]
        value = f"self.autoscaling.{field.alias}"
        return Ignored(
            f"has(self.autoscaling) && self.autoscaling.minReplicas > 0 && {value} != {field.default}",
            lambda spec: (given := spec.autoscaling) and given.min_replicas and getattr(given, name) != field.default,
            f"autoscaling.{field.alias} has an effect only when minReplicas is 0",
            was_stored=f"has({_STORED}.autoscaling) && {_in_stored(value)} == {value}",
        )

    yield from map(for_holding, ("hold_seconds", "max_held_requests"))

    def target(name: str, where: str, condition: str, applies: Callable[["ModelSpec"], object]) -> Ignored:
        field = Autoscaling.model_fields[name]
        value = f"self.autoscaling.{field.alias}"
        return Ignored(
            f"has(self.autoscaling) && {condition} && !({value} in [0, {field.default}])",
            lambda spec: (
                spec.autoscaling and applies(spec) and getattr(spec.autoscaling, name) not in (0, field.default)
            ),
            f"autoscaling.{field.alias} has no effect {where}",
            was_stored=f"has({_STORED}.autoscaling) && {_in_stored(value)} == {value}",
        )

    def uses_hpa(spec: "ModelSpec") -> bool:
        return spec.autoscaling is not None and spec.autoscaling.mode is ScalingMode.HPA

    for name in ("target_wait_seconds", "target_kv_cache_percent"):
        yield target(name, "in the mode HPA", "self.autoscaling.mode == 'HPA'", uses_hpa)
    unsized = [str(engine) for engine in EngineName if "tuning.kvCache" in PROFILES[engine].ignored_fields]
    yield target(
        "target_kv_cache_percent",
        "on an engine whose KV cache has no fixed size",
        f"self.engine in {unsized}",
        lambda spec: spec.engine in unsized,
    )


def _overridden(field: str, names: tuple[str, ...]) -> Ignored:
    return Ignored(
        f"has(self.pod.{field}) && {list(names)}.exists(name, name in self.pod.{field})",
        lambda spec: not getattr(spec.pod, field).keys().isdisjoint(names),
        f"pod.{field} cannot replace the operator's own: {', '.join(names)}",
    )


_MIG_NAME = "(?i)nvidia[.]com/mig.*"

IGNORED = (
    *_weights(),
    *_engines(),
    *_gpus("requests"),
    *_gpus("limits"),
    Ignored(
        f"has(self.gpuResource) && self.gpuResource.matches('{_MIG_NAME}') "
        f"&& !self.gpuResource.matches('^{MIG_SLICE}$')",
        lambda spec: re.search(_MIG_NAME, name := spec.gpu_resource or "") and not re.fullmatch(MIG_SLICE, name),
        "gpuResource names no MIG slice: write one such as nvidia.com/mig-3g.40gb, in lower case",
        was_stored=f"has({_STORED}.gpuResource) && {_STORED}.gpuResource == self.gpuResource",
    ),
    *_replicas(),
    Ignored(
        "has(self.canary) && self.rolloutStrategy == 'ReplaceFirst' && self.replicas <= 1",
        lambda spec: spec.canary and spec.rollout_strategy == "ReplaceFirst" and spec.replicas <= 1,
        "canary has no effect under ReplaceFirst with fewer than two replicas, since no old pod is left to compare "
        "with: use SurgeFirst, more replicas, or acceptance",
    ),
    Ignored(
        "has(self.route) && has(self.route.backendTls) && !has(self.access.tlsSecretName)",
        lambda spec: spec.route and spec.route.backend_tls and not spec.access.tls_secret_name,
        "route.backendTls has no effect without access.tlsSecretName, so the gateway would send plain HTTP",
    ),
    Ignored(
        "has(self.route) && has(self.route.inferencePool) && self.service.type != 'ClusterIP'",
        lambda spec: spec.route and spec.route.inference_pool and spec.service.type != "ClusterIP",
        "route.inferencePool needs the service.type ClusterIP: its endpoint picker reads the metrics on the API's "
        "port, and pods behind an external Service have none there",
    ),
    Ignored(
        "has(self.serving.keyLimits) && size(self.serving.keyLimits) > 0 && !has(self.access.apiKeysSecretName)",
        lambda spec: spec.serving.key_limits and not spec.access.api_keys_secret_name,
        "serving.keyLimits has no effect without API keys: set access.apiKeysSecretName",
    ),
    Ignored(
        "has(self.serving.keyLimits) "
        "&& self.serving.keyLimits.exists(each, !has(each.maxConcurrentRequests) && !has(each.tokensPerMinute))",
        lambda spec: any(
            not (each.max_concurrent_requests or each.tokens_per_minute) for each in spec.serving.key_limits
        ),
        "an entry of serving.keyLimits has no effect without maxConcurrentRequests or tokensPerMinute",
        was_stored=f"has({_STORED}.serving.keyLimits) && {_STORED}.serving.keyLimits == self.serving.keyLimits",
    ),
    _overridden("labels", OWN_LABELS),
    _overridden("annotations", OWN_ANNOTATIONS),
)
