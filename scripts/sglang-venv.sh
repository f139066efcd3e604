#!/usr/bin/env bash
# Build .venv-sglang, for `make sglang`. It borrows torch and most other packages from .venv-vllm, but not vLLM itself.
set -euo pipefail
shopt -s extglob
cd "$(dirname "$0")/.."

rm -rf .venv-sglang
.venv-vllm/bin/python -m venv .venv-sglang
mkdir .venv-sglang/borrowed
ln -s "$PWD"/.venv-vllm/lib/python*/site-packages/!(vllm*|xgrammar*|truecast*|pip|pip-*|*.pth|__pycache__) .venv-sglang/borrowed
.venv-sglang/bin/pip install --no-compile --quiet --disable-pip-version-check --no-deps \
  --requirement runtime/sglang-cpu.txt --editable .
printf '%s\n' "$PWD/.venv-sglang/borrowed" "$PWD/tests/stand_ins/sglang_cpu" \
  >"$(echo .venv-sglang/lib/python*/site-packages)/sglang_cpu.pth"
