# shellcheck shell=bash
# Sourced by a check to continue on Debian's Linux 6.1 under QEMU. On the host it builds the
# binaries and runs the check again in the guest; there it returns, with these helpers defined.
# The script that boots QEMU is in ../shared, so the check is skipped without that folder.
# SYZRING and BENCH name binaries to use instead of building them.

check=$(realpath "$0")
# shellcheck source=.ci/check.sh
source "$(dirname "${BASH_SOURCE[0]}")/check.sh"
need_shared

if [[ ! ${IN_GUEST:-} ]]; then
  need qemu-system-x86 busybox-static cpio kmod lvm2 python3 curl
  [[ ${SYZRING:-} && ${BENCH:-} ]] || cargo build --release --bins
  release=$CARGO_TARGET_DIR/release
  printf 'IN_GUEST=1 KERNEL=%q SYZRING=%q BENCH=%q exec bash %q\n' "${KERNEL:-}" \
    "$(realpath "${SYZRING:-$release/syzring}")" \
    "$(realpath "${BENCH:-$release/syzring-bench}")" "$check" >"$work/guest"
  "$shared/yardstick/on-6.1" "$work/guest"
  exit
fi

port=9000

# Starts the server with the given flags.
start() {
  "$SYZRING" --bind "127.0.0.1:$port" "$@" >"$TMPDIR/log" 2>&1 &
  server=$!
  until curl -so /dev/null "http://127.0.0.1:$port/monitor"; do
    kill -0 "$server" || fail "the server ended at start: $(<"$TMPDIR/log")"
    sleep 0.2
  done
}

start_cold() {
  sync
  echo 1 >/proc/sys/vm/drop_caches
  start "$@"
}

stop() {
  kill "$server"
  wait "$server" || true
}
