#!/usr/bin/env bash
# Write the certificates, configuration and pause image of a cluster: configure.sh FOLDER
source "$(dirname "$0")/common.sh"
DATA=$1/data

make_ca() {
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 -subj "/CN=truecast-$1" \
    -addext keyUsage=critical,keyCertSign,digitalSignature -keyout "$DATA/pki/$1.key" -out "$DATA/pki/$1.crt" 2>/dev/null
}
make_cert() { # NAME CA SUBJECT [SAN]
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 -subj "$3" \
    -CA "$DATA/pki/$2.crt" -CAkey "$DATA/pki/$2.key" -addext basicConstraints=critical,CA:FALSE \
    -addext keyUsage=critical,digitalSignature -addext extendedKeyUsage=serverAuth,clientAuth \
    ${4:+-addext "subjectAltName=$4"} -keyout "$DATA/pki/$1.key" -out "$DATA/pki/$1.crt" 2>/dev/null
}
make_user() { # NAME SUBJECT
  make_cert "$1" ca "$2"
  (umask 077; cat >"$DATA/$1.kubeconfig") <<EOF
apiVersion: v1
kind: Config
current-context: truecast
clusters: [{name: truecast, cluster: {server: "https://127.0.0.1:6443", certificate-authority: "$DATA/pki/ca.crt"}}]
users: [{name: $1, user: {client-certificate: "$DATA/pki/$1.crt", client-key: "$DATA/pki/$1.key"}}]
contexts: [{name: truecast, context: {cluster: truecast, user: $1, namespace: default}}]
EOF
}

mkdir -p "$DATA"/{pki,cni,var-lib,var-log,sysctl}
make_ca ca; make_ca front-proxy-ca
make_cert apiserver ca /CN=kube-apiserver \
  "IP:127.0.0.1,IP:$NODE_IP,IP:$API_SERVICE_IP,DNS:localhost,DNS:kubernetes,DNS:kubernetes.default,DNS:kubernetes.default.svc,DNS:kubernetes.default.svc.cluster.local"
make_cert kubelet-serving ca "/CN=$NODE" "IP:$NODE_IP,DNS:$NODE"
make_cert front-proxy front-proxy-ca /CN=front-proxy-client
openssl genrsa -out "$DATA/pki/sa.key" 2048 2>/dev/null
make_user admin /O=system:masters/CN=admin
make_user kcm /CN=system:kube-controller-manager
make_user scheduler /CN=system:kube-scheduler
make_user proxy /CN=system:kube-proxy
make_user kubelet "/O=system:nodes/CN=system:node:$NODE"

cat >"$DATA/containerd.toml" <<EOF
version = 2
root = "/var/lib/containerd"
state = "/run/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs",
  "io.containerd.snapshotter.v1.btrfs", "io.containerd.snapshotter.v1.devmapper", "io.containerd.snapshotter.v1.zfs"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:dev"
  # Root may lack CAP_SYS_RESOURCE, so never ask for a lower OOM score than our own.
  restrict_oom_score_adj = true
  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = "/usr/lib/cni"
    conf_dir = "$DATA/cni"
EOF
cat >"$DATA/cni/10-truecast.conflist" <<EOF
{"cniVersion": "1.0.0", "name": "truecast", "plugins": [{"type": "bridge", "bridge": "cni0", "isGateway": true,
  "hairpinMode": true, "ipam": {"type": "host-local", "ranges": [[{"subnet": "$POD_CIDR", "gateway": "$NODE_IP"}]],
  "routes": [{"dst": "$SERVICE_CIDR"}]}}]}
EOF
cat >"$DATA/kubelet.yaml" <<EOF
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {x509: {clientCAFile: "$DATA/pki/ca.crt"}}
tlsCertFile: $DATA/pki/kubelet-serving.crt
tlsPrivateKeyFile: $DATA/pki/kubelet-serving.key
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
maxOpenFiles: $(ulimit -Hn)
clusterDNS: [$NODE_IP]
clusterDomain: cluster.local
resolvConf: ""
hairpinMode: hairpin-veth
volumePluginDir: /var/lib/kubelet/volume-plugins
evictionHard: {memory.available: "0%", nodefs.available: "0%", nodefs.inodesFree: "0%", imagefs.available: "0%", imagefs.inodesFree: "0%"}
imageGCHighThresholdPercent: 100
imageGCLowThresholdPercent: 99
EOF
cat >"$DATA/kube-proxy.yaml" <<EOF
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection: {kubeconfig: "$DATA/proxy.kubeconfig"}
hostnameOverride: $NODE
mode: iptables
clusterCIDR: $POD_CIDR
oomScoreAdj: 0
# Zeros: leave the machine-wide conntrack table size alone.
conntrack: {maxPerCore: 0, min: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
EOF
cat >"$DATA/Corefile" <<EOF
cluster.local:53 in-addr.arpa:53 {
  bind $NODE_IP
  errors
  kubernetes cluster.local in-addr.arpa {
    kubeconfig $DATA/admin.kubeconfig truecast
    pods insecure
  }
}
.:53 {
  bind $NODE_IP
  template ANY ANY {
    rcode NXDOMAIN
  }
}
EOF

# The sandbox image, as a Docker archive with one static program in it.
mkdir "$DATA/pause" && cd "$DATA/pause"
cp -L /usr/bin/catatonit pause
tar -cf layer.tar pause
cat >config.json <<EOF
{"architecture": "$(dpkg --print-architecture)", "os": "linux",
 "config": {"User": "65535:65535", "Entrypoint": ["/pause", "-P"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <layer.tar | cut -d' ' -f1)"]}}
EOF
echo '[{"Config": "config.json", "RepoTags": ["localhost/pause:dev"], "Layers": ["layer.tar"]}]' >manifest.json
tar -cf "$DATA/pause.tar" manifest.json config.json layer.tar
