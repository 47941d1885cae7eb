# shellcheck shell=bash
# Sourced by a check to continue on Debian's Linux 6.1 under QEMU. On the host it builds the
# binaries and runs the check again in the guest; there it returns, with these helpers defined.
# SYZRING and BENCH name binaries to use instead of building them.

check=$(realpath "$0")
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
shared=$(realpath ../shared)

if [[ ! ${IN_GUEST:-} ]]; then
  packages=(qemu-system-x86 busybox-static cpio kmod lvm2 python3 curl)
  if ! dpkg -s "${packages[@]}" &>/dev/null; then
    apt-get update -qq
    apt-get install -qq -y "${packages[@]}"
  fi
  [[ ${SYZRING:-} && ${BENCH:-} ]] || cargo build --release --bins
  release=${CARGO_TARGET_DIR:-target}/release
  script=$(mktemp)
  trap 'rm -f "$script"' EXIT
  printf 'IN_GUEST=1 SYZRING=%q BENCH=%q exec bash %q\n' \
    "$(realpath "${SYZRING:-$release/syzring}")" \
    "$(realpath "${BENCH:-$release/syzring-bench}")" "$check" >"$script"
  "$shared/yardstick/on-6.1" "$script"
  exit
fi

port=9000

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# Starts the server with the given flags, on tables that are not in the page cache.
start_cold() {
  sync
  echo 1 >/proc/sys/vm/drop_caches
  "$SYZRING" --bind "127.0.0.1:$port" "$@" >"$TMPDIR/log" 2>&1 &
  server=$!
  until curl -so /dev/null "http://127.0.0.1:$port/monitor"; do
    kill -0 "$server" || fail "the server ended at start: $(<"$TMPDIR/log")"
    sleep 0.2
  done
}

stop() {
  kill "$server"
  wait "$server" || true
}
