"""Specs with a setting that has no effect, and similar ones in which it has one. `model` is a/b by default."""

CPU = {"engine": "Transformers"}
TOKEN = {"hub": {"tokenSecretRef": {"name": "hub"}}}
CACHE = {"hub": {"cacheClaimName": "cache"}}
ROUTE = {"parentRefs": [{"name": "gateway"}]}
POOL = ROUTE | {"inferencePool": {"endpointPickerName": "picker"}}
KEYS = {"access": {"apiKeysSecretName": "keys"}}
LIMITS = {"serving": {"keyLimits": [{"name": "a", "tokensPerMinute": 1}]}}
OFFLOAD = {"tuning": {"kvCache": {"offloadSize": "64Gi"}}}
SLICE = "nvidia.com/mig-3g.40gb"


def resources(side, amounts):
    return {"pod": {"resources": {side: amounts}}}


IGNORED_SPECS = [
    *(("is no Hugging Face id", {"model": each}) for each in ("bucket/a/b", "s3:bucket/a", "a.io/b:1", "a/b@main")),
    ("an adapter's model", {"adapters": [{"name": "legal", "model": "bucket/a/b"}]}),
    *(
        ("revision", {"model": each, "revision": "v1"})
        for each in ("s3://a/b", "gs://a/b", "pvc://a/b", "oci://a.io/b:1", "/a")
    ),
    ("tokenSecretRef", {"model": "s3://a/b"} | TOKEN),
    ("cacheClaimName", {"model": "pvc://a/b"} | CACHE),
    *(("own claim", {"model": each, "engine": "VLLM"} | CACHE) for each in ("pvc://cache", "pvc://cache/b")),
    ("cacheSize", {"hub": {"cacheSize": "1Ti"}}),
    ("speculation", CPU | {"tuning": {"speculation": {"method": "NGram"}}}),
    ("speculation", {"tuning": {"speculation": {"method": "Grammar"}}}),
    ("LoRA adapter", {"tuning": {"lora": {}, "speculation": {"method": "NGram"}}}),
    ("engineOptions", CPU | {"tuning": {"engineOptions": {"a": 1}}}),
    ("kvCache", CPU | {"tuning": {"kvCache": {"reusePrefixes": False}}}),
    ("images", CPU | {"serving": {"images": {"maxCount": 2}}}),
    ("images", {"serving": {"images": {"allowedHosts": ["example.com"]}}}),
    ("images", {"engine": "SGLang", "serving": {"images": {"maxCount": 2}}}),
    ("speculation", {"engine": "SGLang", "tuning": {"speculation": {"method": "Grammar"}}}),
    ("speculation", {"engine": "SGLang", "tuning": {"speculation": {"method": "NGram"}}}),
    ("set engine to LlamaCpp", {"model": "s3://a/b.gguf"}),
    ("dataType", {"engine": "LlamaCpp", "tuning": {"kvCache": {"dataType": "FP8"}}}),
    ("images", {"engine": "LlamaCpp", "serving": {"images": {"maxCount": 2}}}),
    ("speculation", {"engine": "LlamaCpp", "tuning": {"speculation": {"method": "NGram"}}}),
    ("trustRemoteCode", {"engine": "LlamaCpp", "trustRemoteCode": True}),
    ("allowedHosts", {"engine": "VLLM", "serving": {"images": {"maxCount": 0, "allowedHosts": ["example.com"]}}}),
    ("memoryPercent", {"engine": "VLLM", "gpus": 0, "tuning": {"kvCache": {"memoryPercent": 50}}}),
    *((f"on the engine {each}", OFFLOAD | {"engine": each}) for each in ("LlamaCpp", "Transformers")),
    ("offloadSize", OFFLOAD | {"engine": "VLLM", "gpus": 0}),
    ("offloadSize", {"tuning": {"kvCache": {"offloadSize": "1Gi", "reusePrefixes": False}}}),
    ("would not use", resources("requests", {SLICE: 2})),
    ("would not use", resources("limits", {SLICE: "1", "nvidia.com/gpu.shared": 1})),
    ("would not use", resources("limits", {SLICE: 1}) | {"gpus": 2}),
    ("would not use", resources("limits", {SLICE: 1}) | CPU),
    ("would not use", resources("limits", {SLICE: 1}) | {"gpuClaimTemplateName": "gpu"}),
    *(
        ("the gpuResource too", resources(side, {"amd.com/gpu": 2}) | {"gpuResource": "amd.com/gpu"})
        for side in ("requests", "limits")
    ),
    *(("no MIG slice", {"gpuResource": f"nvidia.com/{each}"}) for each in ("mig-", "MIG-3g.40gb", "mig-3g")),
    ("replicas has no effect", {"replicas": 3, "autoscaling": {"maxReplicas": 4}}),
    ("holdSeconds", {"autoscaling": {"maxReplicas": 4, "holdSeconds": 9}}),
    ("maxHeldRequests", {"autoscaling": {"maxReplicas": 4, "maxHeldRequests": 9}}),
    ("targetWaitSeconds", {"autoscaling": {"maxReplicas": 4, "mode": "HPA", "targetWaitSeconds": 5}}),
    ("targetKvCachePercent", {"autoscaling": {"maxReplicas": 4, "mode": "HPA", "targetKvCachePercent": 50}}),
    ("no fixed size", CPU | {"autoscaling": {"maxReplicas": 4, "targetKvCachePercent": 50}}),
    ("no old pod is left", {"canary": {}, "rolloutStrategy": "ReplaceFirst"}),
    ("backendTls", {"route": ROUTE | {"backendTls": {}}}),
    ("inferencePool", {"route": POOL, "service": {"type": "NodePort"}}),
    ("without API keys", LIMITS),
    ("an entry of serving.keyLimits", KEYS | {"serving": {"keyLimits": [{"name": "a"}]}}),
    ("pod.labels", {"pod": {"labels": {"app.kubernetes.io/name": "mine"}}}),
    ("pod.annotations", {"pod": {"annotations": {"truecast.dev/inputs": "mine"}}}),
]

