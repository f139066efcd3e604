# Merge this into Argo CD's ConfigMap argocd-cm, and it shows the health of a StructuredModel.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
  namespace: argocd
data:
  resource.customizations.health.truecast.dev_StructuredModel: |
    if obj.spec.suspend or obj.spec.paused then
      return {status = "Suspended", message = "The model is suspended or paused."}
    end
    if obj.status == nil or obj.status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "The operator has not seen this spec yet."}
    end
    local passing = {
      Starting = true, RollingOut = true, Queued = true, Retrying = true, ExaminingSchemas = true,
      RunningAcceptance = true, RunningCanary = true, GpuUnavailable = true, NoSpareGpu = true,
      Unschedulable = true, ClaimUnbound = true, GpuClaimMissing = true, AwaitingProtection = true,
      CanaryNeedsRequests = true,
    }
    local health = {status = "Healthy", message = "Every pod is available and runs the current spec."}
    for _, condition in ipairs(obj.status.conditions) do
      if (condition.type == "RolledOut" or condition.type == "Reconciled") and condition.status ~= "True" then
        if not passing[condition.reason] then
          return {status = "Degraded", message = condition.message}
        end
        health = {status = "Progressing", message = condition.message}
      end
    end
    return health
