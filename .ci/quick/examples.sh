#!/bin/bash
# Runs the examples, which check their own answers. They run on generated tables, and also
# on official ones where there are any. EXAMPLES may name a folder where they are already built.
# shellcheck source=.ci/check.sh
source "$(dirname "$0")/../check.sh"
generate_tables
[[ ${EXAMPLES:-} ]] || cargo build --quiet --locked --examples

for example in {engine,server}/examples/*.rs; do
  for tables in "$generated" ${official:+"$official"}; do
    "${EXAMPLES:-$CARGO_TARGET_DIR/debug/examples}/$(basename "$example" .rs)" "$tables"
  done
done
