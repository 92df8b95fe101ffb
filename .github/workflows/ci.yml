name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  list:
    runs-on: ubuntu-latest
    outputs:
      jobs: ${{ steps.list.outputs.jobs }}
    steps:
      - uses: actions/checkout@v4
      - id: list
        run: echo "jobs=$(.ci/run --list | jq --raw-input --null-input --compact-output '[inputs]')" >> "$GITHUB_OUTPUT"

  check:
    name: ${{ matrix.job }}
    needs: list
    strategy:
      fail-fast: false
      matrix:
        job: ${{ fromJSON(needs.list.outputs.jobs) }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    container:
      # Debian 12, whose Ruby is 3.1. The specs skip what these capabilities do not allow.
      image: rust:1-bookworm
      options: --init --cap-add SYS_PTRACE --cap-add PERFMON --security-opt seccomp=unconfined
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: rustup component add clippy rustfmt
      - run: .ci/run ${{ matrix.job }}
