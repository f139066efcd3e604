#!/usr/bin/env bash
# Install programs that are missing: tools.sh helm|cluster
source "$(dirname "$0")/common.sh"

from_conda() { # FOLDER PACKAGE...
  local folder=$1 installer
  shift
  [[ $(cat "$folder/.packages" 2>/dev/null) != "$*" ]] || return 0
  installer=$("$ROOT/scripts/micromamba.sh")
  rm -rf "$folder"
  "$installer" create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "$@"
  echo "$*" >"$folder/.packages"
}

from_debian() { # PACKAGE...
  local package missing=()
  for package in "$@"; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  apt-get update
  DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install --yes --no-install-recommends "${missing[@]}"
}

[[ ${1:-} == helm || ${1:-} == cluster ]] || die "usage: tools.sh helm|cluster"
mkdir -p "$ROOT/.tools"
if [[ $1 == cluster ]]; then
  from_debian buildah busybox-static catatonit conntrack containerd containernetworking-plugins debian-archive-keyring \
    iproute2 iptables mmdebstrap openssl procps runc &
  debian=$!
  from_conda "$TOOLS" kubernetes-{server,node,client}=1.34.3 etcd=3.4.16 coredns=1.8.4
fi
from_conda "$ROOT/.tools/helm3" kubernetes-helm=3.15.1
from_conda "$ROOT/.tools/helm4" kubernetes-helm=4.2.0
[[ $1 != cluster ]] || wait "$debian"
