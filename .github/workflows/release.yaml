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
        include:
          - {name: operator, file: operator/Dockerfile}
          - {name: cpu, file: runtime/cpu.Dockerfile}
          - {name: llama-cpp-cpu, file: runtime/llama-cpp.Dockerfile}
          - {name: vllm-cpu, file: runtime/vllm.Dockerfile, options: "--build-arg BASE=docker.io/vllm/vllm-openai-cpu:v0.35.0"}
    runs-on: ubuntu-latest
    env: &image-variables
      IMAGE: ${{ needs.version.outputs.registry }}/truecast-${{ matrix.name }}:${{ needs.version.outputs.version }}
      TOKEN: ${{ github.token }}
    steps: &image-steps
      - uses: actions/checkout@v4
      - run: docker build ${{ matrix.options }} --file ${{ matrix.file }} --tag "$IMAGE" --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
      - run: echo "$TOKEN" | docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin
      - run: docker push "$IMAGE"

  # These need up to 100 GB of disk, and a default runner has 14. The chart does not wait for them, so they can be
  # built later or elsewhere.
  gpu-images:
    needs: version
    if: vars.LARGE_RUNNER != ''
    permissions: {contents: read, packages: write}
    strategy:
      fail-fast: false
      matrix:
        include:
          - {name: vllm, file: runtime/vllm.Dockerfile, options: ""}
          - {name: sglang, file: runtime/sglang.Dockerfile, options: ""}
          - {name: llama-cpp, file: runtime/llama-cpp.Dockerfile, options: "--build-arg BUILD=cuda"}
          - {name: tensorrt, file: runtime/tensorrt.Dockerfile, options: ""}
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
