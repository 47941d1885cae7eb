#!/bin/bash
# The fault simulation at length, from a new seed each time. A failure prints its seed.
# SYZRING_FAULTS is how many faults each of the six tests injects.
set -euo pipefail
cd "$(dirname "$0")/../.."

export SYZRING_FAULTS=${SYZRING_FAULTS:-50000} SYZRING_SEED=${SYZRING_SEED:-$SRANDOM}
cargo test -p syzring-engine --test engine faults:: -- --include-ignored --show-output
