name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  run:
    name: Lints, and the tests that need no official tables
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    env:
      # Warnings are errors, and each release of Rust brings new ones.
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - uses: Swatinem/rust-cache@v2
      # What was skipped becomes a notice on the run's page. Naming the shell turns on pipefail.
      - run: .ci/run | sed -u 's/^SKIPPED/::notice::&/'
        shell: bash

  minimum-rust:
    name: The minimum Rust version
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # The check installs that version itself. If it cannot, its status of 77 fails the job.
      - run: .ci/checks/minimum-rust
