#!/bin/bash
# The fault simulation at length, from a new seed each time. A failure prints its seed.
# SYZRING_FAULTS is how many faults each test injects.
# shellcheck source=.ci/check.sh
source "$(dirname "$0")/../check.sh"

export SYZRING_FAULTS=${SYZRING_FAULTS:-50000} SYZRING_SEED=${SYZRING_SEED:-$SRANDOM}
choose_tests "the tests in faults.sh" -p syzring-engine --test engine faults::
cargo test -p syzring-engine --test engine faults:: -- --include-ignored --show-output "${skips[@]}"
