#!/usr/bin/env bash
# Usage: unpack.sh NAME PROGRAM PACKAGE...
# Put Debian's packages in .tools/NAME, with the libraries that this machine lacks, and make bin/NAME run PROGRAM.
# They are unpacked instead of installed, which would need root and could start a service.
set -euo pipefail
NAME=$1 PROGRAM=$2 && shift 2
FOLDER=$(realpath -m "$(dirname "$0")/../.tools/$NAME")
[[ ! -x $FOLDER/bin/$NAME ]] || exit 0

rm -rf "$FOLDER" && mkdir -p "$FOLDER/bin" && cd "$FOLDER"
download() {
  # shellcheck disable=SC2046
  apt-get download --quiet=2 -o APT::Sandbox::User="$(id -un)" "$@" \
    $(apt-get install --simulate --no-install-recommends "$@" | awk '$1 == "Inst" && $2 ~ /^lib/ {print $2}')
}
download "$@" || { apt-get update && download "$@"; }
for package in ./*.deb; do
  dpkg-deb --extract "$package" .
done
rm ./*.deb
LIBRARIES=$(find "$FOLDER" -name 'lib*.so*' -printf '%h\n' | sort -u | paste -sd:)
printf '#!/bin/sh\nLD_LIBRARY_PATH="%s" XDG_DATA_HOME="%s" exec "%s" "$@"\n' "$LIBRARIES" "$FOLDER/usr/share" "$FOLDER/$PROGRAM" >"bin/$NAME"
chmod +x "bin/$NAME"
