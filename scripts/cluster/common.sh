# shellcheck shell=bash
# What the cluster scripts share. Each sets STATE, the cluster's folder, before it calls these.
set -euo pipefail
umask 022

HERE=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
ROOT=$(realpath "$HERE/../..")
TOOLS=$ROOT/.tools/kubernetes
NODE=truecast-node NODE_IP=10.244.0.1 POD_CIDR=10.244.0.0/24 SERVICE_CIDR=10.96.0.0/16 API_SERVICE_IP=10.96.0.1
export PATH=$TOOLS/bin:$PATH:/usr/sbin:/sbin

say() { printf '[%3ds] %s\n' "$SECONDS" "$*"; }
die() { echo "$(basename "$0"): $*" >&2; exit 1; }

await() { # SECONDS WHAT COMMAND...
  local end=$((SECONDS + $1)) what=$2
  shift 2
  until "$@" >/dev/null 2>&1; do
    [[ ! -e $STATE/data/failed ]] || die "$(cat "$STATE/data/failed"); see $STATE/logs"
    ((SECONDS < end)) || die "timed out waiting for $what; see $STATE/logs"
    sleep 0.3
  done
}

logged() { # NAME COMMAND...: quiet unless it fails
  local log=$STATE/logs/$1.log
  shift
  "$@" >>"$log" 2>&1 || { tail -n 30 "$log" >&2; die "failed: see $log"; }
}

image() { # NAME DOCKERFILE CONTEXT
  logged "image-$1" "$HERE/image.sh" "$STATE" "truecast-$1" "$2" "$3"
}

install_chart() { # HELM_OPTION...
  logged chart "$STATE/in" helm upgrade --install truecast "$ROOT/charts/truecast" --namespace truecast-system \
    --reset-values --values "$HERE/values.yaml" --wait "$@"
}

claim_state() { # FOLDER: sets STATE to a folder that down.sh may remove
  STATE=$(realpath -m "$1")
  [[ $STATE =~ ^[A-Za-z0-9_./-]+$ ]] || die "the path $STATE may hold only letters, digits and _ . / -"
  case $STATE/ in /run/* | /var/lib/* | /var/log/*) die "the folder cannot be under /run, /var/lib or /var/log" ;; esac
  [[ -e $STATE/.truecast-cluster || -z $(ls -A "$STATE" 2>/dev/null) ]] || die "$STATE is not empty, and is not a cluster's folder"
  [[ ! -e $STATE/data ]] || die "already up, or not cleaned: run $HERE/down.sh $STATE"
  rm -rf "$STATE/logs"
  mkdir -p "$STATE/logs"
  mkdir -m 700 "$STATE/data"
  touch "$STATE/.truecast-cluster"
}
