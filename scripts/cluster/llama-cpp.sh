#!/usr/bin/env bash
# Give a running cluster what `make llama-cpp` has built, as an image and at pvc://models/gguf: llama-cpp.sh [FOLDER]
source "$(dirname "$0")/common.sh"
STATE=$(realpath -m "${1:-$ROOT/.cluster}")
[[ -x $STATE/in ]] || die "$STATE is not a running cluster"

say "building the llama.cpp image"
BUILT=$ROOT/.tools/llama-cpp image llama-cpp-cpu "$ROOT/runtime/llama-cpp.Dockerfile" "$ROOT"
if [[ -e $STATE/data/kind ]]; then
  docker cp "$ROOT/.tools/gguf" "$(kind get nodes --name "$(cat "$STATE/data/kind")"):/truecast-models"
else
  cp -RL "$ROOT/.tools/gguf" "$STATE/data/models"
fi
say "ready. Try: $STATE/in kubectl apply -f examples/local-cluster-llama-cpp.yaml"
