#!/bin/sh
# The first step of the operator's and the CPU image: a user, and a virtual environment with one extra's dependencies.
#   image-dependencies.sh EXTRA MODULES [UV_OPTION...]
set -eu
extra=$1 modules=$2
shift 2
cd "$(dirname "$0")"

# Kopf and torch look up the user's name.
echo 'truecast:x:65532:65532::/tmp:/usr/sbin/nologin' >>/etc/passwd
echo 'truecast:x:65532:' >>/etc/group

python3 -m venv "$VIRTUAL_ENV"
pip install --quiet --no-cache-dir --target /tmp/uv uv==0.13.15
[ -z "${PIP_INDEX_URL:-}" ] || export UV_DEFAULT_INDEX="$PIP_INDEX_URL"
uv() { /tmp/uv/bin/uv --quiet --no-cache "$@"; }
# XGrammar asks for triton, and uses it only on a GPU.
uv pip compile pyproject.toml --extra "$extra" --constraints constraints.txt --no-emit-package triton "$@" >requirements.txt
uv pip install --no-deps --requirements requirements.txt "$@"
rm -rf /tmp/uv "$VIRTUAL_ENV"/lib/python3*/site-packages/torch/include "$VIRTUAL_ENV"/lib/python3*/site-packages/torch/test

# A pod cannot write bytecode. Importing writes it for what is used, which is a small part of what is installed.
python -c "import $modules"
