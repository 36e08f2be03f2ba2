#!/bin/bash
# Runs a fleet on loopback, to try one out: three daemons, SeaweedFS as their bucket, and HAProxy.
set -euo pipefail
umask 077

usage() {
    cat <<'END'
usage: local.sh start|stop|kill FOLDER [PART...]

The parts are node1, node2, node3, balancer and store; by default, all. FOLDER gets their
settings, data and logs. `stop` lets a node drain, and `kill` is a crash.

It needs kilnd, haproxy, weed and curl on the PATH. It takes ports among the hundred from
KILN_FLEET_PORT, which is the balancer's: by default the folder's last, or 7400.
END
}

fail() {
    echo "error: $1" >&2
    exit 1
}

# A part holds the lock of its log for as long as it runs, so a stale pid is never signalled.
is_running() {
    [[ -e $folder/$1.log ]] && ! flock --nonblock --shared "$folder/$1.log" true
}

# launch PART COMMAND...
launch() {
    local part=$1
    shift
    command -v "$1" >/dev/null || fail "$1 is not on the PATH"
    [[ ! -e $folder/$part.log ]] || mv "$folder/$part.log" "$folder/$part.log.old"
    {
        flock 1
        setsid "$@" </dev/null 2>&1 &
    } >>"$folder/$part.log"
    echo $! >"$folder/$part.pid"
    launched=("$part" "${launched[@]}")
}

# await PART COMMAND...: until the command succeeds.
await() {
    local part=$1 deadline=$((SECONDS + 300))
    shift
    until "$@"; do
        if ! is_running "$part" || ((SECONDS > deadline)); then
            tail -n 5 "$folder/$part.log" >&2
            fail "$part did not start; see $folder/$part.log"
        fi
        sleep 0.2
    done
}

has_logged() {
    grep --quiet "$2" "$folder/$1.log"
}

write_settings() {
    echo "$port" >"$folder/port"
    [[ -e $folder/secret ]] || od -An -N20 -tx1 -w20 /dev/urandom | tr -d ' ' >"$folder/secret"
    secret=$(<"$folder/secret")
    cat >"$folder/s3.json" <<END
{"identities": [{"name": "kiln", "actions": ["Admin", "Read", "Write", "List"],
                 "credentials": [{"accessKey": "kiln", "secretKey": "$secret"}]}]}
END
    [[ -e $folder/kilnd.conf ]] || cat >"$folder/kilnd.conf" <<END
shared-cache = s3://kiln/cache
shared-cache-timeout = 1m
drain-delay = 3s
END
    sed -E "s/\b74([0-9]{2})\b/$((port / 100))\1/g" "$here/haproxy.cfg" >"$folder/haproxy.cfg"
}

start_node() {
    AWS_ACCESS_KEY_ID=kiln AWS_SECRET_ACCESS_KEY=$secret AWS_ENDPOINT_URL_S3=$store \
        launch "node$1" kilnd --config "$folder/kilnd.conf" --cache-dir "$folder/node$1" \
        --listen "127.0.0.1:$((port + $1))" --metrics-listen "127.0.0.1:$((port + 10 + $1))"
    await "node$1" has_logged "node$1" "listening on"
}

# -dR makes a port that is taken an error; HAProxy would otherwise share it.
start_balancer() {
    launch balancer haproxy -db -dR -f "$folder/haproxy.cfg"
    await balancer curl --silent --fail --output /dev/null "http://127.0.0.1:$((port + 10))/health"
}

# put PATH [CONTENTS]
put() {
    curl --config - --silent --fail --output /dev/null --max-time 60 \
        --aws-sigv4 aws:amz:us-east-1:s3 --header "x-amz-content-sha256: UNSIGNED-PAYLOAD" \
        --request PUT --data "${2:-}" "$store/$1" <<<"user = kiln:$secret"
}

# The bucket may be there already. A new SeaweedFS takes one object, and then none for 15 seconds.
is_writable() {
    put kiln || true
    put kiln/ready once && put kiln/ready twice
}

start_store() {
    mkdir -p "$folder/store"
    launch store weed server -dir="$folder/store" -ip=127.0.0.1 -ip.bind=127.0.0.1 \
        -master.telemetry=false -master.peers=none -master.volumeSizeLimitMB=1024 \
        -volume.max=100 -volume.preStopSeconds=0 \
        -s3 -s3.config="$folder/s3.json" -s3.iam=false -s3.port.iceberg=0 \
        -s3.port=$((port + 20)) -s3.port.grpc=$((port + 21)) \
        -master.port=$((port + 22)) -master.port.grpc=$((port + 23)) \
        -volume.port=$((port + 24)) -volume.port.grpc=$((port + 25)) \
        -filer.port=$((port + 26)) -filer.port.grpc=$((port + 27))
    await store has_logged store "Start Seaweed S3 API Server"
    await store is_writable
}

start() {
    mkdir -p "$folder"
    write_settings
    trap 'end KILL "${launched[@]}"' EXIT
    for part; do
        is_running "$part" && continue
        case $part in
        node?) start_node "${part#node}" ;;
        *) "start_$part" ;;
        esac
    done
    trap - EXIT
    echo "export KILN_SERVER=127.0.0.1:$port"
}

# end SIGNAL PART...
end() {
    local signal=$1 part
    shift
    for part; do
        is_running "$part" || continue
        kill -s "$signal" "$(<"$folder/$part.pid")"
        flock --shared "$folder/$part.log" true
        [[ $part != store ]] || rm -f /tmp/seaweedfs-*-"$((port / 100))"2[0-7].sock # it leaves these
    done
}

if [[ ${1:-} == @(-h|--help) ]]; then
    usage && exit 0
elif (($# < 2)) || [[ $1 != @(start|stop|kill) ]]; then
    usage >&2 && exit 2
fi
action=$1 folder=$(realpath --canonicalize-missing -- "$2")
shift 2
(($#)) || set -- node1 node2 node3 balancer store
for part; do
    [[ $part == @(node[123]|balancer|store) ]] || { usage >&2 && exit 2; }
done

here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
port=${KILN_FLEET_PORT:-$(cat "$folder/port" 2>/dev/null || echo 7400)}
[[ $port =~ ^[1-9][0-9]{1,2}00$ ]] || fail "KILN_FLEET_PORT must be a multiple of 100"
store=http://127.0.0.1:$((port + 20))
launched=()
unset "${!AWS_@}"
export no_proxy=127.0.0.1

case $action in
start) start "$@" ;;
stop) end TERM "$@" ;;
kill) end KILL "$@" ;;
esac
