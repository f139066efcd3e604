#!/usr/bin/env bash
# Put Prometheus, promtool and Alertmanager in .tools/monitoring, for the tests. Nothing else on the machine changes.
set -euo pipefail
ROOT=$(realpath "$(dirname "$0")/..")
FOLDER=$ROOT/.tools/monitoring
[[ ! -e $FOLDER/.complete ]] || exit 0

# Debian builds Prometheus without Kubernetes discovery, and conda-forge has neither of the other two.
installer=$("$ROOT/scripts/micromamba.sh")
rm -rf "$FOLDER"
"$installer" create --yes --quiet --prefix "$FOLDER" --override-channels --channel conda-forge prometheus=2.34.0

# Unpacked instead of installed, which would start a service.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
download() { apt-get download --quiet=2 -o APT::Sandbox::User="$(id -un)" prometheus prometheus-alertmanager; }
download || { apt-get update && download; }
for package in ./*.deb; do
  dpkg-deb --extract "$package" .
done
install usr/bin/promtool "$FOLDER/bin/promtool"
install usr/bin/prometheus-alertmanager "$FOLDER/bin/alertmanager"
install -D --mode=644 --target-directory="$FOLDER/share/alertmanager" usr/share/prometheus/alertmanager/*.tmpl
touch "$FOLDER/.complete"
