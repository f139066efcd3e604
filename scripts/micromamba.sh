#!/bin/sh
# Print the path of a program that can install from conda-forge.
command -v micromamba || command -v mamba || command -v conda || {
  echo "micromamba is not on PATH: install it (mamba or conda will also do), then run this again" >&2
  exit 1
}
