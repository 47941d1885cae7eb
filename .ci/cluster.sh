# shellcheck shell=bash
# shellcheck disable=SC2034 # The checks use $nodes and $proxy.
# Sourced after check.sh. Runs three nodes, and the proxies with the files of server/deploy, in
# which only paths and ports change: the proxy listens on 9600, and node N on 960N.

: "${work:?source check.sh first}"
need curl nginx libnginx-mod-http-js haproxy
build_syzring
build_bench
nodes=()

# Prints a file of server/deploy as it is run here.
localise() {
  sed -E "s/127\.0\.0\.1:900([0-3])/127.0.0.1:960\1/; s#/etc/nginx/conf.d/|/var/log/nginx/#$work/#" "server/deploy/$1"
}

is_ready() {
  curl -sfo /dev/null --max-time 5 "http://127.0.0.1:$1/ready"
}

# start_node N FLAG...
start_node() {
  ! is_ready "960$1" || fail "port 960$1 is in use"
  "$SYZRING" --bind "127.0.0.1:960$1" --threads 1 "${@:2}" 2>>"$work/node$1.log" &
  nodes[$1]=$!
  await is_ready "960$1"
}

# stop PID...
stop() {
  kill "$@"
  wait "$@" 2>/dev/null || :
}

# start_proxy nginx|haproxy [SED-SCRIPT]: sets $proxy. Requests are logged in $work/syzring.log.
start_proxy() {
  ! is_ready 9600 || fail "port 9600 is in use"
  : >"$work/syzring.log"
  if [[ $1 == haproxy ]]; then
    # HAProxy drops a line of its log if another of its threads is writing one for too long.
    localise haproxy.cfg | sed -e '/^global/a nbthread 1' -e "${2:-}" >"$work/haproxy.cfg"
    haproxy -db -f "$work/haproxy.cfg" >>"$work/syzring.log" 2>"$work/proxy.log" &
  else
    cp server/deploy/nginx/material.js "$work"
    localise nginx/syzring.conf | sed "${2:-}" >"$work/syzring.conf"
    cat >"$work/nginx.conf" <<END
load_module /usr/lib/nginx/modules/ngx_http_js_module.so;
daemon off; pid nginx.pid; worker_processes 2; events {}
http { client_body_temp_path body; proxy_temp_path proxy; include syzring.conf; }
END
    nginx -p "$work" -c nginx.conf -e "$work/proxy.log" &
  fi
  proxy=$!
  await is_ready 9600
}

# ask PORT [CURL-FLAG...]: requests the paths on standard input, and prints each status.
ask() {
  sed "s#.*#url = \"http://127.0.0.1:$1&\"\noutput = /dev/null#" |
    curl --no-progress-meter --globoff --max-time 60 --config - --write-out '%{http_code}\n' "${@:2}"
}

# Prints N generated positions of 5 pieces. A node that lacks their tables answers "unknown", which
# is routed like any other answer.
fens() {
  "$BENCH" walks --seed 1 --count "$1" \
    --endgames KBBvKN,KBNvKQ,KNNNvK,KNNvKB,KNNvKN,KNNvKP,KNNvKQ,KNNvKR \
    --endgames KNPvKQ,KQNvKQ,KQRvKR,KRBvKR,KRNvKQ,KRNvKR,KRPvKR,KRRvKR
}

# Prints the paths that ask for those positions.
walks() {
  fens "$1" | sed 's/ /_/g; s#^#/standard?fen=#'
}
