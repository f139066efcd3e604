# Generated from operator/truecast_operator/monitoring by `make generate`.
groups:
- name: truecast.models
  interval: 30s
  rules:
  - record: model:truecast_resting:bool
    expr: max by (namespace, model) (truecast_model_condition{condition="Ready", reason=~"Idle|Suspended|ScaledToZero"})
  - record: model:truecast_requests:rate5m
    expr: |-
      sum by (namespace, model) (
        rate(truecast_requests_total{outcome=~"success|invalid|truncated|force_closed|overloaded|timeout|error"}[5m])
        or rate(truecast_activator_requests_total{model!="", outcome=~"overloaded|timeout|error"}[5m])
        or rate(truecast_shared_endpoint_requests_total{model!="", outcome=~"overloaded|timeout|error"}[5m])
        or rate(haproxy_backend_connection_errors_total{model!="", proxy=~"pods|direct"}[5m])
          + rate(haproxy_backend_response_errors_total{model!="", proxy=~"pods|direct"}[5m])
          + rate(haproxy_backend_responses_denied_total{model!="", proxy=~"pods|direct"}[5m])
      )
  - record: model:truecast_failed_requests:rate5m
    expr: |-
      sum by (namespace, model) (
        rate(truecast_requests_total{outcome=~"overloaded|timeout|error"}[5m])
        or rate(truecast_activator_requests_total{model!="", outcome=~"overloaded|timeout|error"}[5m])
        or rate(truecast_shared_endpoint_requests_total{model!="", outcome=~"overloaded|timeout|error"}[5m])
        or rate(haproxy_backend_connection_errors_total{model!="", proxy=~"pods|direct"}[5m])
          + rate(haproxy_backend_response_errors_total{model!="", proxy=~"pods|direct"}[5m])
          + rate(haproxy_backend_responses_denied_total{model!="", proxy=~"pods|direct"}[5m])
      )
  - alert: TruecastErrorBudgetBurn
    expr: |-
      (
        (
          ((30 * sum_over_time(model:truecast_failed_requests:rate5m[1h])) >= 5) / (30 * sum_over_time(model:truecast_requests:rate5m[1h])) > 0.144
            and (30 * sum_over_time(model:truecast_failed_requests:rate5m[5m])) / (30 * sum_over_time(model:truecast_requests:rate5m[5m])) > 0.144
          or ((30 * sum_over_time(model:truecast_failed_requests:rate5m[6h])) >= 5) / (30 * sum_over_time(model:truecast_requests:rate5m[6h])) > 0.06
            and (30 * sum_over_time(model:truecast_failed_requests:rate5m[30m])) / (30 * sum_over_time(model:truecast_requests:rate5m[30m])) > 0.06
        ) unless on (namespace, model) model:truecast_resting:bool
      ) unless on (namespace, model) model:truecast_has_own_rules:bool
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: A model fails more requests than its objective allows.
      description: '{{ $value | humanizePercentage }} of the requests to {{ $labels.namespace }}/{{ $labels.model }} fail. At this rate, the error budget of its 99% objective is spent within 5 days.'
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastErrorBudgetBurn.md
  - alert: TruecastErrorBudgetBurn
    expr: |-
      (
        (
          ((30 * sum_over_time(model:truecast_failed_requests:rate5m[1d])) >= 5) / (30 * sum_over_time(model:truecast_requests:rate5m[1d])) > 0.03
            and (30 * sum_over_time(model:truecast_failed_requests:rate5m[2h])) / (30 * sum_over_time(model:truecast_requests:rate5m[2h])) > 0.03
          or ((30 * sum_over_time(model:truecast_failed_requests:rate5m[3d])) >= 5) / (30 * sum_over_time(model:truecast_requests:rate5m[3d])) > 0.01
            and (30 * sum_over_time(model:truecast_failed_requests:rate5m[6h])) / (30 * sum_over_time(model:truecast_requests:rate5m[6h])) > 0.01
        ) unless on (namespace, model) model:truecast_resting:bool
      ) unless on (namespace, model) model:truecast_has_own_rules:bool
    for: 1h
    labels:
      severity: warning
    annotations:
      summary: A model fails more requests than its objective allows.
      description: '{{ $value | humanizePercentage }} of the requests to {{ $labels.namespace }}/{{ $labels.model }} fail. At this rate, the error budget of its 99% objective is spent within 30 days.'
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastErrorBudgetBurn.md
  - alert: TruecastSlowFirstToken
    expr: |-
      (
        (
          histogram_quantile(0.95, sum by (namespace, model, le) (rate(truecast_time_to_first_token_seconds_bucket[10m]))) > 10
          and sum by (namespace, model) (increase(truecast_time_to_first_token_seconds_count[10m])) >= 20
        ) unless on (namespace, model) model:truecast_resting:bool
      ) unless on (namespace, model) model:truecast_has_own_rules:bool
    for: 15m
    labels:
      severity: critical
    annotations:
      summary: A model's time to first token is high.
      description: One request in 20 to {{ $labels.namespace }}/{{ $labels.model }} waits {{ $value | humanizeDuration }} or more for its first token.
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastSlowFirstToken.md
  - alert: TruecastModelDown
    expr: |-
      (
        (
          max by (namespace, model) (truecast_model_condition{condition="Ready", status="False", reason!~"Starting|Suspended|ScaledToZero"})
          or (max by (namespace, model) (truecast_model_condition{condition="Ready", status="False", reason="Starting"})
            and max by (namespace, model) (truecast_model_ready_replicas) == 0
            and max by (namespace, model) (max_over_time(truecast_model_ready_replicas[6h])) > 0
            unless max by (namespace, model) (max_over_time(model:truecast_resting:bool[1h])) > 0)
        ) unless on (namespace, model) model:truecast_resting:bool
      ) unless on (namespace, model) model:truecast_has_own_rules:bool
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: A model does not answer.
      description: "{{ $labels.namespace }}/{{ $labels.model }} has no pod that can take a request.{{ with printf \"truecast_model_condition{namespace=%q, model=%q, condition='Ready', status='False'}\" $labels.namespace $labels.model | query }} Ready is False: {{ first . | label \"reason\" }}.{{ end }}"
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastModelDown.md
  - alert: TruecastPodsWaitingForGpu
    expr: |-
      (
        (
          sum by (namespace, model) (truecast_model_pod_faults{reason=~"GpuUnavailable"})
        ) unless on (namespace, model) model:truecast_resting:bool
      ) unless on (namespace, model) model:truecast_has_own_rules:bool
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: A model's pods cannot get a GPU.
      description: '{{ $value | printf "%.0f" }} pods of {{ $labels.namespace }}/{{ $labels.model }} cannot be scheduled, because no node has enough free GPUs.'
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastPodsWaitingForGpu.md
  - alert: TruecastPodCrashLooping
    expr: |-
      (
        (
          max by (namespace, model) (truecast_model_pod_restarts) - min by (namespace, model) (min_over_time(truecast_model_pod_restarts[1h])) >= 3
          and max by (namespace, model) (truecast_model_pod_restarts) - min by (namespace, model) (min_over_time(truecast_model_pod_restarts[20m])) > 0
        ) unless on (namespace, model) model:truecast_resting:bool
      ) unless on (namespace, model) model:truecast_has_own_rules:bool
    for: 1m
    labels:
      severity: warning
    annotations:
      summary: A model's pods keep restarting.
      description: The pods of {{ $labels.namespace }}/{{ $labels.model }} restarted {{ $value | printf "%.0f" }} times within an hour.
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastPodCrashLooping.md
  - alert: TruecastEngineFault
    expr: |-
      (
        (
          min by (namespace, model) (min_over_time(truecast_engine_up[15m])) == 0
          or sum by (namespace, model) (truecast_model_pod_faults{reason=~"GpuOutOfMemory|EngineFailed"})
        ) unless on (namespace, model) model:truecast_resting:bool
      ) unless on (namespace, model) model:truecast_has_own_rules:bool
    for: 1m
    labels:
      severity: warning
    annotations:
      summary: A model's engine or GPU has failed.
      description: An engine of {{ $labels.namespace }}/{{ $labels.model }} died, stalled or ran out of GPU memory.
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastEngineFault.md
  - alert: TruecastRolloutStuck
    expr: |-
      (
        (
          max by (namespace, model) (truecast_model_condition{condition="RolledOut", status="False", reason!~"RollingOut|Starting|Paused|GpuUnavailable|SchemaInvalid|SchemaRefused|RunningAcceptance|RunningCanary|AcceptanceFailed|CanaryFailed"})
          unless max by (namespace, model) (truecast_model_condition{condition="Reconciled", status="False", reason!~"AwaitingProtection"})
        ) unless on (namespace, model) model:truecast_resting:bool
      ) unless on (namespace, model) model:truecast_has_own_rules:bool
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: A model's new pods do not become ready.
      description: "{{ $labels.namespace }}/{{ $labels.model }} has not finished rolling out its current spec.{{ with printf \"truecast_model_condition{namespace=%q, model=%q, condition='RolledOut', status='False'}\" $labels.namespace $labels.model | query }} RolledOut is False: {{ first . | label \"reason\" }}.{{ end }}"
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastRolloutStuck.md
  - alert: TruecastAcceptanceFailed
    expr: |-
      (
        (
          max by (namespace, model) (truecast_model_condition{condition="RolledOut", status="False", reason="AcceptanceFailed"})
        ) unless on (namespace, model) model:truecast_resting:bool
      ) unless on (namespace, model) model:truecast_has_own_rules:bool
    for: 1m
    labels:
      severity: warning
    annotations:
      summary: A model's new revision failed its acceptance test.
      description: The new revision of {{ $labels.namespace }}/{{ $labels.model }} got too many of its cases wrong, and was stopped before it had any traffic.
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastAcceptanceFailed.md
  - alert: TruecastCanaryFailed
    expr: |-
      (
        (
          max by (namespace, model) (truecast_model_condition{condition="RolledOut", status="False", reason="CanaryFailed"})
        ) unless on (namespace, model) model:truecast_resting:bool
      ) unless on (namespace, model) model:truecast_has_own_rules:bool
    for: 1m
    labels:
      severity: warning
    annotations:
      summary: A model's new revision failed its canary.
      description: The new revision of {{ $labels.namespace }}/{{ $labels.model }} did worse than the old one, which has all the traffic again.
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastCanaryFailed.md
  - alert: TruecastRouterDown
    expr: |-
      (
        (
          max by (namespace, model) (truecast_model_condition{condition="Degraded", status="True", reason=~"RouterUnavailable|ProxyQueued"})
        ) unless on (namespace, model) model:truecast_resting:bool
      ) unless on (namespace, model) model:truecast_has_own_rules:bool
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: A model's router has no ready pod.
      description: Requests for {{ $labels.namespace }}/{{ $labels.model }} go straight to its pods, so they are not balanced and a canary gets none.
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastRouterDown.md
  - alert: TruecastSecretMissing
    expr: |-
      (
        (
          max by (namespace, model) (truecast_model_condition{condition="Degraded", status="True", reason="SecretMissing"})
        ) unless on (namespace, model) model:truecast_resting:bool
      ) unless on (namespace, model) model:truecast_has_own_rules:bool
    for: 0m
    labels:
      severity: warning
    annotations:
      summary: A Secret that a model's pods need is gone.
      description: No new pod of {{ $labels.namespace }}/{{ $labels.model }} can start, and its running pods still accept the API keys that they had.
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastSecretMissing.md
  - alert: TruecastSpecNotApplied
    expr: |-
      (
        (
          max by (namespace, model) (truecast_model_condition{condition="Reconciled", status="False", reason!~"Paused|SecretMissing|AwaitingProtection|AcceptanceFailed|CanaryFailed"})
          or max by (namespace, model) (truecast_model_condition{condition="SchemasValid", status="False"})
        ) unless on (namespace, model) model:truecast_resting:bool
      ) unless on (namespace, model) model:truecast_has_own_rules:bool
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: A model's spec is not applied.
      description: "The operator cannot apply the spec of {{ $labels.namespace }}/{{ $labels.model }}.{{ with printf \"truecast_model_condition{namespace=%q, model=%q, condition='Reconciled', status='False'}\" $labels.namespace $labels.model | query }} Reconciled is False: {{ first . | label \"reason\" }}.{{ end }}{{ with printf \"truecast_model_condition{namespace=%q, model=%q, condition='SchemasValid', status='False'}\" $labels.namespace $labels.model | query }} SchemasValid is False: {{ first . | label \"reason\" }}.{{ end }}"
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastSpecNotApplied.md
  - alert: TruecastMetricsMissing
    expr: |-
      (
        (
          max by (namespace, model) (truecast_model_ready_replicas) - (count by (namespace, model) (truecast_ready == 1) or 0 * max by (namespace, model) (truecast_model_ready_replicas)) > 0
        ) unless on (namespace, model) model:truecast_resting:bool
      ) unless on (namespace, model) model:truecast_has_own_rules:bool
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: Prometheus does not scrape all of a model's pods.
      description: '{{ $value | printf "%.0f" }} ready pods of {{ $labels.namespace }}/{{ $labels.model }} are not scraped, so their alerts cannot fire.'
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastMetricsMissing.md
  - alert: TruecastAtMaxReplicas
    expr: |-
      (
        (
          (sum by (namespace, model) ({__name__=~"truecast_requests_in_flight|truecast_requests_queued|truecast_activator_requests_held"}) / max by (namespace, model) (truecast_model_desired_replicas) > max by (namespace, model) (truecast_model_target_concurrency)
            or sum by (namespace, model) (avg_over_time(truecast_requests_waiting[5m]) and on (namespace, model, seconds) truecast_model_target_wait) / max by (namespace, model) (truecast_model_desired_replicas) >= 1
            or avg by (namespace, model) (avg_over_time(truecast_kv_cache_usage_ratio[5m])) > max by (namespace, model) (truecast_model_target_kv_cache_ratio))
          and max by (namespace, model) (truecast_model_desired_replicas) >= max by (namespace, model) (truecast_model_max_replicas)
        ) unless on (namespace, model) model:truecast_resting:bool
      ) unless on (namespace, model) model:truecast_has_own_rules:bool
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: A model needs more pods than maxReplicas allows.
      description: '{{ $labels.namespace }}/{{ $labels.model }} is at maxReplicas, and its requests, their waits or its KV caches are above their target.'
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastAtMaxReplicas.md
  - alert: TruecastAutoscalerFailing
    expr: |-
      (
        (
          max by (namespace, model) (max_over_time(truecast_autoscaler_healthy[2m])) == 0
        ) unless on (namespace, model) model:truecast_resting:bool
      ) unless on (namespace, model) model:truecast_has_own_rules:bool
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: The built-in autoscaler is failing.
      description: The operator cannot read the load of {{ $labels.namespace }}/{{ $labels.model }}, or cannot set its replicas.
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastAutoscalerFailing.md
  - alert: TruecastQueueSaturated
    expr: |-
      (
        (
          sum by (namespace, model) (truecast_requests_queued) > 0.8 * sum by (namespace, model) (truecast_queue_capacity)
          or sum by (namespace, model) (increase(truecast_requests_total{outcome=~"overloaded|turned_away"}[5m])) > 0
        ) unless on (namespace, model) model:truecast_resting:bool
      ) unless on (namespace, model) model:truecast_has_own_rules:bool
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: A model's queue is full, or nearly so.
      description: '{{ $labels.namespace }}/{{ $labels.model }} gets requests faster than it answers them.'
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastQueueSaturated.md
  - alert: TruecastKvCachePressure
    expr: |-
      (
        (
          max by (namespace, model) (avg_over_time(truecast_kv_cache_usage_ratio[5m])) > 0.9
        ) unless on (namespace, model) model:truecast_resting:bool
      ) unless on (namespace, model) model:truecast_has_own_rules:bool
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: A model's KV cache is nearly full.
      description: A pod of {{ $labels.namespace }}/{{ $labels.model }} uses {{ $value | humanizePercentage }} of its KV cache.
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastKvCachePressure.md
  - alert: TruecastDiskCacheFull
    expr: |-
      (
        (
          max by (namespace, model) (truecast_disk_cache_bytes / truecast_disk_cache_limit_bytes) > 1
        ) unless on (namespace, model) model:truecast_resting:bool
      ) unless on (namespace, model) model:truecast_has_own_rules:bool
    for: 30m
    labels:
      severity: warning
    annotations:
      summary: A cache of downloads and kernels cannot be pruned to its size.
      description: The disk cache of a pod of {{ $labels.namespace }}/{{ $labels.model }} holds {{ $value | humanizePercentage }} of its size.
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastDiskCacheFull.md
  - alert: TruecastValidationFailures
    expr: |-
      (
        (
          (sum by (namespace, model, schema) (increase(truecast_validation_failures_total[30m])) >= 5)
          / sum by (namespace, model, schema) (increase(truecast_requests_total{outcome=~"success|invalid|truncated|force_closed"}[30m])) > 0.02
        ) unless on (namespace, model) model:truecast_resting:bool
      ) unless on (namespace, model) model:truecast_has_own_rules:bool
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: Answers often fail validation.
      description: For the schema {{ $labels.schema }} of {{ $labels.namespace }}/{{ $labels.model }}, the ratio of rejected answers to requests is {{ $value | humanizePercentage }}.
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastValidationFailures.md
  - alert: TruecastHighTruncationRate
    expr: |-
      (
        (
          (sum by (namespace, model, schema) (increase(truecast_requests_total{outcome=~"truncated|force_closed"}[30m])) >= 10)
          / sum by (namespace, model, schema) (increase(truecast_requests_total{outcome=~"success|invalid|truncated|force_closed"}[30m])) > 0.1
        ) unless on (namespace, model) model:truecast_resting:bool
      ) unless on (namespace, model) model:truecast_has_own_rules:bool
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: Answers often reach their token limit.
      description: '{{ $value | humanizePercentage }} of the answers of {{ $labels.namespace }}/{{ $labels.model }} for the schema {{ $labels.schema }} reach their token limit.'
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastHighTruncationRate.md
  - alert: TruecastSlowCompiles
    expr: |-
      (
        (
          histogram_quantile(0.9, sum by (namespace, model, le) (rate(truecast_grammar_compile_seconds_bucket[30m]))) > 5
          and sum by (namespace, model) (increase(truecast_grammar_compile_seconds_count[30m])) >= 10
        ) unless on (namespace, model) model:truecast_resting:bool
      ) unless on (namespace, model) model:truecast_has_own_rules:bool
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: Grammars take long to compile.
      description: One compile in 10 for {{ $labels.namespace }}/{{ $labels.model }} takes {{ $value | humanizeDuration }} or more.
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastSlowCompiles.md
  - alert: TruecastCompilesFailing
    expr: |-
      (
        (
          sum by (namespace, model) (increase(truecast_grammar_compile_failures_total{reason=~"overrun|crash|busy"}[30m])) >= 5
        ) unless on (namespace, model) model:truecast_resting:bool
      ) unless on (namespace, model) model:truecast_has_own_rules:bool
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: Grammar compiles fail.
      description: '{{ $value | printf "%.0f" }} compiles for {{ $labels.namespace }}/{{ $labels.model }} crashed, exceeded their limits or found no free compiler in 30 minutes.'
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastCompilesFailing.md
  - alert: TruecastCacheHitRateLow
    expr: |-
      (
        (
          (sum by (namespace, model) (increase(truecast_grammar_lookups_total{source="compiled"}[30m])) >= 100)
          / sum by (namespace, model) (increase(truecast_grammar_lookups_total[30m])) > 0.5
        ) unless on (namespace, model) model:truecast_resting:bool
      ) unless on (namespace, model) model:truecast_has_own_rules:bool
    for: 30m
    labels:
      severity: warning
    annotations:
      summary: Most grammars are compiled instead of found in the cache.
      description: '{{ $value | humanizePercentage }} of the grammar lookups of {{ $labels.namespace }}/{{ $labels.model }} end in a compile.'
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastCacheHitRateLow.md
  - alert: TruecastRedisUnreachable
    expr: |-
      (
        (
          min by (namespace, model) (truecast_redis_up) == 0
          or sum by (namespace, model) (increase(truecast_redis_errors_total{reason=~"denied|full"}[5m])) > 0
        ) unless on (namespace, model) model:truecast_resting:bool
      ) unless on (namespace, model) model:truecast_has_own_rules:bool
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: A model cannot use the shared grammar cache.
      description: Pods of {{ $labels.namespace }}/{{ $labels.model }} cannot reach Redis, or it refuses them, so each pod compiles its own grammars.
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastRedisUnreachable.md
  - alert: TruecastHookDegraded
    expr: |-
      (
        (
          max by (namespace, model) (truecast_engine_degraded) == 1
        ) unless on (namespace, model) model:truecast_resting:bool
      ) unless on (namespace, model) model:truecast_has_own_rules:bool
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: A model's engine does not load shared grammars.
      description: The engine of {{ $labels.namespace }}/{{ $labels.model }} compiles each new grammar itself, which stalls its batch. Answers are still correct.
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastHookDegraded.md
  - alert: TruecastWakeFailing
    expr: |-
      (
        (
          sum by (namespace, model) (increase(truecast_activator_requests_total{outcome="timeout"}[10m])) > 0
          or (max by (namespace, model) (truecast_activator_requests_held) > 0 and max by (namespace, model) (truecast_model_desired_replicas) == 0)
        ) unless on (namespace, model) max by (namespace, model) (truecast_model_condition{condition="Ready", status="False", reason=~"Suspended|ScaledToZero"})
      ) unless on (namespace, model) model:truecast_has_own_rules:bool
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: A model does not start for its held requests.
      description: Requests for {{ $labels.namespace }}/{{ $labels.model }} are held, and no pod becomes ready in time to answer them.
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastWakeFailing.md
  - alert: TruecastActivatorDegraded
    expr: |-
      (
        (
          max by (namespace, model) (truecast_model_ready_activators) < 2
        ) unless on (namespace, model) max by (namespace, model) (truecast_model_condition{condition="Ready", status="False", reason=~"Suspended|ScaledToZero"})
      ) unless on (namespace, model) model:truecast_has_own_rules:bool
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: A model's activator has no spare pod.
      description: Only {{ $value | printf "%.0f" }} of the two activator pods of {{ $labels.namespace }}/{{ $labels.model }} are ready.
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastActivatorDegraded.md
- name: truecast.operator
  interval: 30s
  rules:
  - alert: TruecastOperatorDown
    expr: absent(truecast_operator_leader == 1)
    for: 10m
    labels:
      severity: critical
    annotations:
      summary: No replica of the Truecast operator is the leader.
      description: 'Idle models do not start, the built-in autoscaler is stopped, and TruecastModelDown cannot fire. Start with: kubectl get pods -A -l app.kubernetes.io/name=truecast,app.kubernetes.io/component=operator'
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastOperatorDown.md
  - alert: TruecastUpgradeFailed
    expr: max by (namespace, model) (truecast_model_condition{condition="UpToDate", status="False", reason=~"UpgradeFailed"})
    for: 1m
    labels:
      severity: warning
    annotations:
      summary: A model failed on the new runtime, which stops the fleet's upgrade.
      description: "{{ $labels.namespace }}/{{ $labels.model }} failed its tests or did not start on the chart's runtime. No further model is upgraded."
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastUpgradeFailed.md
  - alert: TruecastUpgradeStalled
    expr: |-
      count(max by (namespace, model) (truecast_model_condition{condition="UpToDate", status="False", reason=~"Upgrading|UpgradeWaiting"})) >= last_over_time(count(max by (namespace, model) (truecast_model_condition{condition="UpToDate", status="False", reason=~"Upgrading|UpgradeWaiting"}))[1m:30s] offset 30m)
      unless on () max by (namespace, model) (truecast_model_condition{condition="UpToDate", status="False", reason=~"UpgradeFailed"})
      unless on () (max by (namespace, model) (truecast_model_condition{condition="UpToDate", status="False", reason=~"Upgrading"}) and max by (namespace, model) (truecast_model_condition{condition="RolledOut", status="False", reason=~"RunningCanary"}))
    for: 30m
    labels:
      severity: warning
    annotations:
      summary: The fleet's upgrade makes no progress.
      description: '{{ $value | printf "%.0f" }} models are left to upgrade, and none has finished for an hour.'
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastUpgradeStalled.md
  - alert: TruecastReconcileErrors
    expr: |-
      sum by (namespace) (rate(truecast_operator_reconciles_total{outcome="error"}[10m]))
      / sum by (namespace) (rate(truecast_operator_reconciles_total[10m])) > 0.1
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: The Truecast operator fails to reconcile.
      description: '{{ $value | humanizePercentage }} of the reconciles of the operator in {{ $labels.namespace }} fail.'
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastReconcileErrors.md
- name: truecast.shared-endpoints
  interval: 30s
  rules:
  - alert: TruecastSharedEndpointDown
    expr: max by (namespace) (truecast_operator_shared_endpoint_ready_replicas) == 0
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: A namespace's shared endpoint does not answer.
      description: The shared endpoint of {{ $labels.namespace }} has no ready pod, so no model can be reached through it.
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastSharedEndpointDown.md
  - alert: TruecastSharedEndpointOverloaded
    expr: |-
      (sum by (namespace) (increase(truecast_shared_endpoint_requests_total{outcome="overloaded"}[10m])) >= 5)
      / sum by (namespace) (increase(truecast_shared_endpoint_requests_total[10m])) > 0.01
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: A namespace's shared endpoint is short of memory.
      description: The shared endpoint of {{ $labels.namespace }} itself refuses {{ $value | humanizePercentage }} of its requests with a 429.
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastSharedEndpointOverloaded.md
  - alert: TruecastSharedEndpointStale
    expr: |-
      count by (namespace) (
        truecast_shared_endpoint_routes_checksum != on (namespace) group_left () max by (namespace) (truecast_operator_shared_endpoint_routes_checksum)
      )
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: A namespace's shared endpoint has old routes.
      description: '{{ $value | printf "%.0f" }} pods of the shared endpoint of {{ $labels.namespace }} do not know which models have joined or left.'
      runbook_url: http://truecast-operator.truecast.svc:8080/runbooks/TruecastSharedEndpointStale.md
