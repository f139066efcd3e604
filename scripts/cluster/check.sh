#!/usr/bin/env bash
# Say why this machine cannot run the throwaway cluster, if it cannot.
source "$(dirname "$0")/common.sh"

[[ $(uname) == Linux ]] && command -v apt-get >/dev/null || die "needs Debian or Ubuntu"
[[ $EUID == 0 ]] || die "needs root"
[[ -d /sys/fs/cgroup/memory ]] || die "needs cgroup v1"
unshare --net --mount --pid --cgroup --fork true || die "needs the right to create namespaces"
"$ROOT/scripts/micromamba.sh" >/dev/null
