#!/bin/sh
# Supervises an HTTP server, freezes it until the watchdog fires, then gives this machine a
# dry-run boot check. Needs neither root nor systemd, and changes nothing.
#
# HEALTHBOX_BIN may name a directory with the installed applets, to use in place of a build.
set -eu
source=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
manager=
clean_up() {
    if [ -n "$manager" ] && kill "$manager" 2>/dev/null; then
        wait
    fi
    rm -rf "$work"
}
trap clean_up EXIT
trap 'exit 1' HUP INT TERM

say() { printf '\n# %s\n' "$*"; }

if [ -n "${HEALTHBOX_BIN:-}" ]; then
    PATH=$(cd "$HEALTHBOX_BIN" && pwd):$PATH
    "${RUSTC:-rustc}" --edition 2024 -o "$work/http_server" "$source/examples/http_server.rs"
else
    cd "$source"
    "${CARGO:-cargo}" build --locked --bins --example http_server
    built=${CARGO_TARGET_DIR:-target}/debug
    "$built/healthbox" --install "$work" >/dev/null
    cp "$built/examples/http_server" "$work"
fi
PATH=$work:$PATH
cd "$work"
port=$(http_server)

say "An HTTP server under sd-healthcheck, with sd-notify-test as systemd and WatchdogSec=2s."
mkfifo timeline
# shellcheck disable=SC2016 # The inner shell notes the server's process ID.
sd-notify-test --watchdog 2s --timeout-start 30s --for 30s \
    --env "SD_HEALTHCHECK_PROBE=http://127.0.0.1:$port/healthz" \
    sd-healthcheck sh -c 'echo $$ >pid; exec http_server "$0"' "$port" >timeline 2>wrapper.log &
manager=$!

pings=0 result=
while IFS= read -r line; do
    printf '%s\n' "$line"
    case $line in
    Result=*) result=$line ;;
    *message*WATCHDOG=1*)
        pings=$((pings + 1))
        if [ $pings -eq 3 ]; then
            say "Freezing the server. Its process is still there, but it no longer answers."
            kill -STOP "$(cat pid)"
        fi
        ;;
    esac
done <timeline
wait
manager=
if [ $pings -lt 3 ] || [ "$result" != Result=watchdog ]; then
    cat wrapper.log >&2
    echo "$0: the server was meant to run until it was frozen, and end by the watchdog" >&2
    exit 1
fi
say "The watchdog fired. With Restart=on-failure, systemd would now start a new server."

say "A boot check of this machine: health-checker --dry-run"
# 1 and 78 are verdicts on this machine, not faults of the demonstration.
health-checker --dry-run || case $? in 1 | 78) ;; *) exit 1 ;; esac
