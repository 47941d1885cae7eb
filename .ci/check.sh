# shellcheck shell=bash
# Sourced by a check. It moves to the repository's root and provides $work, a scratch folder. On
# exit that is removed, and the check's background jobs are ended.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}

work=$(mktemp -d)
# Daemons drop root before they read their files.
chmod 755 "$work"
clean_up() {
  local job
  for job in $(jobs -p); do
    { kill "$job" && kill -CONT "$job"; } 2>/dev/null || :
  done
  wait 2>/dev/null
  rm -rf "$work"
}
trap clean_up EXIT

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# expect WHAT EXPECTED ACTUAL
expect() {
  [[ $2 == "$3" ]] || fail "$1: expected '$2', got '$3'"
}

# Repeats a command until it succeeds, for up to a minute.
await() {
  local deadline=$((SECONDS + 60))
  until "$@"; do
    ((SECONDS < deadline)) || fail "waited in vain for: $*"
    sleep 0.1
  done
}

# Installs the Debian packages that are missing. None starts a service, now or at the next boot.
need() {
  local package missing=() as_root=(env)
  for package; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  # Maintainer scripts find these on dpkg's path before the real ones.
  mkdir -p "$work/inert"
  for package in invoke-rc.d update-rc.d deb-systemd-invoke deb-systemd-helper; do
    ln -sf /bin/true "$work/inert/$package"
  done
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
    -o DPkg::Lock::Timeout=300 -o "DPkg::Path=$work/inert:/usr/sbin:/usr/bin:/sbin:/bin" "${missing[@]}" >/dev/null
}

# Sets $SYZRING to a debug build, unless it already names a binary.
build_syzring() {
  [[ ${SYZRING:-} ]] || cargo build --quiet --locked -p syzring
  SYZRING=${SYZRING:-$CARGO_TARGET_DIR/debug/syzring}
}
