#!/usr/bin/env bash
# Bring a running cluster up to the working tree: refresh.sh [FOLDER]. Model pods keep their image until they restart.
source "$(dirname "$0")/common.sh"
STATE=$(realpath -m "${1:-$ROOT/.cluster}")
[[ -x $STATE/in ]] || die "$STATE is not a running cluster"

image cpu "$ROOT/runtime/cpu.Dockerfile" "$ROOT" &
image operator "$ROOT/operator/Dockerfile" "$ROOT"
install_chart --set-string "operator.podAnnotations.refreshed=$EPOCHSECONDS"  # the image's tag has not changed
wait $!
say "refreshed"
