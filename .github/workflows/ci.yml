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
      # Official tables and recorded answers are not in the repository. .ci/run reports the tests
      # that need them as skipped.
      SYZRING_NO_SHARED: "1"
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install stable --profile minimal --component clippy,rustfmt
      - uses: Swatinem/rust-cache@v2
      - run: .ci/run
      - run: echo "::notice::The tests that need official tables (../shared) were skipped."
