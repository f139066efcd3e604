#!/usr/bin/env bash
# Build localhost/NAME:dev and load it into a cluster: image.sh FOLDER NAME DOCKERFILE CONTEXT
# FROM names another base image, and BUILT a folder that replaces the stage `build`. With ONLY_BUILD set, the image is not loaded.
source "$(dirname "$0")/common.sh"
STATE=$1 NAME=$2 DOCKERFILE=$3 CONTEXT=$4
IMAGE=localhost/$NAME:dev STORE=$ROOT/.tools/images BASE=localhost/truecast-base:debian12-2

if [[ -e $STATE/data/kind ]]; then
  docker build ${BUILT:+--build-context "build=$BUILT"} ${FROM:+--build-arg "BASE=$FROM"} --file "$DOCKERFILE" --tag "$IMAGE" "$CONTEXT"
  [[ -z ${ONLY_BUILD:-} ]] || exit 0
  exec kind load docker-image --name "$(cat "$STATE/data/kind")" "$IMAGE"
fi

store() { unshare --mount buildah --root "$STORE/layers" --runroot "$STORE/run" --storage-driver overlay "$@"; }

# No registry is needed: Debian's own packages stand in for the python, haproxy and redis images.
build_base() {
  local work=$STORE/base
  ! store inspect --type image "$BASE" >/dev/null 2>&1 || return 0
  rm -rf "$work" && mkdir "$work"
  # vLLM on a CPU needs the last two.
  unshare --mount mmdebstrap --variant=extract \
    --include=base-files,coreutils,dash,libstdc++6,haproxy,python3-venv,redis-server,libnuma1,util-linux bookworm "$work/root.tar"
  store build --pull-never --file "$HERE/base.Dockerfile" --tag "$BASE" "$work"
  rm -rf "$work"
}

# The build finds packages as the machine does: the same mirror, certificates and folder of wheels.
certificates=${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}
options=(--volume "$certificates:/etc/ssl/certs/ca-certificates.crt:ro" --build-arg SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt)
if [[ -n ${PIP_INDEX_URL:-} ]]; then
  options+=(--build-arg "PIP_INDEX_URL=$PIP_INDEX_URL")
fi
if compgen -G "${PIP_FIND_LINKS:-/nonexistent}/torch-*+cpu-*.whl" >/dev/null; then
  options+=(--volume "$PIP_FIND_LINKS:/mnt:ro" --build-arg TORCH_SOURCE=--find-links=/mnt)
fi

mkdir -p "$STORE"
{ flock 9; build_base; } 9>"$STORE/lock"
store build --pull-never --isolation chroot --network host --layers "${options[@]}" \
  ${BUILT:+--build-context "build=$BUILT"} --build-arg "BASE=${FROM:-$BASE}" --file "$DOCKERFILE" --tag "$IMAGE" "$CONTEXT"
[[ -z ${ONLY_BUILD:-} ]] || exit 0
await 240 containerd "$STATE/ctr" --connect-timeout 1s version
store push --quiet "$IMAGE" "docker-archive:/dev/stdout:$IMAGE" | "$STATE/ctr" images import -
