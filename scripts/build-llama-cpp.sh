#!/usr/bin/env bash
# Builds llama.cpp's libraries and their Python package into FOLDER/packages, and leaves the source in FOLDER/source.
#   build-llama-cpp.sh FOLDER native      for this machine's CPU only
#   build-llama-cpp.sh FOLDER portable    for every generation of CPUs; the best one is chosen at run time
#   build-llama-cpp.sh FOLDER cuda        the same, and for NVIDIA's GPUs
# `pip install llama-cpp-python` takes twice as long, for tools that are not used, and cannot make a portable build.
set -euo pipefail
PYTHON=${PYTHON:-python3}
folder=$(realpath -m "$1") kind=$2
package=$(grep -o 'llama-cpp-python==[0-9.]*' "$(dirname "$0")/../pyproject.toml")
type cmake c++ >/dev/null || { echo "building llama.cpp needs cmake and a C++ compiler" >&2; exit 1; }

options=(-DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=ON -DCMAKE_BUILD_WITH_INSTALL_RPATH=ON "-DCMAKE_INSTALL_RPATH=\$ORIGIN")
options+=(-DCMAKE_PLATFORM_NO_VERSIONED_SONAME=ON -DCMAKE_CXX_FLAGS=-w -DLLAMA_BUILD_{COMMON,TESTS,TOOLS,EXAMPLES,SERVER,APP}=OFF)
case $kind in
  native) ;;
  portable) options+=(-DGGML_NATIVE=OFF -DGGML_BACKEND_DL=ON -DGGML_CPU_ALL_VARIANTS=ON) ;;
  cuda) options+=(-DGGML_NATIVE=OFF -DGGML_BACKEND_DL=ON -DGGML_CPU_ALL_VARIANTS=ON -DGGML_CUDA=ON -DGGML_CUDA_NCCL=OFF) ;;
  *) echo "the build is native, portable or cuda, and not $kind" >&2; exit 1 ;;
esac

pip() { "$PYTHON" -m pip --quiet --disable-pip-version-check "$@"; }
rm -rf "$folder"/{source,build,packages}
built=$folder/build/packages  # it gets its name last, so that an interrupted build is not taken for a whole one
mkdir -p "$folder/source"
pip download --no-deps --no-binary llama-cpp-python --dest "$folder/build" "$package"
tar --extract --file "$folder"/build/*.tar.gz --directory "$folder/source" --strip-components 1
pip install --no-deps --config-settings wheel.cmake=false --target "$built" "$folder/source"
pip install --no-deps --target "$built" diskcache==5.6.4  # the package imports it

cmake -S "$folder/source/vendor/llama.cpp" -B "$folder/build" --log-level ERROR "${options[@]}" >/dev/null
cmake --build "$folder/build" --parallel "$(nproc)" >/dev/null

# An image has neither OpenMP nor CUDA's libraries. The driver's comes from the host.
libraries=$built/llama_cpp/lib
mkdir -p "$libraries"
cp "$folder"/build/bin/*.so "$libraries"
ldd "$libraries"/*.so | awk '$1 ~ /^lib(gomp|cudart|cublas)/ {print $3}' | sort -u | xargs -r cp --target-directory "$libraries"
mv "$built" "$folder"
rm -r "$folder/build"
