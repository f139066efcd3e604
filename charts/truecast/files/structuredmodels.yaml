# Generated from runtime/truecast/spec by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: structuredmodels.truecast.dev
spec:
  group: truecast.dev
  scope: Namespaced
  names:
    kind: StructuredModel
    plural: structuredmodels
    singular: structuredmodel
    shortNames:
    - sm
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
        labelSelectorPath: .status.selector
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Replicas
      type: integer
      jsonPath: .status.readyReplicas
    - name: Desired
      type: integer
      jsonPath: .status.desiredReplicas
    - name: GPUs
      type: integer
      jsonPath: .status.gpus
    - name: Rollout
      type: string
      jsonPath: .status.conditions[?(@.type=="RolledOut")].reason
    - name: Schemas
      type: string
      jsonPath: .status.conditions[?(@.type=="SchemasValid")].reason
    - name: Model
      type: string
      jsonPath: .spec.model
    - name: Engine
      type: string
      jsonPath: .spec.engine
      priority: 1
    - name: Revision
      type: string
      jsonPath: .status.releasedRevision
      priority: 1
    - name: Canary%
      type: integer
      jsonPath: .status.canary.percent
      priority: 1
    - name: Runtime
      type: string
      jsonPath: .status.conditions[?(@.type=="UpToDate")].reason
      priority: 1
    - name: Endpoint
      type: string
      jsonPath: .status.endpoint
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: Serves a language model so that every successful answer matches its schema.
        type: object
        required:
        - spec
        x-kubernetes-validations:
        - rule: self.metadata.name.matches('^[a-z]([-a-z0-9]{0,51}[a-z0-9])?$')
          message: "the name is also used for a Service: use lower-case letters, digits and '-', start with a letter, and
            keep within 53 characters"
        - rule: self.spec.nodes == 1 || size(self.metadata.name) <= 40
          message: with more than one node, keep the name within 40 characters
        - rule: '!has(self.spec.adapters) || self.spec.adapters.all(each, each.name != self.metadata.name)'
          message: an adapter cannot have the resource's own name
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: A language model, and the constraints that its answers must match.
            required:
            - model
            type: object
            x-kubernetes-validations:
            - message: write a model's location as a Hugging Face id, a folder, or one of hf://ORG/NAME,
                pvc://CLAIM/PATH, s3://BUCKET/PATH, gs://BUCKET/PATH, oci://REGISTRY/IMAGE:TAG
              rule: "!self.model.matches('^(pvc:|[A-Za-z][-A-Za-z0-9+.]*:/)') || self.model.matches('^((hf://|pvc://|s3://|gs://|oci://).*)$')"
            - message: write hf://ORG/NAME, and put a branch, tag or commit in revision
              rule: "!self.model.matches('^(hf://)') || self.model.matches('^(hf://[-A-Za-z0-9_.]+(/[-A-Za-z0-9_.]+)?(/|/.+[.]gguf)?)$')"
            - message: write pvc://CLAIM/PATH, with the claim in lower case and without '_'
              rule: "!self.model.matches('^(pvc://)') || self.model.matches('^(pvc://[a-z0-9]([-a-z0-9.]*[a-z0-9])?(/.*)?)$')"
            - message: write s3://BUCKET/PATH, with the bucket in lower case; a server's address goes in
                AWS_ENDPOINT_URL
              rule: "!self.model.matches('^(s3://)') || self.model.matches('^(s3://[a-z0-9][-a-z0-9._]*(/.*)?)$')"
            - message: write gs://BUCKET/PATH, with the bucket in lower case
              rule: "!self.model.matches('^(gs://)') || self.model.matches('^(gs://[a-z0-9][-a-z0-9._]*(/.*)?)$')"
            - message: write oci://REGISTRY/IMAGE:TAG, with the image in lower case
              rule: "!self.model.matches('^(oci://)') || self.model.matches('^(oci://[-A-Za-z0-9.]+(:[0-9]+)?(/[a-z0-9]+([-._]+[a-z0-9]+)*)+(:[A-Za-z0-9_][-A-Za-z0-9_.]*)?(@[a-z0-9]+:[0-9a-f]+)?/?)$')"
            - message: write a model's location with no '..' in the path
              rule: "!self.model.matches('^((hf://|pvc://|s3://|gs://|oci://)(.*/)?[.][.](/|$))') || self.model.matches('^()$')"
            - message: TensorRTLLM needs at least one GPU; for a CPU, choose another engine; for a MIG slice or a shared
                GPU, leave gpus out and set gpuResource
              rule: self.engine != 'TensorRTLLM' || !has(self.gpus) || self.gpus > 0
            - message: TensorRTLLM cannot run one replica on several nodes
              rule: self.engine != 'TensorRTLLM' || self.nodes == 1
            - message: Transformers uses no GPU
              rule: self.engine != 'Transformers' || (!has(self.gpus) || self.gpus == 0) && !has(self.gpuResource) &&
                !has(self.gpuClaimTemplateName)
            - message: Transformers has no LoRA adapters
              rule: self.engine != 'Transformers' || !(has(self.tuning.lora) || has(self.adapters) &&
                size(self.adapters) > 0)
            - message: Transformers cannot run one replica on several nodes
              rule: self.engine != 'Transformers' || self.nodes == 1
            - message: SGLang cannot run one replica on several nodes
              rule: self.engine != 'SGLang' || self.nodes == 1
            - message: LlamaCpp has no LoRA adapters
              rule: self.engine != 'LlamaCpp' || !(has(self.tuning.lora) || has(self.adapters) && size(self.adapters) >
                0)
            - message: LlamaCpp cannot run one replica on several nodes
              rule: self.engine != 'LlamaCpp' || self.nodes == 1
            - message: modelFile and tuning.expertsOnCpu are only for the engine LlamaCpp
              rule: self.engine == 'LlamaCpp' || !has(self.modelFile) && !has(self.tuning.expertsOnCpu)
            - message: model already names a file, so leave modelFile out
              rule: "!has(self.modelFile) || !self.model.matches('^(([/.~]|(hf://)?[-A-Za-z0-9_.]+/[^/]+/|(pvc|s3|gs)://[^/]+/).*[.]gguf)$')"
            - message: write gpuResource with its domain, as `kubectl describe node` lists it, such as
                nvidia.com/mig-3g.40gb
              rule: "!has(self.gpuResource) || self.gpuResource.matches('^[a-z0-9][-a-z0-9.]*/[-A-Za-z0-9_.]+$')"
            - message: set either gpuResource or gpuClaimTemplateName
              rule: '!has(self.gpuResource) || !has(self.gpuClaimTemplateName)'
            - message: gpus counts the devices of gpuResource or gpuClaimTemplateName, so it cannot be 0
              rule: '!has(self.gpus) || self.gpus > 0 || !has(self.gpuResource) && !has(self.gpuClaimTemplateName)'
            - message: 'a model cannot be split across MIG slices or shared GPUs: leave gpus and nodes at 1'
              rule: "!has(self.gpuResource) || !self.gpuResource.matches('^nvidia[.]com/(mig-.+|gpu[.]shared)$') || self.nodes
                == 1 && (!has(self.gpus) || self.gpus == 1)"
            - message: a replica on several nodes can have neither a canary nor LoRA adapters
              rule: self.nodes == 1 || !has(self.canary) && !(has(self.tuning.lora) || has(self.adapters) &&
                size(self.adapters) > 0)
            - message: with autoscaling, a canary needs the rolloutStrategy SurgeFirst, or scaling down could stop every
                old pod
              rule: "!has(self.canary) || !has(self.autoscaling) || self.rolloutStrategy == 'SurgeFirst'"
            - message: an adapter's name cannot be spec.model or one of the servedNames
              rule: '!has(self.adapters) || self.adapters.all(each, each.name != self.model && !(has(self.servedNames) &&
                each.name in self.servedNames))'
            - message: acceptance.schema must be the name of a JSON Schema in spec.schemas
              rule: '!has(self.acceptance) || has(self.schemas) && self.schemas.exists(each, each.name == self.acceptance.schema
                && (has(each.jsonSchema) || has(each.configMapKeyRef)))'
            - message: acceptance.adapter must be the name of an adapter in spec.adapters
              rule: '!has(self.acceptance) || !has(self.acceptance.adapter) || has(self.adapters) && self.adapters.exists(each,
                each.name == self.acceptance.adapter)'
            - message: a gateway sends an InferencePool's requests straight to its pods, so route.inferencePool cannot
                be combined with canary or with a minReplicas of 0
              rule: '!has(self.route) || !has(self.route.inferencePool) || !has(self.canary) && (!has(self.autoscaling) ||
                self.autoscaling.minReplicas > 0)'
            - message: the shared endpoint serves plain HTTP to the whole cluster, so sharedEndpoint cannot be combined
                with access.tlsSecretName or access.allowFrom
              rule: '!self.sharedEndpoint || !has(self.access.tlsSecretName) && !has(self.access.allowFrom)'
            - message: 'model is no Hugging Face id: put a scheme such as s3:// or oci:// before it, or / or ./ before a folder,
                or choose a GGUF file with modelFile'
              optionalOldSelf: true
              rule: "!(!self.model.matches('^((hf|pvc|s3|gs|oci)://.*|[/.~].*|[-A-Za-z0-9_.]+(/[-A-Za-z0-9_.]+)?(/.+[.]gguf)?)$'))
                || oldSelf.hasValue() && (oldSelf.value().model == self.model)"
            - message: model is a GGUF file, so set engine to LlamaCpp
              optionalOldSelf: true
              rule: "!(self.engine != 'LlamaCpp' && self.model.matches('^(([/.~]|(hf://)?[-A-Za-z0-9_.]+/[^/]+/|(pvc|s3|gs)://[^/]+/).*[.]gguf)$'))
                || oldSelf.hasValue() && (oldSelf.value().model == self.model && oldSelf.value().engine == self.engine)"
            - message: "an adapter's model is no Hugging Face id: put a scheme such as s3:// or oci:// before it, or / or
                ./ before a folder"
              optionalOldSelf: true
              rule: "!(has(self.adapters) && self.adapters.exists(each, !each.model.matches('^((hf|pvc|s3|gs|oci)://.*|[/.~].*|[-A-Za-z0-9_.]+(/[-A-Za-z0-9_.]+)?(/.+[.]gguf)?)$')))
                || oldSelf.hasValue() && (has(oldSelf.value().adapters) && oldSelf.value().adapters == self.adapters)"
            - message: 'revision has an effect only for a model on Hugging Face: name the version in the path or the tag'
              optionalOldSelf: true
              rule: "!(has(self.revision) && (self.model.startsWith('pvc://') || self.model.startsWith('oci://') || self.model.startsWith('s3://')
                || self.model.startsWith('gs://') || self.model.startsWith('/') || self.model.startsWith('.') || self.model.startsWith('~')))
                || oldSelf.hasValue() && (has(oldSelf.value().revision) && (oldSelf.value().model.startsWith('pvc://') ||
                oldSelf.value().model.startsWith('oci://') || oldSelf.value().model.startsWith('s3://') || oldSelf.value().model.startsWith('gs://')
                || oldSelf.value().model.startsWith('/') || oldSelf.value().model.startsWith('.') || oldSelf.value().model.startsWith('~')))"
            - message: hub.tokenSecretRef has no effect, since nothing comes from Hugging Face; a bucket's keys go in
                pod.envFrom
              optionalOldSelf: true
              rule: "!(has(self.hub.tokenSecretRef) && (self.model.startsWith('pvc://') || self.model.startsWith('oci://')
                || self.model.startsWith('s3://') || self.model.startsWith('gs://') || self.model.startsWith('/') || self.model.startsWith('.')
                || self.model.startsWith('~')) && !(has(self.tuning.lora) || has(self.adapters) && size(self.adapters) > 0)
                && !self.trustRemoteCode && !(has(self.tuning.speculation) && has(self.tuning.speculation.draftModel))) ||
                oldSelf.hasValue() && (has(oldSelf.value().hub.tokenSecretRef) && (oldSelf.value().model.startsWith('pvc://')
                || oldSelf.value().model.startsWith('oci://') || oldSelf.value().model.startsWith('s3://') || oldSelf.value().model.startsWith('gs://')
                || oldSelf.value().model.startsWith('/') || oldSelf.value().model.startsWith('.') || oldSelf.value().model.startsWith('~'))
                && !(has(oldSelf.value().tuning.lora) || has(oldSelf.value().adapters) && size(oldSelf.value().adapters) >
                0) && !oldSelf.value().trustRemoteCode && !(has(oldSelf.value().tuning.speculation) && has(oldSelf.value().tuning.speculation.draftModel)))"
            - message: hub.cacheClaimName has no effect, since a model on a claim or in an image is not downloaded; only
                VLLM keeps kernels there, and not on the model's own claim
              optionalOldSelf: true
              rule: "!(has(self.hub.cacheClaimName) && (self.model.startsWith('pvc://') || self.model.startsWith('oci://'))
                && !(has(self.tuning.lora) || has(self.adapters) && size(self.adapters) > 0) && (!(self.engine in ['VLLM'])
                || (self.model + '/').startsWith('pvc://' + self.hub.cacheClaimName + '/'))) || oldSelf.hasValue() && (has(oldSelf.value().hub.cacheClaimName)
                && (oldSelf.value().model.startsWith('pvc://') || oldSelf.value().model.startsWith('oci://')) && !(has(oldSelf.value().tuning.lora)
                || has(oldSelf.value().adapters) && size(oldSelf.value().adapters) > 0))"
            - message: hub.cacheSize has no effect without hub.cacheClaimName; the chart sets the size of a node's cache
              optionalOldSelf: true
              rule: '!(has(self.hub.cacheSize) && !has(self.hub.cacheClaimName)) || oldSelf.hasValue() && (has(oldSelf.value().hub.cacheSize)
                && !has(oldSelf.value().hub.cacheClaimName))'
            - message: serving.images has no effect on the engine TensorRTLLM
              optionalOldSelf: true
              rule: "!(self.engine == 'TensorRTLLM' && (has(self.serving.images.allowedHosts) && size(self.serving.images.allowedHosts)
                > 0 || !(self.serving.images.maxCount in [0, 8]))) || oldSelf.hasValue() && (oldSelf.value().engine == 'TensorRTLLM'
                && (has(oldSelf.value().serving.images.allowedHosts) && size(oldSelf.value().serving.images.allowedHosts)
                > 0 || !(oldSelf.value().serving.images.maxCount in [0, 8])))"
            - message: tuning.speculation with Grammar has no effect on the engine TensorRTLLM
              optionalOldSelf: true
              rule: "!(self.engine == 'TensorRTLLM' && (has(self.tuning.speculation) && self.tuning.speculation.method ==
                'Grammar')) || oldSelf.hasValue() && (oldSelf.value().engine == 'TensorRTLLM' && (has(oldSelf.value().tuning.speculation)
                && oldSelf.value().tuning.speculation.method == 'Grammar'))"
            - message: a LoRA adapter beside tuning.speculation has no effect on the engine TensorRTLLM
              optionalOldSelf: true
              rule: "!(self.engine == 'TensorRTLLM' && ((has(self.tuning.lora) || has(self.adapters) && size(self.adapters)
                > 0) && has(self.tuning.speculation) && !(self.tuning.speculation.method in ['Grammar', 'Disabled']))) ||
                oldSelf.hasValue() && (oldSelf.value().engine == 'TensorRTLLM' && ((has(oldSelf.value().tuning.lora) || has(oldSelf.value().adapters)
                && size(oldSelf.value().adapters) > 0) && has(oldSelf.value().tuning.speculation) && !(oldSelf.value().tuning.speculation.method
                in ['Grammar', 'Disabled'])))"
            - message: serving.images has no effect on the engine Transformers
              optionalOldSelf: true
              rule: "!(self.engine == 'Transformers' && (has(self.serving.images.allowedHosts) && size(self.serving.images.allowedHosts)
                > 0 || !(self.serving.images.maxCount in [0, 8]))) || oldSelf.hasValue() && (oldSelf.value().engine == 'Transformers'
                && (has(oldSelf.value().serving.images.allowedHosts) && size(oldSelf.value().serving.images.allowedHosts)
                > 0 || !(oldSelf.value().serving.images.maxCount in [0, 8])))"
            - message: tuning.engineOptions has no effect on the engine Transformers
              optionalOldSelf: true
              rule: "!(self.engine == 'Transformers' && (has(self.tuning.engineOptions))) || oldSelf.hasValue() && (oldSelf.value().engine
                == 'Transformers' && (has(oldSelf.value().tuning.engineOptions)))"
            - message: tuning.kvCache has no effect on the engine Transformers
              optionalOldSelf: true
              rule: "!(self.engine == 'Transformers' && (has(self.tuning.kvCache.memoryPercent) && self.tuning.kvCache.memoryPercent
                != 90 || self.tuning.kvCache.dataType != 'Auto' || !self.tuning.kvCache.reusePrefixes || has(self.tuning.kvCache.offloadSize)))
                || oldSelf.hasValue() && (oldSelf.value().engine == 'Transformers' && (has(oldSelf.value().tuning.kvCache.memoryPercent)
                && oldSelf.value().tuning.kvCache.memoryPercent != 90 || oldSelf.value().tuning.kvCache.dataType != 'Auto'
                || !oldSelf.value().tuning.kvCache.reusePrefixes || has(oldSelf.value().tuning.kvCache.offloadSize)))"
            - message: tuning.speculation with NGram, MTP or Eagle3 has no effect on the engine Transformers
              optionalOldSelf: true
              rule: "!(self.engine == 'Transformers' && (has(self.tuning.speculation) && !(self.tuning.speculation.method
                in ['Grammar', 'Disabled']))) || oldSelf.hasValue() && (oldSelf.value().engine == 'Transformers' && (has(oldSelf.value().tuning.speculation)
                && !(oldSelf.value().tuning.speculation.method in ['Grammar', 'Disabled'])))"
            - message: serving.images has no effect on the engine SGLang
              optionalOldSelf: true
              rule: "!(self.engine == 'SGLang' && (has(self.serving.images.allowedHosts) && size(self.serving.images.allowedHosts)
                > 0 || !(self.serving.images.maxCount in [0, 8]))) || oldSelf.hasValue() && (oldSelf.value().engine == 'SGLang'
                && (has(oldSelf.value().serving.images.allowedHosts) && size(oldSelf.value().serving.images.allowedHosts)
                > 0 || !(oldSelf.value().serving.images.maxCount in [0, 8])))"
            - message: tuning.speculation with Grammar has no effect on the engine SGLang
              optionalOldSelf: true
              rule: "!(self.engine == 'SGLang' && (has(self.tuning.speculation) && self.tuning.speculation.method == 'Grammar'))
                || oldSelf.hasValue() && (oldSelf.value().engine == 'SGLang' && (has(oldSelf.value().tuning.speculation) &&
                oldSelf.value().tuning.speculation.method == 'Grammar'))"
            - message: tuning.speculation with NGram has no effect on the engine SGLang
              optionalOldSelf: true
              rule: "!(self.engine == 'SGLang' && (has(self.tuning.speculation) && self.tuning.speculation.method == 'NGram'))
                || oldSelf.hasValue() && (oldSelf.value().engine == 'SGLang' && (has(oldSelf.value().tuning.speculation) &&
                oldSelf.value().tuning.speculation.method == 'NGram'))"
            - message: serving.images has no effect on the engine LlamaCpp
              optionalOldSelf: true
              rule: "!(self.engine == 'LlamaCpp' && (has(self.serving.images.allowedHosts) && size(self.serving.images.allowedHosts)
                > 0 || !(self.serving.images.maxCount in [0, 8]))) || oldSelf.hasValue() && (oldSelf.value().engine == 'LlamaCpp'
                && (has(oldSelf.value().serving.images.allowedHosts) && size(oldSelf.value().serving.images.allowedHosts)
                > 0 || !(oldSelf.value().serving.images.maxCount in [0, 8])))"
            - message: trustRemoteCode has no effect on the engine LlamaCpp
              optionalOldSelf: true
              rule: "!(self.engine == 'LlamaCpp' && (self.trustRemoteCode)) || oldSelf.hasValue() && (oldSelf.value().engine
                == 'LlamaCpp' && (oldSelf.value().trustRemoteCode))"
            - message: tuning.kvCache.dataType has no effect on the engine LlamaCpp
              optionalOldSelf: true
              rule: "!(self.engine == 'LlamaCpp' && (self.tuning.kvCache.dataType != 'Auto')) || oldSelf.hasValue() && (oldSelf.value().engine
                == 'LlamaCpp' && (oldSelf.value().tuning.kvCache.dataType != 'Auto'))"
            - message: tuning.kvCache.offloadSize has no effect on the engine LlamaCpp
              optionalOldSelf: true
              rule: "!(self.engine == 'LlamaCpp' && (has(self.tuning.kvCache.offloadSize))) || oldSelf.hasValue() && (oldSelf.value().engine
                == 'LlamaCpp' && (has(oldSelf.value().tuning.kvCache.offloadSize)))"
            - message: tuning.speculation with NGram, MTP or Eagle3 has no effect on the engine LlamaCpp
              optionalOldSelf: true
              rule: "!(self.engine == 'LlamaCpp' && (has(self.tuning.speculation) && !(self.tuning.speculation.method in ['Grammar',
                'Disabled']))) || oldSelf.hasValue() && (oldSelf.value().engine == 'LlamaCpp' && (has(oldSelf.value().tuning.speculation)
                && !(oldSelf.value().tuning.speculation.method in ['Grammar', 'Disabled'])))"
            - message: tuning.kvCache.memoryPercent has no effect without a GPU
              optionalOldSelf: true
              rule: '!(has(self.gpus) && self.gpus == 0 && has(self.tuning.kvCache.memoryPercent) && self.tuning.kvCache.memoryPercent
                != 90) || oldSelf.hasValue() && (has(oldSelf.value().gpus) && oldSelf.value().gpus == 0 && has(oldSelf.value().tuning.kvCache.memoryPercent)
                && oldSelf.value().tuning.kvCache.memoryPercent != 90)'
            - message: tuning.kvCache.offloadSize has no effect without a GPU, or without reusePrefixes
              optionalOldSelf: true
              rule: '!(has(self.tuning.kvCache.offloadSize) && (has(self.gpus) && self.gpus == 0 || !self.tuning.kvCache.reusePrefixes))
                || oldSelf.hasValue() && (has(oldSelf.value().tuning.kvCache.offloadSize) && (has(oldSelf.value().gpus) &&
                oldSelf.value().gpus == 0 || !oldSelf.value().tuning.kvCache.reusePrefixes))'
            - message: serving.images.allowedHosts has no effect while maxCount is 0
              optionalOldSelf: true
              rule: '!(has(self.serving.images.allowedHosts) && size(self.serving.images.allowedHosts) > 0 && self.serving.images.maxCount
                == 0) || oldSelf.hasValue() && (has(oldSelf.value().serving.images.allowedHosts) && size(oldSelf.value().serving.images.allowedHosts)
                > 0 && oldSelf.value().serving.images.maxCount == 0)'
            - message: 'pod.resources.requests has a MIG slice or a shared GPU that the model would not use: it can run on
                only one, so name that in gpuResource'
              optionalOldSelf: true
              rule: "!(has(self.pod.resources.requests) && self.pod.resources.requests.exists(name, name.matches('^nvidia[.]com/(mig-.+|gpu[.]shared)$')
                && (!(type(self.pod.resources.requests[name]) == int ? self.pod.resources.requests[name] == 1 : self.pod.resources.requests[name]
                == '1') || (has(self.gpus) ? self.gpus != 1 : !(self.engine in ['TensorRTLLM', 'VLLM', 'SGLang', 'LlamaCpp']))
                || self.nodes != 1 || has(self.gpuResource) || has(self.gpuClaimTemplateName) || !self.pod.resources.requests.exists_one(name,
                name.matches('^nvidia[.]com/(mig-.+|gpu[.]shared)$'))))) || oldSelf.hasValue() && (has(oldSelf.value().pod.resources.requests)
                && self.pod.resources.requests.all(name, !name.matches('^nvidia[.]com/(mig-.+|gpu[.]shared)$') || name in
                oldSelf.value().pod.resources.requests && (!(type(oldSelf.value().pod.resources.requests[name]) == int ? oldSelf.value().pod.resources.requests[name]
                == 1 : oldSelf.value().pod.resources.requests[name] == '1') || (has(oldSelf.value().gpus) ? oldSelf.value().gpus
                != 1 : !(oldSelf.value().engine in ['TensorRTLLM', 'VLLM', 'SGLang', 'LlamaCpp'])) || oldSelf.value().nodes
                != 1 || has(oldSelf.value().gpuResource) || has(oldSelf.value().gpuClaimTemplateName) || !self.pod.resources.requests.exists_one(name,
                name.matches('^nvidia[.]com/(mig-.+|gpu[.]shared)$')))))"
            - message: 'gpus has no effect while pod.resources.requests has the gpuResource too: remove it there'
              optionalOldSelf: true
              rule: '!(has(self.gpuResource) && has(self.pod.resources.requests) && self.gpuResource in self.pod.resources.requests)
                || oldSelf.hasValue() && (has(oldSelf.value().gpuResource) && has(oldSelf.value().pod.resources.requests)
                && oldSelf.value().gpuResource in oldSelf.value().pod.resources.requests)'
            - message: 'pod.resources.limits has a MIG slice or a shared GPU that the model would not use: it can run on only
                one, so name that in gpuResource'
              optionalOldSelf: true
              rule: "!(has(self.pod.resources.limits) && self.pod.resources.limits.exists(name, name.matches('^nvidia[.]com/(mig-.+|gpu[.]shared)$')
                && (!(type(self.pod.resources.limits[name]) == int ? self.pod.resources.limits[name] == 1 : self.pod.resources.limits[name]
                == '1') || (has(self.gpus) ? self.gpus != 1 : !(self.engine in ['TensorRTLLM', 'VLLM', 'SGLang', 'LlamaCpp']))
                || self.nodes != 1 || has(self.gpuResource) || has(self.gpuClaimTemplateName) || !self.pod.resources.limits.exists_one(name,
                name.matches('^nvidia[.]com/(mig-.+|gpu[.]shared)$'))))) || oldSelf.hasValue() && (has(oldSelf.value().pod.resources.limits)
                && self.pod.resources.limits.all(name, !name.matches('^nvidia[.]com/(mig-.+|gpu[.]shared)$') || name in oldSelf.value().pod.resources.limits
                && (!(type(oldSelf.value().pod.resources.limits[name]) == int ? oldSelf.value().pod.resources.limits[name]
                == 1 : oldSelf.value().pod.resources.limits[name] == '1') || (has(oldSelf.value().gpus) ? oldSelf.value().gpus
                != 1 : !(oldSelf.value().engine in ['TensorRTLLM', 'VLLM', 'SGLang', 'LlamaCpp'])) || oldSelf.value().nodes
                != 1 || has(oldSelf.value().gpuResource) || has(oldSelf.value().gpuClaimTemplateName) || !self.pod.resources.limits.exists_one(name,
                name.matches('^nvidia[.]com/(mig-.+|gpu[.]shared)$')))))"
            - message: 'gpus has no effect while pod.resources.limits has the gpuResource too: remove it there'
              optionalOldSelf: true
              rule: '!(has(self.gpuResource) && has(self.pod.resources.limits) && self.gpuResource in self.pod.resources.limits)
                || oldSelf.hasValue() && (has(oldSelf.value().gpuResource) && has(oldSelf.value().pod.resources.limits) &&
                oldSelf.value().gpuResource in oldSelf.value().pod.resources.limits)'
            - message: 'gpuResource names no MIG slice: write one such as nvidia.com/mig-3g.40gb, in lower case'
              optionalOldSelf: true
              rule: "!(has(self.gpuResource) && self.gpuResource.matches('(?i)nvidia[.]com/mig.*') && !self.gpuResource.matches('^nvidia[.]com/mig-([0-9]+c[.])?[0-9]+g[.]([0-9]+)gb.*$'))
                || oldSelf.hasValue() && (has(oldSelf.value().gpuResource) && oldSelf.value().gpuResource == self.gpuResource)"
            - message: 'replicas has no effect with autoscaling: remove it, and set autoscaling.minReplicas or suspend'
              optionalOldSelf: true
              rule: '!(has(self.autoscaling) && self.replicas != 1) || oldSelf.hasValue() && (oldSelf.value().replicas ==
                self.replicas || has(oldSelf.value().autoscaling) && oldSelf.value().replicas != 1)'
            - message: autoscaling.holdSeconds has an effect only when minReplicas is 0
              optionalOldSelf: true
              rule: '!(has(self.autoscaling) && self.autoscaling.minReplicas > 0 && self.autoscaling.holdSeconds != 600) ||
                oldSelf.hasValue() && (has(oldSelf.value().autoscaling) && oldSelf.value().autoscaling.holdSeconds == self.autoscaling.holdSeconds)'
            - message: autoscaling.maxHeldRequests has an effect only when minReplicas is 0
              optionalOldSelf: true
              rule: '!(has(self.autoscaling) && self.autoscaling.minReplicas > 0 && self.autoscaling.maxHeldRequests != 256)
                || oldSelf.hasValue() && (has(oldSelf.value().autoscaling) && oldSelf.value().autoscaling.maxHeldRequests
                == self.autoscaling.maxHeldRequests)'
            - message: autoscaling.targetWaitSeconds has no effect in the mode HPA
              optionalOldSelf: true
              rule: "!(has(self.autoscaling) && self.autoscaling.mode == 'HPA' && !(self.autoscaling.targetWaitSeconds in
                [0, 2])) || oldSelf.hasValue() && (has(oldSelf.value().autoscaling) && oldSelf.value().autoscaling.targetWaitSeconds
                == self.autoscaling.targetWaitSeconds)"
            - message: autoscaling.targetKvCachePercent has no effect in the mode HPA
              optionalOldSelf: true
              rule: "!(has(self.autoscaling) && self.autoscaling.mode == 'HPA' && !(self.autoscaling.targetKvCachePercent
                in [0, 80])) || oldSelf.hasValue() && (has(oldSelf.value().autoscaling) && oldSelf.value().autoscaling.targetKvCachePercent
                == self.autoscaling.targetKvCachePercent)"
            - message: autoscaling.targetKvCachePercent has no effect on an engine whose KV cache has no fixed size
              optionalOldSelf: true
              rule: "!(has(self.autoscaling) && self.engine in ['Transformers'] && !(self.autoscaling.targetKvCachePercent
                in [0, 80])) || oldSelf.hasValue() && (has(oldSelf.value().autoscaling) && oldSelf.value().autoscaling.targetKvCachePercent
                == self.autoscaling.targetKvCachePercent)"
            - message: 'canary has no effect under ReplaceFirst with fewer than two replicas, since no old pod is left to
                compare with: use SurgeFirst, more replicas, or acceptance'
              optionalOldSelf: true
              rule: "!(has(self.canary) && self.rolloutStrategy == 'ReplaceFirst' && self.replicas <= 1) || oldSelf.hasValue()
                && (has(oldSelf.value().canary) && oldSelf.value().rolloutStrategy == 'ReplaceFirst' && oldSelf.value().replicas
                <= 1)"
            - message: route.backendTls has no effect without access.tlsSecretName, so the gateway would send plain HTTP
              optionalOldSelf: true
              rule: '!(has(self.route) && has(self.route.backendTls) && !has(self.access.tlsSecretName)) || oldSelf.hasValue()
                && (has(oldSelf.value().route) && has(oldSelf.value().route.backendTls) && !has(oldSelf.value().access.tlsSecretName))'
            - message: "route.inferencePool needs the service.type ClusterIP: its endpoint picker reads the metrics on the
                API's port, and pods behind an external Service have none there"
              optionalOldSelf: true
              rule: "!(has(self.route) && has(self.route.inferencePool) && self.service.type != 'ClusterIP') || oldSelf.hasValue()
                && (has(oldSelf.value().route) && has(oldSelf.value().route.inferencePool) && oldSelf.value().service.type
                != 'ClusterIP')"
            - message: 'serving.keyLimits has no effect without API keys: set access.apiKeysSecretName'
              optionalOldSelf: true
              rule: '!(has(self.serving.keyLimits) && size(self.serving.keyLimits) > 0 && !has(self.access.apiKeysSecretName))
                || oldSelf.hasValue() && (has(oldSelf.value().serving.keyLimits) && size(oldSelf.value().serving.keyLimits)
                > 0 && !has(oldSelf.value().access.apiKeysSecretName))'
            - message: an entry of serving.keyLimits has no effect without maxConcurrentRequests or tokensPerMinute
              optionalOldSelf: true
              rule: '!(has(self.serving.keyLimits) && self.serving.keyLimits.exists(each, !has(each.maxConcurrentRequests)
                && !has(each.tokensPerMinute))) || oldSelf.hasValue() && (has(oldSelf.value().serving.keyLimits) && oldSelf.value().serving.keyLimits
                == self.serving.keyLimits)'
            - message: "pod.labels cannot replace the operator's own: app.kubernetes.io/name, app.kubernetes.io/component,
                app.kubernetes.io/managed-by, truecast.dev/model, truecast.dev/revision"
              optionalOldSelf: true
              rule: "!(has(self.pod.labels) && ['app.kubernetes.io/name', 'app.kubernetes.io/component', 'app.kubernetes.io/managed-by',
                'truecast.dev/model', 'truecast.dev/revision'].exists(name, name in self.pod.labels)) || oldSelf.hasValue()
                && (has(oldSelf.value().pod.labels) && ['app.kubernetes.io/name', 'app.kubernetes.io/component', 'app.kubernetes.io/managed-by',
                'truecast.dev/model', 'truecast.dev/revision'].exists(name, name in oldSelf.value().pod.labels))"
            - message: "pod.annotations cannot replace the operator's own: truecast.dev/manifest, truecast.dev/inputs"
              optionalOldSelf: true
              rule: "!(has(self.pod.annotations) && ['truecast.dev/manifest', 'truecast.dev/inputs'].exists(name, name in
                self.pod.annotations)) || oldSelf.hasValue() && (has(oldSelf.value().pod.annotations) && ['truecast.dev/manifest',
                'truecast.dev/inputs'].exists(name, name in oldSelf.value().pod.annotations))"
            properties:
              model:
                description: 'The model to serve: a Hugging Face id such as ORG/NAME or hf://ORG/NAME, s3://BUCKET/PATH, gs://BUCKET/PATH,
                  oci://REGISTRY/IMAGE:TAG, pvc://CLAIM/PATH for a folder on a PersistentVolumeClaim, or a folder. In a cluster,
                  a folder must be in the image or in one of pod.volumes.'
                maxLength: 1024
                minLength: 1
                type: string
              modelFile:
                description: For the engine LlamaCpp, the GGUF file to serve where `model` has several, such as
                  model-q4_k_m.gguf. Only that file is downloaded. For a split model, name its first part. `model` may
                  also be the file itself.
                maxLength: 1024
                pattern: ^([^/.][^/]*/)*[^/]+[.](gguf|GGUF)$
                type: string
              revision:
                description: The branch, tag or commit of a Hugging Face model. The default is its main branch. This is
                  not one of status.revisions, which are versions of the model's pods.
                maxLength: 255
                pattern: ^[-\w+@]+([./][-\w+@]+)*$
                type: string
              servedNames:
                description: Further names by which a request may ask for this model, such as those that clients already
                  use. The resource's name and the value of `model` always work.
                maxItems: 32
                type: array
                items:
                  maxLength: 255
                  pattern: ^[!-~]+$
                  type: string
              trustRemoteCode:
                description: Whether to run Python code that ships with the model. In a cluster, the chart value
                  runtime.allowRemoteCode must also be true.
                type: boolean
                default: false
              engine:
                description: The inference engine. TensorRTLLM runs on NVIDIA GPUs. VLLM, SGLang and LlamaCpp run on
                  NVIDIA GPUs, or on a CPU when gpus is 0, but SGLang's image needs a GPU. Transformers runs on a CPU.
                  LlamaCpp reads GGUF files, and the others read safetensors.
                enum:
                - TensorRTLLM
                - Transformers
                - VLLM
                - SGLang
                - LlamaCpp
                type: string
                default: TensorRTLLM
              gpus:
                description: The number of GPUs per pod. The model is split across them with tensor parallelism, or by
                  layers on LlamaCpp. The default is 1, or 0 for an engine that runs only on a CPU.
                minimum: 0
                type: integer
              gpuResource:
                description: The resource that pods request in place of nvidia.com/gpu, such as nvidia.com/mig-3g.40gb
                  for a MIG slice or nvidia.com/gpu.shared for a time-sliced GPU.
                maxLength: 253
                type: string
              gpuClaimTemplateName:
                description: A ResourceClaimTemplate from which each pod gets its GPUs, by Dynamic Resource Allocation.
                  Set gpus to the number of devices that it claims.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              nodes:
                description: The number of pods in each replica, for a model that is too large for one node. Its layers
                  are split across them with pipeline parallelism. More than 1 needs the engine VLLM, and
                  LeaderWorkerSet in the cluster.
                maximum: 64
                minimum: 1
                type: integer
                default: 1
              replicas:
                description: The number of copies of the model that serve requests. Leave it out when autoscaling is
                  set.
                maximum: 10000
                minimum: 0
                type: integer
                default: 1
              autoscaling:
                description: Scales the number of pods with the model's requests, with how long they wait, and with its
                  KV caches.
                required:
                - maxReplicas
                type: object
                x-kubernetes-validations:
                - message: minReplicas cannot exceed maxReplicas
                  rule: self.minReplicas <= self.maxReplicas
                - message: 'an HPA cannot scale from zero: raise minReplicas, or use the mode BuiltIn or KEDA'
                  rule: self.mode != 'HPA' || self.minReplicas > 0
                - message: scaleDownDelaySeconds can exceed 3600 only in the mode BuiltIn
                  rule: self.mode == 'BuiltIn' || self.scaleDownDelaySeconds <= 3600
                properties:
                  mode:
                    description: Which autoscaler to use. BuiltIn runs in the operator and needs nothing else installed.
                      KEDA needs KEDA and Prometheus. HPA needs Prometheus and prometheus-adapter.
                    enum:
                    - BuiltIn
                    - KEDA
                    - HPA
                    type: string
                    default: BuiltIn
                  minReplicas:
                    description: The minimum number of pods. With 0, an idle model releases its GPUs, and the next
                      request is held while a pod starts.
                    maximum: 10000
                    minimum: 0
                    type: integer
                    default: 1
                  maxReplicas:
                    description: The maximum number of pods.
                    maximum: 10000
                    minimum: 1
                    type: integer
                  targetConcurrency:
                    description: The target number of requests per pod, counting both those in flight and those in the
                      queue.
                    maximum: 1000000
                    minimum: 1
                    type: integer
                    default: 32
                  targetWaitSeconds:
                    description: Pods are added while requests wait longer than this for their first token, behind other
                      requests. 0 turns that off. The mode HPA does not have it.
                    enum:
                    - 0
                    - 1
                    - 2
                    - 5
                    - 10
                    - 30
                    - 60
                    type: integer
                    default: 2
                  targetKvCachePercent:
                    description: Pods are added while their KV caches are fuller than this. 0 turns that off. The mode
                      HPA does not have it.
                    maximum: 99
                    minimum: 0
                    type: integer
                    default: 80
                  scaleDownDelaySeconds:
                    description: How long the load must stay low before pods are stopped.
                    maximum: 86400
                    minimum: 1
                    type: integer
                    default: 300
                  holdSeconds:
                    description: How long a held request waits for a pod before it gets a 503. It needs a minReplicas of
                      0.
                    maximum: 86400
                    minimum: 1
                    type: integer
                    default: 600
                  maxHeldRequests:
                    description: How many requests each of the activator's two pods may hold while they wait for the
                      model. Further requests get a 429. It needs a minReplicas of 0.
                    maximum: 1024
                    minimum: 1
                    type: integer
                    default: 256
              schemas:
                description: Named constraints, which a client selects with the model name RESOURCE/SCHEMA. They are
                  compiled before a pod becomes Ready. Changes reach running pods without a restart.
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                items:
                  description: A constraint that is compiled before a pod is Ready. Clients select it with the model
                    name RESOURCE/SCHEMA.
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of jsonSchema, regex, choices, grammar, configMapKeyRef
                    rule: '[has(self.jsonSchema), has(self.regex), has(self.choices), has(self.grammar), has(self.configMapKeyRef)].exists_one(x,
                      x)'
                  properties:
                    name:
                      description: The schema's name. A client selects the schema by sending the model name
                        RESOURCE/SCHEMA.
                      maxLength: 63
                      pattern: ^[A-Za-z0-9][A-Za-z0-9_.-]*$
                      type: string
                    jsonSchema:
                      description: A JSON Schema, written as a string of JSON or YAML. It must be a string because the
                        API server sorts the keys of objects, and the model writes required properties in the order in
                        which the schema lists them.
                      type: string
                    regex:
                      description: A regular expression that the whole answer must match.
                      type: string
                    choices:
                      description: A list of strings. The answer is exactly one of them.
                      minItems: 1
                      type: array
                      items:
                        type: string
                    grammar:
                      description: A grammar in EBNF (GBNF), which starts at the rule `root`, or in Lark, which starts
                        at the rule `start`.
                      type: string
                    configMapKeyRef:
                      description: A reference to a ConfigMap key that holds a JSON Schema.
                      required:
                      - name
                      - key
                      type: object
                      properties:
                        name:
                          description: The ConfigMap's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                        key:
                          description: The key that holds the JSON Schema, as JSON or YAML.
                          maxLength: 253
                          minLength: 1
                          type: string
                    instructions:
                      description: What the model is to do. It begins the system message, so a client need send only the
                        document.
                      type: string
                    examples:
                      description: Documents with their right answers. The model reads them as earlier turns, and cannot
                        quote from them.
                      maxItems: 256
                      type: array
                      items:
                        description: A document and the right answer to it.
                        required:
                        - input
                        - output
                        type: object
                        properties:
                          input:
                            description: The text of the user's message.
                            minLength: 1
                            type: string
                          output:
                            description: The answer. It must match the schema, and its quotes must be in `input`. For a
                              JSON Schema it is JSON in a string, because the API server sorts the keys of objects.
                            type: string
              adapters:
                description: LoRA adapters, which a client selects by their name. Changes reach running pods without a
                  restart. New pods are needed only for the first adapter, unless tuning.lora is set, and for one on a
                  claim that they do not mount.
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                items:
                  description: A LoRA adapter for the model, in PEFT's format and with safetensors weights.
                  required:
                  - name
                  - model
                  type: object
                  x-kubernetes-validations:
                  - message: write a model's location as a Hugging Face id, a folder, or one of hf://ORG/NAME,
                      pvc://CLAIM/PATH, s3://BUCKET/PATH, gs://BUCKET/PATH
                    rule: "!self.model.matches('^(pvc:|[A-Za-z][-A-Za-z0-9+.]*:/)') || self.model.matches('^((hf://|pvc://|s3://|gs://).*)$')"
                  - message: write hf://ORG/NAME, and put a branch, tag or commit in revision
                    rule: "!self.model.matches('^(hf://)') || self.model.matches('^(hf://[-A-Za-z0-9_.]+(/[-A-Za-z0-9_.]+)?(/|/.+[.]gguf)?)$')"
                  - message: write pvc://CLAIM/PATH, with the claim in lower case and without '_'
                    rule: "!self.model.matches('^(pvc://)') || self.model.matches('^(pvc://[a-z0-9]([-a-z0-9.]*[a-z0-9])?(/.*)?)$')"
                  - message: write s3://BUCKET/PATH, with the bucket in lower case; a server's address goes in
                      AWS_ENDPOINT_URL
                    rule: "!self.model.matches('^(s3://)') || self.model.matches('^(s3://[a-z0-9][-a-z0-9._]*(/.*)?)$')"
                  - message: write gs://BUCKET/PATH, with the bucket in lower case
                    rule: "!self.model.matches('^(gs://)') || self.model.matches('^(gs://[a-z0-9][-a-z0-9._]*(/.*)?)$')"
                  - message: write a model's location with no '..' in the path
                    rule: "!self.model.matches('^((hf://|pvc://|s3://|gs://)(.*/)?[.][.](/|$))') || self.model.matches('^()$')"
                  properties:
                    name:
                      description: A client selects the adapter by sending this as the model name, or ADAPTER/SCHEMA
                        with a declared schema.
                      maxLength: 63
                      pattern: ^[A-Za-z0-9][A-Za-z0-9_.-]*$
                      type: string
                    model:
                      description: Where the adapter is, in any form that spec.model takes except oci://.
                      maxLength: 1024
                      minLength: 1
                      type: string
                    revision:
                      description: The branch, tag or commit of an adapter on Hugging Face. For any adapter, a new value
                        loads it again.
                      maxLength: 255
                      pattern: ^[-\w+@]+([./][-\w+@]+)*$
                      type: string
              tuning:
                description: Settings of the inference engine.
                type: object
                default: {}
                properties:
                  contextLength:
                    description: The maximum number of tokens in a prompt and its answer together. The default is the
                      model's own context length. On LlamaCpp it is less if the KV cache holds less.
                    minimum: 16
                    type: integer
                  maxBatchSize:
                    description: The maximum number of requests that one pod generates answers for at the same time. On
                      GPUs, the default is that of `vllm serve` for VLLM, such as 1024 on an H100, and 256 for
                      TensorRTLLM and SGLang. On a CPU and on LlamaCpp it is 64.
                    minimum: 1
                    type: integer
                  kvCache:
                    description: Settings of the KV cache, which holds attention keys and values. The Transformers
                      engine has none.
                    type: object
                    default: {}
                    properties:
                      memoryPercent:
                        description: The percentage of GPU memory to use. For TensorRTLLM and LlamaCpp, this is the
                          cache's share of the memory that is free after the weights are loaded, and the default is 90.
                          For VLLM and SGLang, it is the share of the whole GPU for the weights and the cache together,
                          and by default the engine works out what fits.
                        maximum: 99
                        minimum: 1
                        type: integer
                      dataType:
                        description: The data type of the cache. Auto follows the checkpoint. FP8 holds twice as many
                          tokens as a 16-bit type, and needs an Ada or later GPU.
                        enum:
                        - Auto
                        - FP8
                        type: string
                        default: Auto
                      reusePrefixes:
                        description: Whether requests with the same prefix share its cached keys and values (prefix
                          caching). This also makes it cheap to resample an answer.
                        type: boolean
                        default: true
                      offloadSize:
                        description: The host memory, such as 64Gi, in which each pod keeps cached prefixes that no
                          longer fit on its GPUs. It is added to the pod's default request for memory. It needs GPUs,
                          and VLLM, SGLang or TensorRTLLM.
                        maxLength: 8
                        pattern: ^[1-9][0-9]*[MGT]i$
                        type: string
                  speculation:
                    description: Settings for speculative decoding, which makes answers faster and does not change them.
                      Without it, the method is Grammar where the engine and the model allow that, and Disabled
                      elsewhere.
                    required:
                    - method
                    type: object
                    x-kubernetes-validations:
                    - message: set draftModel for the method Eagle3, and only for it
                      rule: (self.method == 'Eagle3') == has(self.draftModel)
                    - message: maxDraftTokens is only for the methods NGram, MTP and Eagle3
                      rule: "!(self.method in ['Grammar', 'Disabled']) || self.maxDraftTokens == 3"
                    properties:
                      method:
                        description: How draft tokens are proposed. Grammar takes them from the grammar, the prompt and
                          earlier answers. Disabled proposes none. NGram takes them from the request's own text. MTP
                          uses the model's multi-token prediction layers. Eagle3 uses a separate draft model.
                        enum:
                        - Grammar
                        - Disabled
                        - NGram
                        - MTP
                        - Eagle3
                        type: string
                      maxDraftTokens:
                        description: The maximum number of tokens drafted in one step by NGram, MTP or Eagle3. Grammar
                          sets its own.
                        maximum: 16
                        minimum: 1
                        type: integer
                        default: 3
                      draftModel:
                        description: "The draft model for Eagle3: a Hugging Face model id, or a folder relative to the main
                          model's folder, such as ../eagle."
                        minLength: 1
                        type: string
                  expertsOnCpu:
                    description: For a mixture of experts on LlamaCpp, whether the experts stay in host memory, so that
                      the rest fits on a small GPU. They are read from the file as they are needed, also where there is
                      no GPU.
                    type: boolean
                  lora:
                    description: The memory that the engine reserves for LoRA adapters. If spec.adapters is set, the
                      defaults apply. If you set this field in advance, even to {}, adding the first adapter needs no
                      new pods.
                    type: object
                    properties:
                      maxRank:
                        description: The highest rank that an adapter may have.
                        enum:
                        - 8
                        - 16
                        - 32
                        - 64
                        - 128
                        - 256
                        type: integer
                        default: 64
                      maxPerBatch:
                        description: How many different adapters one batch may use. Requests for further adapters wait.
                        maximum: 64
                        minimum: 1
                        type: integer
                        default: 4
                  engineOptions:
                    description: Additional engine arguments, under the engine's own names. For TensorRT-LLM these are
                      arguments of its LLM class, such as max_num_tokens. For vLLM they are fields of EngineArgs, such
                      as max_num_batched_tokens. For SGLang they are fields of ServerArgs, such as chunked_prefill_size.
                      For llama.cpp they are a few parameters of its C API, such as n_gpu_layers. An argument is refused
                      if this resource has a field for it, if it runs code, or if it could weaken a constraint.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
              serving:
                description: Defaults and limits of the HTTP server.
                type: object
                default: {}
                properties:
                  defaultMaxTokens:
                    description: The token limit for a request that sets none. It is reduced if the context has less
                      room left.
                    minimum: 1
                    type: integer
                    default: 4096
                  sampling:
                    description: The sampling settings of a request that gives none. The rest come from the model's
                      generation_config.json.
                    type: object
                    default: {}
                    properties:
                      temperature:
                        description: How far the choice of tokens is left to chance. With 0, the likeliest token is
                          always taken.
                        maximum: 2
                        minimum: 0
                        type: number
                      topP:
                        description: Only the likeliest tokens are considered, until their probabilities add up to this.
                          1 keeps all.
                        maximum: 1
                        minimum: 0
                        type: number
                      topK:
                        description: Only this many of the likeliest tokens are considered. 0 and -1 keep all.
                        maximum: 2147483647
                        minimum: -1
                        type: integer
                      minP:
                        description: A token is left out if its probability is below this share of the likeliest one's.
                        maximum: 1
                        minimum: 0
                        type: number
                      presencePenalty:
                        description: What is taken from the logit of each token that the answer already has.
                        maximum: 2
                        minimum: -2
                        type: number
                      frequencyPenalty:
                        description: What is taken from the logit of a token for each time that the answer has it.
                        maximum: 2
                        minimum: -2
                        type: number
                      repetitionPenalty:
                        description: Above 1, the tokens that the prompt or the answer already has become less likely.
                        maximum: 10
                        minimum: 0.01
                        type: number
                  requestTimeoutSeconds:
                    description: The time limit of each request, including its time in the queue.
                    minimum: 1
                    type: integer
                    default: 600
                  maxResamples:
                    description: How many times the server samples an answer again, from the field at fault, after it
                      fails validation. After that, the request fails. A streamed answer is never sampled again.
                    maximum: 10
                    minimum: 0
                    type: integer
                    default: 2
                  maxQueuedRequests:
                    description: 'How many requests may wait in each pod for a place in the batch. Further requests get a
                      429. A request for n choices takes n places, but cannot shut out smaller ones: when a request for one
                      choice arrives, every other request counts as one.'
                    minimum: 0
                    type: integer
                    default: 256
                  keyLimits:
                    description: Limits on what the holders of API keys may use. A key whose name is not listed has
                      none. An edit restarts no pod.
                    maxItems: 256
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                    items:
                      description: Limits for the API keys of one name. Each pod applies them by itself.
                      required:
                      - name
                      type: object
                      properties:
                        name:
                          description: The keys' name, which is that of their entry in the Secret.
                          maxLength: 253
                          pattern: ^[A-Za-z0-9_.-]+$
                          type: string
                        maxConcurrentRequests:
                          description: How many requests with these keys a pod works on at once. Further ones get a 429.
                          minimum: 1
                          type: integer
                        tokensPerMinute:
                          description: How many tokens of prompts and answers these keys may use in a minute on one pod.
                            Further requests get a 429.
                          minimum: 1
                          type: integer
                  maxConnectionAgeSeconds:
                    description: After about this long, a pod asks a client to open a new connection for its next
                      request, so that new pods get their share. No request is interrupted. With 0, connections are
                      kept.
                    minimum: 0
                    type: integer
                    default: 30
                  drainSeconds:
                    description: How long a terminating pod waits for its requests to finish.
                    minimum: 0
                    type: integer
                    default: 120
                  engineStallSeconds:
                    description: How long the engine may make no progress on its requests before the pod fails its
                      liveness probe.
                    minimum: 1
                    type: integer
                    default: 120
                  onTokenLimit:
                    description: What happens when an answer reaches its token limit. Truncate cuts the answer off
                      there. Close stops generating early, appends the shortest valid ending, and marks the answer as
                      force-closed.
                    enum:
                    - Truncate
                    - Close
                    type: string
                    default: Truncate
                  onOverride:
                    description: What happens to a value at which the constraint overruled the model, unless a request
                      sets otherwise. Repair looks for the valid value that the model likes best. Keep leaves the value
                      as the mask made it. Both list the field in overridden_fields. Fail makes the request fail.
                      TensorRTLLM cannot repair, and finds few such values.
                    enum:
                    - Repair
                    - Keep
                    - Fail
                    type: string
                    default: Repair
                  keyOrder:
                    description: The order in which the model may write an object's keys, unless a request sets another.
                      With Required, required keys keep the schema's order and optional ones may come anywhere, and a
                      tool's arguments may come in any order. With Schema, all keys keep the schema's order. With Any,
                      none has to.
                    enum:
                    - Required
                    - Schema
                    - Any
                    type: string
                    default: Required
                  whitespace:
                    description: What happens to line breaks and indentation in JSON, unless a request sets otherwise.
                      With OneLine, the model may write them, and the server removes them from the reply. With
                      AsWritten, they stay in the reply. With Compact, the model may not write them, which saves tokens
                      but can change its answer.
                    enum:
                    - OneLine
                    - AsWritten
                    - Compact
                    type: string
                    default: OneLine
                  schemaInPrompt:
                    description: Whether the constraint, including its descriptions, is added to the prompt, unless a
                      request sets otherwise.
                    type: boolean
                    default: true
                  declaredSchemasOnly:
                    description: When true, the server refuses any request that does not select a schema from
                      spec.schemas, or that sends its own constraint or tools.
                    type: boolean
                    default: false
                  chatTemplateRef:
                    description: A chat template to use in place of the model's own. An edit of its text is rolled out
                      as a new revision.
                    required:
                    - name
                    - key
                    type: object
                    properties:
                      name:
                        description: The ConfigMap's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                      key:
                        description: The key that holds the template, in Jinja.
                        maxLength: 253
                        minLength: 1
                        type: string
                  toolSyntax:
                    description: The format in which the model writes tool calls. Auto detects it from the chat
                      template, and status.toolSyntax shows the result.
                    enum:
                    - Auto
                    - Hermes
                    - Llama3
                    - DeepSeek
                    - DeepSeekR1
                    - DeepSeekV32
                    - QwenCoder
                    - GLM
                    - MiniMax
                    - Mistral
                    - KimiK2
                    - Gemma4
                    - GptOss
                    - Llama4
                    - Generic
                    type: string
                    default: Auto
                  reasoning:
                    description: 'Settings for reasoning: the unconstrained text that a model writes (its thinking) before
                      the answer.'
                    type: object
                    default: {}
                    properties:
                      mode:
                        description: Whether the model thinks when the request does not specify it. Auto follows the
                          model's chat template. Enabled turns thinking on, even for a model that has no native
                          thinking. Disabled turns it off.
                        enum:
                        - Auto
                        - Enabled
                        - Disabled
                        type: string
                        default: Auto
                      maxTokens:
                        description: The maximum number of thinking tokens for a request that sets no budget of its own.
                        minimum: 1
                        type: integer
                        default: 2048
                      answerTokens:
                        description: How many tokens of a request's token limit are reserved for the answer, so that
                          thinking cannot use them. If half of the limit is less than this, half is reserved instead.
                        minimum: 1
                        type: integer
                        default: 1024
                  images:
                    description: Settings for images in requests. They need the engine VLLM, and a model that reads
                      images.
                    type: object
                    default: {}
                    properties:
                      maxCount:
                        description: The maximum number of images in one request. With 0, the model's vision encoder is
                          not loaded, which leaves more memory for the KV cache.
                        maximum: 64
                        minimum: 0
                        type: integer
                        default: 8
                      allowedHosts:
                        description: The hosts from which the server may fetch an image that a request gives by its URL,
                          such as images.example.com, *.example.com or minio.storage.svc:9000. Without any, a request
                          must contain its images as data URLs.
                        maxItems: 64
                        type: array
                        items:
                          maxLength: 260
                          pattern: ^(\*\.)?[a-z0-9]([a-z0-9.-]*[a-z0-9])?(:[0-9]{1,5})?$
                          type: string
              hub:
                description: Settings for downloading weights.
                type: object
                default: {}
                properties:
                  tokenSecretRef:
                    description: The Secret key that holds a Hugging Face access token. Gated and private models need
                      one.
                    required:
                    - name
                    type: object
                    properties:
                      name:
                        description: The Secret's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                      key:
                        description: The key within the Secret.
                        maxLength: 253
                        pattern: ^[-._A-Za-z0-9]+$
                        type: string
                        default: token
                  cacheClaimName:
                    description: The name of a PersistentVolumeClaim that keeps downloads and vLLM's compiled kernels
                      for later pods. It must be ReadWriteMany if pods run on several nodes. Without a claim they are
                      deleted with the pod, unless the chart has a cache on each node.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  cacheSize:
                    description: The size, such as 500Gi, to which the pods prune the claim in cacheClaimName. They
                      remove what was used longest ago, and nothing that a pod is using. Without a size, no download is
                      removed, and kernels may take 20Gi.
                    maxLength: 8
                    pattern: ^[1-9][0-9]*[MGT]i$
                    type: string
              access:
                description: Authentication, TLS and network restrictions for the model's API.
                type: object
                default: {}
                properties:
                  apiKeysSecretName:
                    description: The name of a Secret whose values hold API keys, one per line. When it is set, each
                      request must send one of the keys, as a bearer token or in the header x-api-key. Changes to the
                      Secret take effect without a restart.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  tlsSecretName:
                    description: The name of a kubernetes.io/tls Secret. When it is set, the Service serves HTTPS on
                      port 443 instead of HTTP on port 80.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  allowFrom:
                    description: A list of Kubernetes NetworkPolicyPeers. When it is set, a NetworkPolicy allows only
                      these peers to reach the API. The health and metrics endpoints on port 9090 stay open.
                    minItems: 1
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
              service:
                description: The settings of the model's Service.
                type: object
                default: {}
                properties:
                  type:
                    description: The Service's type. NodePort and LoadBalancer can be reached from outside the cluster,
                      so set API keys too.
                    enum:
                    - ClusterIP
                    - NodePort
                    - LoadBalancer
                    type: string
                    default: ClusterIP
                  annotations:
                    description: The Service's annotations, such as those that configure a cloud's load balancer.
                    type: object
                    additionalProperties:
                      type: string
              route:
                description: Exposes the model's /v1 API through a Gateway API HTTPRoute.
                required:
                - parentRefs
                type: object
                properties:
                  parentRefs:
                    description: The Gateways that the route attaches to.
                    maxItems: 32
                    minItems: 1
                    type: array
                    items:
                      description: A reference to a Gateway.
                      required:
                      - name
                      type: object
                      properties:
                        name:
                          description: The Gateway's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                        namespace:
                          description: The Gateway's namespace. The default is the namespace of this resource.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                        sectionName:
                          description: The name of the Gateway listener to attach to. By default the route attaches to
                            all listeners.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                  hostnames:
                    description: The host names that the route matches. The default is the Gateway's host names.
                    maxItems: 16
                    type: array
                    items:
                      type: string
                  inferencePool:
                    description: Sends the route's requests to an InferencePool of the model's pods, for a gateway that
                      supports those.
                    required:
                    - endpointPickerName
                    type: object
                    properties:
                      endpointPickerName:
                        description: The name of the endpoint picker's Service, in this namespace.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                      endpointPickerPort:
                        description: The port of that Service.
                        maximum: 65535
                        minimum: 1
                        type: integer
                        default: 9002
                  backendTls:
                    description: How the gateway checks the pods' certificate. It needs access.tlsSecretName.
                    type: object
                    properties:
                      hostname:
                        description: A name that the certificate is valid for. The default is NAME.NAMESPACE.svc.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                      caConfigMapName:
                        description: A ConfigMap whose key ca.crt holds the certificate's authority. By default the
                          gateway trusts its system's authorities.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
              router:
                description: A proxy in front of the model's pods, which balances each request by load and by the start
                  of its prompt.
                type: object
                properties:
                  replicas:
                    description: The number of the proxy's pods.
                    maximum: 100
                    minimum: 1
                    type: integer
                    default: 2
                  prefixBytes:
                    description: Requests that belong to no conversation go to the same pod if this many bytes at the
                      start of their prompts agree, unless that pod is overloaded.
                    maximum: 32768
                    minimum: 64
                    type: integer
                    default: 1024
              sharedEndpoint:
                description: When true, the model is also served at http://truecast-models.NAMESPACE.svc/v1. That URL
                  serves every model of the namespace that sets this field.
                type: boolean
                default: false
              acceptance:
                description: Cases that a new revision must answer rightly before it gets any traffic.
                required:
                - schema
                - casesRef
                type: object
                x-kubernetes-validations:
                - message: 'minAccuracyPercent is a percentage: write 90, not 0.9'
                  rule: self.minAccuracyPercent <= 0.0 || self.minAccuracyPercent > 1.0
                properties:
                  schema:
                    description: The name of the JSON Schema in spec.schemas under which the cases are answered.
                    maxLength: 63
                    minLength: 1
                    type: string
                  casesRef:
                    description: The ConfigMap key that holds the cases.
                    required:
                    - name
                    type: object
                    properties:
                      name:
                        description: The ConfigMap's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                      key:
                        description: The key that holds the cases, in any form that `truecast eval` reads.
                        maxLength: 253
                        minLength: 1
                        type: string
                        default: cases.jsonl
                  adapter:
                    description: The name of the adapter in spec.adapters that answers the cases. The default is the
                      base model. An edit of this adapter is a new revision, so that it is tested too.
                    maxLength: 63
                    minLength: 1
                    type: string
                  minAccuracyPercent:
                    description: The share of the cases in which every expected field must be right.
                    maximum: 100
                    minimum: 0
                    type: number
                    default: 90
                  maxTokens:
                    description: The token limit of each answer. A model that thinks gets its usual budget for that on
                      top.
                    maximum: 1000000
                    minimum: 1
                    type: integer
                    default: 512
              canary:
                description: Moves traffic to a new revision in steps, and back if that revision does worse. It turns
                  the router on.
                type: object
                x-kubernetes-validations:
                - message: each of the steps must be at least as large as the one before it
                  rule: self.steps.isSorted()
                properties:
                  steps:
                    description: The percentage of the requests that the new revision gets in each step.
                    maxItems: 10
                    minItems: 1
                    type: array
                    default:
                    - 10
                    - 50
                    items:
                      maximum: 99
                      minimum: 1
                      type: integer
                  stepSeconds:
                    description: The shortest time that a step lasts.
                    maximum: 86400
                    minimum: 1
                    type: integer
                    default: 300
                  minRequests:
                    description: How many requests each of the two revisions must have had before a step can end.
                    maximum: 1000000
                    minimum: 0
                    type: integer
                    default: 20
                  maxWaitSeconds:
                    description: How long the canary may wait in all for requests and for pods, beyond the time of its
                      steps. After that it fails, which frees the new revision's GPUs.
                    maximum: 2592000
                    minimum: 1
                    type: integer
                    default: 7200
                  maxRateIncreasePercent:
                    description: By how many percentage points the new revision may exceed the old one in its rate of
                      errors, of refusals, of requests that clients give up on, of validation failures or of truncated
                      answers.
                    maximum: 100
                    minimum: 0
                    type: number
                    default: 1
                  maxLatencyIncreasePercent:
                    description: By what percentage the new revision's mean time for an answer may exceed the old one's.
                    maximum: 10000
                    minimum: 0
                    type: integer
                    default: 50
              monitoring:
                description: The model's own service level objectives and alert labels. If this is not set, the chart's
                  shared alerts cover the model.
                type: object
                x-kubernetes-validations:
                - message: alertLabels names may use letters, digits and _, and cannot be alertname, model, namespace,
                    schema, severity
                  rule: "!has(self.alertLabels) || self.alertLabels.all(name, name.matches('^[A-Za-z][A-Za-z0-9_]*$') && !(name
                    in ['alertname', 'model', 'namespace', 'schema', 'severity']))"
                properties:
                  objectives:
                    description: The model's service level objectives. Each objective gets its own burn-rate alerts.
                    type: object
                    default: {}
                    properties:
                      availabilityPercent:
                        description: The percentage of requests that must not end in a server error, a timeout or a 429,
                          over 30 days. A 429 for a key's limit does not count, nor does a flex request that gives way.
                        maximum: 100
                        exclusiveMaximum: true
                        minimum: 50
                        type: number
                        default: 99
                      latency:
                        description: An objective for the time to first token. When it is set, the alert
                          TruecastLatencyBudgetBurn replaces TruecastSlowFirstToken, which has a fixed threshold.
                        required:
                        - firstTokenMilliseconds
                        type: object
                        properties:
                          firstTokenMilliseconds:
                            description: The target time from a request's arrival at a pod to its first token. The
                              allowed values are the bucket bounds of the latency histogram.
                            enum:
                            - 25
                            - 50
                            - 100
                            - 250
                            - 500
                            - 1000
                            - 2000
                            - 5000
                            - 10000
                            - 20000
                            - 30000
                            - 60000
                            type: integer
                          percent:
                            description: The percentage of requests that must meet the target, over 30 days.
                            maximum: 100
                            exclusiveMaximum: true
                            minimum: 50
                            type: number
                            default: 99
                  alertLabels:
                    description: Labels added to every alert about this model, such as a team label that Alertmanager
                      routes by.
                    maxProperties: 16
                    type: object
                    additionalProperties:
                      maxLength: 128
                      pattern: ^[-A-Za-z0-9 _.:/@#]+$
                      type: string
              pod:
                description: The resources, placement and environment of the model's pods.
                type: object
                x-kubernetes-validations:
                - message: volumeMounts names a volume that is not in volumes
                  rule: "!has(self.volumeMounts) || self.volumeMounts.all(mount, mount.name in ['manifest', 'schemas', 'cache',
                    'tmp', 'shm', 'weights', 'downloads', 'api-keys', 'tls', 'release'] || has(self.volumes) && self.volumes.exists(volume,
                    volume.name == mount.name))"
                - message: sidecars and initContainers cannot share a name
                  rule: '!has(self.sidecars) || !has(self.initContainers) || self.sidecars.all(one, self.initContainers.all(other,
                    one.name != other.name))'
                default: {}
                properties:
                  image:
                    description: A runtime image to use instead of the one configured in the Helm chart.
                    minLength: 1
                    type: string
                  imagePullSecrets:
                    description: The Secrets that hold credentials for pulling the image.
                    type: array
                    items:
                      description: A reference to a Secret that holds credentials for an image registry.
                      required:
                      - name
                      type: object
                      properties:
                        name:
                          description: The Secret's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                  resources:
                    description: The CPU, memory and other resources of each pod. Set GPUs with spec.gpus, not here.
                    type: object
                    x-kubernetes-validations:
                    - message: set spec.gpus instead of nvidia.com/gpu
                      rule: "!has(self.requests) || !('nvidia.com/gpu' in self.requests)"
                    - message: set spec.gpus instead of nvidia.com/gpu
                      rule: "!has(self.limits) || !('nvidia.com/gpu' in self.limits)"
                    default: {}
                    properties:
                      requests:
                        description: The resources that the scheduler reserves for each pod. A resource that is neither
                          here nor in limits has a default. With one GPU, that is 2 CPUs and 8Gi of memory, and each
                          further GPU adds 1 CPU and 4Gi. The memory of tuning.kvCache.offloadSize is added too. With
                          GPUs, ephemeral-storage is 4Gi, plus 16Gi for each GPU if the weights are downloaded without a
                          cache. Without GPUs, the default is 100m of CPU and 1Gi of memory.
                        maxProperties: 64
                        type: object
                        additionalProperties:
                          pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE])?$
                          x-kubernetes-int-or-string: true
                      limits:
                        description: The maximum resources that each pod may use. An engine that runs without GPUs
                          starts one thread per CPU of its limit.
                        maxProperties: 64
                        type: object
                        additionalProperties:
                          pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE])?$
                          x-kubernetes-int-or-string: true
                  env:
                    description: Additional environment variables. They override variables of the same name that the
                      operator sets.
                    type: array
                    items:
                      description: An environment variable.
                      required:
                      - name
                      type: object
                      properties:
                        name:
                          description: The variable's name.
                          maxLength: 253
                          minLength: 1
                          type: string
                        value:
                          description: The variable's value.
                          type: string
                        valueFrom:
                          description: The source of the variable's value, as a Kubernetes EnvVarSource.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                  envFrom:
                    description: A list of Kubernetes EnvFromSources, such as a Secret with the credentials of a bucket.
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  volumes:
                    description: Additional Kubernetes Volumes.
                    maxItems: 64
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                    items:
                      description: A Kubernetes Volume.
                      required:
                      - name
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - message: the operator uses the volume names manifest, schemas, cache, tmp, shm, weights,
                          downloads, api-keys, tls, release and adapters-*
                        rule: "!(self.name in ['manifest', 'schemas', 'cache', 'tmp', 'shm', 'weights', 'downloads', 'api-keys',
                          'tls', 'release']) && !self.name.startsWith('adapters-')"
                      properties:
                        name:
                          description: The volume's name.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                  volumeMounts:
                    description: Additional Kubernetes VolumeMounts for the model's container. Each names one of
                      volumes, or one of the operator's own. A mount at a path that the operator uses, such as /dev/shm
                      or /tmp, replaces the operator's.
                    maxItems: 64
                    type: array
                    x-kubernetes-list-map-keys:
                    - mountPath
                    x-kubernetes-list-type: map
                    items:
                      description: A Kubernetes VolumeMount.
                      required:
                      - name
                      - mountPath
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        name:
                          description: The volume's name.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        mountPath:
                          description: Where the volume appears.
                          maxLength: 4096
                          pattern: ^/
                          type: string
                  initContainers:
                    description: Kubernetes Containers that run to their end before the model's container starts.
                    maxItems: 64
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                    items:
                      description: A Kubernetes Container. Unless it has a securityContext, it drops all capabilities
                        and cannot gain any.
                      required:
                      - name
                      - image
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - message: the operator's own container is named model
                        rule: self.name != 'model'
                      properties:
                        name:
                          description: The container's name.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        image:
                          description: The container's image.
                          minLength: 1
                          type: string
                  sidecars:
                    description: Kubernetes Containers that start before the init containers, and stop after the model's
                      container.
                    maxItems: 64
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                    items:
                      description: A Kubernetes Container. Unless it has a securityContext, it drops all capabilities
                        and cannot gain any.
                      required:
                      - name
                      - image
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - message: the operator's own container is named model
                        rule: self.name != 'model'
                      properties:
                        name:
                          description: The container's name.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        image:
                          description: The container's image.
                          minLength: 1
                          type: string
                  schedulerName:
                    description: The scheduler that places the pods. By default it is Kubernetes' own.
                    maxLength: 253
                    type: string
                    default: ''
                  labels:
                    description: Additional pod labels.
                    type: object
                    additionalProperties:
                      type: string
                  annotations:
                    description: Additional pod annotations.
                    type: object
                    additionalProperties:
                      type: string
                  nodeSelector:
                    description: Labels that a node must have to run the pods.
                    type: object
                    additionalProperties:
                      type: string
                  tolerations:
                    description: A list of Kubernetes Tolerations. A pod with GPUs already tolerates the nvidia.com/gpu
                      taint.
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  affinity:
                    description: The pods' scheduling constraints, as a Kubernetes Affinity.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  topologySpreadConstraints:
                    description: A list of Kubernetes TopologySpreadConstraints for the pods.
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  priorityClassName:
                    description: The pods' PriorityClass.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  runtimeClassName:
                    description: The pods' RuntimeClass, for clusters where NVIDIA's runtime is not the default.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  serviceAccountName:
                    description: The pods' ServiceAccount. Its API token is not mounted.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  securityContext:
                    description: A Kubernetes PodSecurityContext. Its fields override the operator's defaults.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  lockMemory:
                    description: Whether the model's container gets the capability IPC_LOCK, which RDMA needs. It then
                      runs as root, since no other user keeps an added capability. Pod Security allows that only at the
                      level privileged.
                    type: boolean
                    default: false
                  startupTimeoutSeconds:
                    description: How long a new pod may take to download and load the model before it is restarted.
                    maximum: 86400
                    minimum: 10
                    type: integer
                    default: 3600
              rolloutStrategy:
                description: How pods are replaced in a rollout. SurgeFirst starts a new pod before it stops an old one,
                  so no request is lost, but it needs spare GPUs for one replica. ReplaceFirst stops an old pod first,
                  so a model with one replica is down while the new pod loads.
                enum:
                - SurgeFirst
                - ReplaceFirst
                type: string
                default: SurgeFirst
              suspend:
                description: When true, the operator stops all of the model's pods, which releases their GPUs, and keeps
                  its other objects.
                type: boolean
                default: false
              paused:
                description: When true, the operator stops changing the objects that belong to this resource, and only
                  updates its status.
                type: boolean
                default: false
          status:
            description: The state of the model, as last observed by the operator.
            type: object
            properties:
              observedGeneration:
                description: The metadata.generation of the resource that this status describes.
                type: integer
              conditions:
                description: The resource's conditions. Each reports one aspect of its state.
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
                items:
                  description: One aspect of the resource's state, as a standard Kubernetes condition.
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - observedGeneration
                  - lastTransitionTime
                  type: object
                  properties:
                    type:
                      description: "The condition's type: Ready, Reconciled, SchemasValid, RolledOut, Degraded or UpToDate."
                      type: string
                    status:
                      description: Whether the condition holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: The cause of the current status, as one CamelCase word.
                      type: string
                    message:
                      description: An explanation of the cause, and what to do next.
                      type: string
                    observedGeneration:
                      description: The metadata.generation of the resource that this condition describes.
                      type: integer
                    lastTransitionTime:
                      description: When the condition's status last changed.
                      format: date-time
                      type: string
              endpoint:
                description: The base URL for OpenAI clients inside the cluster.
                type: string
              sharedEndpoint:
                description: The base URL that this model shares with others of its namespace, if spec.sharedEndpoint is
                  true.
                type: string
              rollout:
                description: 'The state of the rollout: Blocked, AwaitingOldPod, Acceptance, Canary, Failed, Starting, FallingBack,
                  Replacing, TestingSchema or Complete.'
                type: string
              releasedRevision:
                description: The name of the revision that serves.
                type: string
              revisions:
                description: The last revisions, with the newest first.
                type: array
                items:
                  description: One version of the settings that pods are started with, and what became of it.
                  required:
                  - name
                  - outcome
                  - time
                  - generation
                  - model
                  - image
                  type: object
                  properties:
                    name:
                      description: The revision's name, as in a reply's system_fingerprint and the pods' label
                        truecast.dev/revision.
                      type: string
                    outcome:
                      description: Testing means that none of its pods has served yet, because it is starting or being
                        tested. Released means that it has passed the tests that the spec asks for, and has served.
                        Superseded means that it was withdrawn before that, usually because the spec changed again.
                      enum:
                      - Testing
                      - Released
                      - AcceptanceFailed
                      - CanaryFailed
                      - Superseded
                      type: string
                    time:
                      description: When the outcome was reached.
                      format: date-time
                      type: string
                    generation:
                      description: The metadata.generation of the resource that asked for this revision.
                      type: integer
                    model:
                      description: Its spec.model.
                      type: string
                    modelRevision:
                      description: 'Its spec.revision: the branch, tag or commit on Hugging Face.'
                      type: string
                    servedNames:
                      description: Its spec.servedNames.
                      type: array
                      items:
                        type: string
                    image:
                      description: Its runtime image.
                      type: string
                    weights:
                      description: The versions of the model and the draft model that its first pod loaded, and that
                        every later pod must load. A version is a commit on Hugging Face, and otherwise a hash of the
                        files.
                      type: object
                      additionalProperties:
                        type: string
                    adapterWeights:
                      description: The versions of its adapters that its pods first loaded, and that every later pod
                        must load.
                      type: object
                      additionalProperties:
                        type: string
                    message:
                      description: Its score in the acceptance test, and the verdict of its canary.
                      type: string
                    passedTest:
                      description: A hash of the last acceptance test that it passed.
                      type: string
                    failedCriteria:
                      description: A hash of the settings and cases under which it failed. It is tested again if they
                        change.
                      type: string
              canary:
                description: The progress of the canary, while there is one.
                required:
                - step
                - percent
                - startedAt
                type: object
                properties:
                  step:
                    description: The current position in spec.canary.steps, from 1.
                    type: integer
                  percent:
                    description: The percentage of the requests that the new revision gets now.
                    type: integer
                  startedAt:
                    description: When the canary began.
                    format: date-time
                    type: string
                  stepStartedAt:
                    description: When the current step began. It is not set while the pods for that step are starting.
                    type: string
                    format: date-time
                  deadline:
                    description: When the canary fails if it has not ended.
                    type: string
                    format: date-time
                  oldRequests:
                    description: The requests that the old revision has had since the canary began.
                    type: integer
                    default: 0
                  newRequests:
                    description: The requests that the new revision has had.
                    type: integer
                    default: 0
                  countedAt:
                    description: When oldRequests and newRequests were counted.
                    type: string
                    format: date-time
              replicas:
                description: The number of replicas that exist.
                type: integer
              readyReplicas:
                description: The number of replicas that are ready to serve requests.
                type: integer
              desiredReplicas:
                description: The number of replicas that the spec or its autoscaler asks for.
                type: integer
              gpus:
                description: The GPUs that the model's pods hold, including pods that are starting, being tested or
                  stopping.
                type: integer
              startingPhase:
                description: 'What the least advanced of the starting pods is doing: Downloading or Loading the weights, or
                  Compiling the declared schemas.'
                enum:
                - Downloading
                - Loading
                - Compiling
                type: string
              lastStart:
                description: How long the newest pod that has started took. It stays when that pod is gone.
                required:
                - pod
                - time
                - seconds
                - phases
                type: object
                properties:
                  pod:
                    description: The pod's name.
                    type: string
                  time:
                    description: When its container began to run.
                    format: date-time
                    type: string
                  seconds:
                    description: The time of all its phases together.
                    type: number
                  phases:
                    description: Its phases, in their order.
                    type: array
                    items:
                      description: One phase of a pod's start.
                      required:
                      - name
                      - seconds
                      type: object
                      properties:
                        name:
                          description: Scheduling, Pulling, Importing, Downloading, Loading, Compiling or Warming. After
                            a container has restarted, Scheduling and Pulling are left out.
                          type: string
                        seconds:
                          description: How long it took.
                          type: number
              adapters:
                description: Whether each adapter is served.
                type: array
                items:
                  description: Whether one adapter is served.
                  required:
                  - name
                  - state
                  type: object
                  properties:
                    name:
                      description: The adapter's name.
                      type: string
                    state:
                      description: Loaded means that every ready pod has it. Pending means that a pod is still loading
                        it, or that none is ready.
                      enum:
                      - Loaded
                      - Pending
                      - Failed
                      type: string
                    message:
                      description: Why a pod could not load it.
                      type: string
              selector:
                description: The label selector of the pods.
                type: string
              image:
                description: The runtime image that new pods use.
                type: string
              contextLength:
                description: How many tokens a prompt and its answer may have together, as the pods last reported it.
                type: integer
              toolSyntax:
                description: The syntax in which the model writes tool calls, as a ready pod last reported it. Derived
                  means one that was read from the chat template and has no name. Generic means that the template shows
                  none, so the model is asked for a syntax that it was not trained on. If you know its family, set
                  serving.toolSyntax.
                type: string
              overrideDetection:
                description: 'How the pods find the values at which the constraint overruled the model. Full means that the
                  engine reports on every mask, and such values are repaired. Limited means that it does not, as TensorRT-LLM
                  cannot: only what the answer itself shows is marked, such as a string that ends at its maxLength.'
                type: string
              schemas:
                description: How each declared schema is enforced.
                type: array
                items:
                  description: How one declared schema is enforced.
                  required:
                  - name
                  - state
                  type: object
                  properties:
                    name:
                      description: The schema's name.
                      type: string
                    state:
                      description: How the schema is enforced. Exact means that the grammar enforces all of it. Checked
                        means that some keywords are enforced only by the validator, after generation. Invalid means
                        that the schema is refused. Pending means that the pods do not have this version yet, because it
                        is being checked or is held back.
                      enum:
                      - Exact
                      - Checked
                      - Invalid
                      - Pending
                      type: string
                    backend:
                      description: "The library that enforces the schema's grammar: xgrammar or llguidance."
                      type: string
                    checked:
                      description: JSON pointers to the keywords that only the validator enforces.
                      type: array
                      items:
                        type: string
                    message:
                      description: Why the schema is refused or held back, or how many pointers were omitted from the
                        checked list.
                      type: string
                    refusal:
                      description: Why the pods refuse the schema although it is valid. For example, its grammar may be
                        too costly for the model's vocabulary.
                      type: string
                    breakingChanges:
                      description: The edits that let this version of the schema allow answers which the previous
                        version rejects. A client that was written for the previous version may fail on those answers.
                      type: array
                      items:
                        type: string
                    digest:
                      description: A hash of the schema and the compiler version that this result applies to.
                      type: string
              servedSchemas:
                description: The names of the schemas that the pods are given, and that a request can select. They
                  differ from spec.schemas while a change is held back.
                type: array
                items:
                  type: string
              schemasLoading:
                description: True from a change of the schemas until every ready pod has confirmed that it has them.
                type: boolean
              observedConfigMaps:
                description: For each ConfigMap that the spec refers to, the metadata.resourceVersion that this status
                  describes.
                type: object
                additionalProperties:
                  type: string
