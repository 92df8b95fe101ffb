name: Release

# Builds the gems for a version's tag. Publishing them is left to a maintainer.
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  source:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: ruby/setup-ruby@v1
        with:
          ruby-version: "4.0"
      - run: gem build stackprof_rs.gemspec
      - uses: actions/upload-artifact@v4
        with:
          name: source
          path: "*.gem"

  platform:
    name: ${{ matrix.platform }}
    strategy:
      fail-fast: false
      matrix:
        # A gem needs its builder's glibc or a newer one, so the Linux runners are the oldest on offer.
        include:
          - { platform: x86_64-linux-gnu, runner: ubuntu-22.04 }
          - { platform: aarch64-linux-gnu, runner: ubuntu-22.04-arm }
          - { platform: arm64-darwin, runner: macos-14 }
          - { platform: x86_64-darwin, runner: macos-15-intel }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - { id: ruby31, uses: ruby/setup-ruby@v1, with: { ruby-version: "3.1" } }
      - { id: ruby32, uses: ruby/setup-ruby@v1, with: { ruby-version: "3.2" } }
      - { id: ruby33, uses: ruby/setup-ruby@v1, with: { ruby-version: "3.3" } }
      - { id: ruby34, uses: ruby/setup-ruby@v1, with: { ruby-version: "3.4" } }
      - { id: ruby40, uses: oxidize-rb/actions/setup-ruby-and-rust@v1, with: { ruby-version: "4.0" } }
      - run: rake gem:native
        env:
          RUBIES: "${{ steps.ruby31.outputs.ruby-prefix }}/bin/ruby:\
            ${{ steps.ruby32.outputs.ruby-prefix }}/bin/ruby:\
            ${{ steps.ruby33.outputs.ruby-prefix }}/bin/ruby:\
            ${{ steps.ruby34.outputs.ruby-prefix }}/bin/ruby:\
            ${{ steps.ruby40.outputs.ruby-prefix }}/bin/ruby"
      - run: gem install --local pkg/*-${{ matrix.platform }}.gem && stackprof-rs doctor
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: pkg/*.gem
