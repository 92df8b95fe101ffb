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

  macos:
    name: macOS, Ruby ${{ matrix.ruby }}
    strategy:
      fail-fast: false
      matrix:
        ruby: ["3.1", "3.3", "4.0"]
    runs-on: macos-14
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: oxidize-rb/actions/setup-ruby-and-rust@v1
        with:
          ruby-version: ${{ matrix.ruby }}
      - run: cargo test --locked --package stackprof-posix --package stackprof-profile
      # Most specs read /proc or load Linux's probe, so this uses the installed gem as a user would.
      - run: gem build stackprof_rs.gemspec --output built.gem && gem install --local built.gem
      - run: stackprof-rs doctor
      - run: stackprof-rs run -o demo.pb.gz -- ruby examples/word_count.rb
      - run: stackprof-rs report demo.pb.gz | tee /dev/stderr | grep word_count.rb
      - run: stackprof-rs convert spec/fixtures/version_1.pb.gz version_1.html
