# A tag such as v0.3.0 publishes the images and the chart to this repository's container registry.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read

jobs:
  version:
    runs-on: ubuntu-latest
    outputs:
      version: ${{ steps.names.outputs.version }}
      registry: ${{ steps.names.outputs.registry }}
    steps:
      - uses: actions/checkout@v4
      - id: names
        name: Check that the tag, the package, the chart and the changelog agree
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -qxF "version = \"$version\"" pyproject.toml
          grep -qxF "version: $version" charts/truecast/Chart.yaml
          grep -qxF "appVersion: $version" charts/truecast/Chart.yaml
          grep -qxF "## $version" CHANGELOG.md
          echo "version=$version" >>"$GITHUB_OUTPUT"
          echo "registry=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >>"$GITHUB_OUTPUT"

  images:
    needs: version
    permissions: {contents: read, packages: write}
    strategy:
      fail-fast: false
      matrix:
        name: [operator, cpu, llama-cpp-cpu, vllm-cpu]
    runs-on: ubuntu-latest
    env: &image-variables
      REGISTRY: ${{ needs.version.outputs.registry }}
      TOKEN: ${{ github.token }}
    steps: &image-steps
      - uses: actions/checkout@v4
      - run: echo "$TOKEN" | docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin
      - run: make images IMAGES=${{ matrix.name }} REGISTRY="$REGISTRY" BUILD_OPTIONS="--label org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"

  # These need up to 100 GB of disk, and a default runner has 14. The chart does not wait for them, so they can be
  # built later or elsewhere.
  gpu-images:
    needs: version
    if: vars.LARGE_RUNNER != ''
    permissions: {contents: read, packages: write}
    strategy:
      fail-fast: false
      matrix:
        name: [vllm, sglang, llama-cpp, tensorrt]
    runs-on: ${{ vars.LARGE_RUNNER }}
    env: *image-variables
    steps: *image-steps

  no-gpu-images:
    if: vars.LARGE_RUNNER == ''
    runs-on: ubuntu-latest
    steps:
      - run: echo "::warning::The GPU images were not built. Set the variable LARGE_RUNNER to a runner with 100 GB of disk."

  chart:
    needs: [version, images]
    permissions: {contents: read, packages: write}
    runs-on: ubuntu-latest
    env:
      VERSION: ${{ needs.version.outputs.version }}
      REGISTRY: ${{ needs.version.outputs.registry }}
      TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - name: Point the chart at these images and at this release's runbooks
        run: |
          export RUNBOOKS=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/runbooks
          yq --inplace '.imageRegistry = strenv(REGISTRY) | .monitoring.runbookBaseUrl = strenv(RUNBOOKS)' charts/truecast/values.yaml
      - run: helm package charts/truecast
      - run: echo "$TOKEN" | helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin
      - run: helm push "truecast-$VERSION.tgz" "oci://$REGISTRY/charts"