EFFECTIVE = [
    OFFLOAD,
    OFFLOAD | {"engine": "VLLM"},
    OFFLOAD | {"engine": "SGLang"},
    *({"model": each} for each in ("gpt2", "./a/b/c", "~/a/b")),
    {"model": "hf://a/b", "revision": "v1"} | TOKEN,
    {"model": "s3://a/b"} | CACHE,
    {"model": "pvc://cached/b", "engine": "VLLM"} | CACHE,
    {"hub": {"cacheClaimName": "cache", "cacheSize": "1Ti"}},
    {"model": "pvc://a/b", "tuning": {"lora": {}}, "hub": TOKEN["hub"] | CACHE["hub"]},
    {"model": "s3://a/b", "tuning": {"speculation": {"method": "Eagle3", "draftModel": "a/draft"}}} | TOKEN,
    {"adapters": [{"name": "legal", "model": "s3://a/b", "revision": "v2"}]},
    CPU | {"tuning": {"kvCache": {"memoryPercent": 90}}, "serving": {"images": {"maxCount": 0}}},
    {"engine": "VLLM", "serving": {"images": {"allowedHosts": ["example.com"]}}, "tuning": {"engineOptions": {"a": 1}}},
    resources("limits", {SLICE: 1, "cpu": "500m"}),
    {"gpuResource": "nvidia.com/mig-1c.3g.40gb"},
    {"autoscaling": {"minReplicas": 0, "maxReplicas": 4, "holdSeconds": 9, "maxHeldRequests": 9}},
    {"autoscaling": {"maxReplicas": 4, "mode": "KEDA", "targetWaitSeconds": 5, "targetKvCachePercent": 50}},
    {"canary": {}, "rolloutStrategy": "ReplaceFirst", "replicas": 2},
    {"route": POOL | {"backendTls": {}}, "access": {"tlsSecretName": "tls"}},
    KEYS | LIMITS,
]
