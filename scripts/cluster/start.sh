#!/usr/bin/env bash
# Start a one-node Kubernetes in private namespaces, with no route out: start.sh FOLDER. up.sh calls this.
source "$(dirname "$0")/common.sh"
STATE=$1 DATA=$1/data

# One child of the caller's own cgroup in each hierarchy, so that the caller's limits still apply.
make_cgroups() {
  local _ controllers path hierarchy folder name
  name=truecast-$(printf %s "$STATE" | sha256sum | cut -c1-8)
  while IFS=: read -r _ controllers path; do
    hierarchy=${controllers#name=}
    hierarchy=/sys/fs/cgroup/${hierarchy:-unified}
    [[ -d $hierarchy ]] || continue
    folder=$hierarchy${path%/}/$name
    echo "$folder" >>"$DATA/cgroups"
    mkdir -p "$folder"
    if [[ $controllers == cpuset ]]; then
      cat "$folder/../cpuset.cpus" >"$folder/cpuset.cpus"
      cat "$folder/../cpuset.mems" >"$folder/cpuset.mems"
    fi
  done </proc/self/cgroup
}

write_wrapper() { # NAME COMMAND: refuses to run once the pid is no longer our init
  cat >"$STATE/$1" <<END
#!/bin/sh
[ "\$(cut -d' ' -f22 /proc/$init/stat 2>/dev/null)" = $started ] || { echo 'the cluster is down' >&2; exit 1; }
export KUBECONFIG=$DATA/admin.kubeconfig KUBECACHEDIR=$DATA/kube-cache PATH="$TOOLS/bin:$ROOT/.tools/helm4/bin:\$PATH"
exec nsenter --target $init $2
END
  chmod +x "$STATE/$1"
}

schedulable() {
  [[ $("$STATE/in" kubectl get node "$NODE" -o 'jsonpath={.status.conditions[?(@.type=="Ready")].status}{.spec.taints}') == True ]]
}

"$HERE/configure.sh" "$STATE"
make_cgroups
(
  while read -r folder; do echo "$BASHPID" >"$folder/cgroup.procs"; done <"$DATA/cgroups"
  exec env -i PATH="$PATH" HOME="$DATA" setsid \
    unshare --net --mount --pid --cgroup --uts --ipc --fork --kill-child --mount-proc --propagation private \
    catatonit -- bash "$HERE/node.sh" "$STATE"
) </dev/null >"$STATE/logs/node.log" 2>&1 &
await 30 "the namespaces" pgrep -P $! -x catatonit
init=$(pgrep -P $! -x catatonit)
started=$(cut -d' ' -f22 "/proc/$init/stat")
echo "$init $started" >"$DATA/init"

write_wrapper in '--net "$@"'
write_wrapper ctr '--net --mount --pid --wdns="$PWD" ctr -n k8s.io "$@"'
write_wrapper restart-api-server "--pid sh -c 'kill -KILL \$(cat $DATA/apiserver.pid)'"

await 240 kube-controller-manager "$STATE/in" kubectl get serviceaccount/default configmap/kube-root-ca.crt
await 120 "a Ready node" schedulable
await 120 kube-proxy "$STATE/in" kubectl --server "https://$API_SERVICE_IP" --request-timeout=2s get --raw /readyz
await 120 CoreDNS "$STATE/in" /bin/busybox nslookup -type=a kubernetes.default.svc.cluster.local "$NODE_IP"
