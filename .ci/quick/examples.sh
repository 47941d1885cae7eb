#!/bin/bash
# Builds and runs the engine's examples, which check their own answers. They run on generated
# tables, and also on official ones where there are any.
# shellcheck source=.ci/check.sh
source "$(dirname "$0")/../check.sh"
generate_tables

for example in engine/examples/*.rs; do
  for tables in "$generated" ${official:+"$official"}; do
    cargo run -q -p syzring-engine --example "$(basename "$example" .rs)" -- "$tables"
  done
done
