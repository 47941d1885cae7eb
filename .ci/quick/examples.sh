#!/bin/bash
# Builds and runs the engine's examples, which check their own answers.
set -euo pipefail
cd "$(dirname "$0")/../.."

for example in engine/examples/*.rs; do
  cargo run -q -p syzring-engine --example "$(basename "$example" .rs)" -- ../shared/tables/standard
done
