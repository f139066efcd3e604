name: test
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true

jobs:
  quick:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.11"}
      # The default build of torch brings gigabytes of CUDA, and a runner has 14 GB of disk.
      - name: Install torch for the CPU
        run: |
          python -m venv .venv
          .venv/bin/pip install --quiet uv==0.13.15
          .venv/bin/uv pip install --quiet --torch-backend cpu --constraints constraints.txt torch
      - run: make lint test-quick
