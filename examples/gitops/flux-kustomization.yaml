# A Kustomization that waits until its StructuredModels are rolled out. It needs Flux 2.5 or later.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: models
  namespace: flux-system
spec:
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./models
  interval: 10m
  prune: true
  wait: true
  timeout: 1h
  healthCheckExprs:
    - apiVersion: truecast.dev/v1alpha1
      kind: StructuredModel
      inProgress: status.observedGeneration != metadata.generation
      failed: >-
        status.conditions.exists(each, each.type in ['RolledOut', 'Reconciled'] && each.status != 'True' && !(each.reason in [
        'Starting', 'RollingOut', 'Queued', 'Retrying', 'ExaminingSchemas', 'Paused',
        'RunningAcceptance', 'RunningCanary', 'CanaryNeedsRequests', 'GpuUnavailable', 'NoSpareGpu',
        'Unschedulable', 'ClaimUnbound', 'GpuClaimMissing', 'AwaitingProtection']))
      current: >-
        spec.paused || status.conditions.all(each, !(each.type in ['RolledOut', 'Reconciled']) || each.status == 'True')
