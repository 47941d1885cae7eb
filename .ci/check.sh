# shellcheck shell=bash
# Sourced by a check. It moves to the repository's root and sets these variables:
#
#   $work      a scratch folder. On exit it is removed, and the check's background jobs are ended.
#   $official  the folder of official tables, or nothing if there is none.
#   $shared    ../shared, the maintainers' recorded answers and measuring tools, or nothing.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}

work=$(mktemp -d)
# Daemons drop root before they read their files.
chmod 755 "$work"
# No check sees the checksum files that an earlier one has made.
export XDG_CACHE_HOME=$work/xdg-cache
# Nor the settings of this machine.
export SYZRING_CONFIG=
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

shared=
[[ ! -d ../shared ]] || shared=$(realpath ../shared)
official=${shared:+$shared/tables/standard}
if [[ ${SYZRING_TABLES:-} ]]; then
  official=$(realpath -e "$SYZRING_TABLES") || fail "SYZRING_TABLES names no folder"
  export SYZRING_TABLES=$official
fi

NEEDS_OFFICIAL='needs official tables. Run "syzring download --pieces 5 --out DIR", and set SYZRING_TABLES=DIR'
NEEDS_SHARED="needs ../shared, which only the maintainers have"

# skip_part WHAT WHY: says that a part is left out. .ci/run and .ci/full repeat it at their end,
# from the file that $SKIP_LIST names.
skip_part() {
  echo "SKIPPED $1: $2" | tee -a "${SKIP_LIST:-/dev/null}"
}

# skip WHY: ends a check that cannot run here, with the status that Automake gives a skipped test.
skip() {
  skip_part "$(basename "$0")" "$1"
  exit 77
}

need_official() {
  [[ $official ]] || skip "$NEEDS_OFFICIAL"
}

need_shared() {
  [[ $shared ]] || skip "$NEEDS_SHARED"
}

# choose_tests WHAT CARGO-TEST-FLAG...: sets $skips to the flags that leave out those ignored tests
# whose files are missing, and says how many they are. A word in a test's path says what it needs.
choose_tests() {
  local word count
  local -A why=([official]=$NEEDS_OFFICIAL [shared]=$NEEDS_SHARED)
  skips=()
  for word in official shared; do
    [[ ! ${!word} ]] || continue
    skips+=(--skip "$word")
    count=$(cargo test --quiet --tests "${@:2}" -- --ignored --list | awk "/$word.*: test$/ { n++ } END { print n + 0 }")
    ((count == 0)) || skip_part "$count of $1" "${why[$word]}"
  done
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

# kill_now PID: ends a background job without warning, and waits until it is gone.
kill_now() {
  kill -KILL "$1"
  wait "$1" 2>/dev/null || :
}

# Installs the Debian packages that are missing. None starts a service, now or at the next boot.
need() {
  local package missing=() as_root=(env)
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian, so install the equivalents of these packages yourself: $*"
    return
  fi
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

# need_crate NAME VERSION: builds a tool from crates.io into the target folder, unless it is on the
# PATH. Optimising it would take longer than its one run does.
need_crate() {
  ! command -v "$1" >/dev/null || return 0
  PATH=$CARGO_TARGET_DIR/tools/bin:$PATH
  CARGO_PROFILE_RELEASE_OPT_LEVEL=0 CARGO_PROFILE_RELEASE_LTO=off CARGO_PROFILE_RELEASE_DEBUG=0 \
    cargo install --quiet --locked --root "$CARGO_TARGET_DIR/tools" --target-dir "$work/build" "$1@$2"
}

# need_python PIP-ARGUMENT...: installs packages into an environment in the target folder, and puts
# that first on the PATH. Python's tools then leave nothing beside the sources.
need_python() {
  local kept
  need python3 python3-venv
  kept=$(realpath -m "$CARGO_TARGET_DIR/python")
  [[ -x $kept/bin/pip ]] || python3 -m venv "$kept"
  PATH=$kept/bin:$PATH
  export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONDONTWRITEBYTECODE=1 RUFF_NO_CACHE=true
  export MYPY_CACHE_DIR=$kept/mypy PYTEST_ADDOPTS='--quiet -p no:cacheprovider'
  pip install "$@"
}

# Sets $SYZRING to a debug build, unless it already names a binary.
build_syzring() {
  [[ ${SYZRING:-} ]] || cargo build --quiet --locked -p syzring
  SYZRING=${SYZRING:-$CARGO_TARGET_DIR/debug/syzring}
}

# Sets $BENCH to a debug build of syzring-bench, unless it already names a binary.
build_bench() {
  [[ ${BENCH:-} ]] || cargo build --quiet --locked -p syzring-benches
  BENCH=${BENCH:-$CARGO_TARGET_DIR/debug/syzring-bench}
}

# Sets $generated to a folder of the 3-piece tables, which syzring generates when it is given none.
generate_tables() {
  build_syzring
  XDG_DATA_HOME=$work/generated "$SYZRING" probe 8/8/8/8/8/4k3/8/5K1Q >/dev/null
  # shellcheck disable=SC2034 # The checks use it.
  generated=$work/generated/syzring/standard
}

# Writes a certificate for 127.0.0.1 to $work/site.pem and site.key, and its root to $work/root.pem.
make_certificate() {
  local key=(-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1)
  openssl req -x509 "${key[@]}" -subj /CN=root -keyout "$work/root.key" -out "$work/root.pem" 2>/dev/null
  openssl req -x509 "${key[@]}" -subj /CN=mirror -keyout "$work/site.key" -out "$work/site.pem" \
    -CA "$work/root.pem" -CAkey "$work/root.key" \
    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE 2>/dev/null
}

# Builds the Python package into $wheel, and installs it. It comes after need_python.
install_wheel() {
  maturin build --quiet --profile "${PROFILE:-dev}" --manifest-path engine/python/Cargo.toml --out "$work/wheels"
  wheel=$(echo "$work"/wheels/*.whl)
  pip install --force-reinstall --no-deps "$wheel"
}
