#!/bin/sh
# Usage: rig.sh DIR
#
# Runs a real `systemd --user` as nobody, in mount, PID, network and cgroup namespaces of its own,
# until standard input closes. It reads units from DIR/units. Once the namespaces are set up, the
# PID to give to nsenter is printed. Needs root.
set -eu
dir=$1

if [ $$ -ne 1 ]; then
    # This is /sys/fs/cgroup, or /sys/fs/cgroup/unified on a hybrid host.
    hierarchy=$(findmnt --noheadings --first-only --types cgroup2 --output TARGET)
    cgroup=$(mktemp -d "$hierarchy/healthbox-test.XXXXXX")
    trap 'find "$cgroup" -depth -type d -delete' EXIT
    trap : HUP INT TERM
    chown -R nobody "$cgroup"
    sh -c 'echo $$ >"$1/cgroup.procs" && shift && exec "$@"' sh "$cgroup" \
        unshare --mount --pid --net --cgroup --ipc --kill-child sh "$0" "$dir"
    exit
fi

# From here on this is PID 1 of the new namespace, whose end takes every other process with it.
# The old /proc still shows the PID that the outside knows.
read -r outer_pid _ </proc/self/stat
mount -t proc proc /proc
mount -t tmpfs tmpfs /run
mkdir -p /run/systemd/system /run/user/nobody /run/cgroup
chown nobody /run/user/nobody
# A first mount in a cgroup namespace shows that namespace's own part of the hierarchy.
mount -t cgroup2 cgroup2 /run/cgroup
mount --bind /run/cgroup /sys/fs/cgroup
ip link set lo up

setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups \
    env -i HOME="$dir" XDG_RUNTIME_DIR=/run/user/nobody SYSTEMD_UNIT_PATH="$dir/units" \
    SYSTEMD_GENERATOR_PATH=/nonexistent SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/nonexistent \
    env --default-signal "$(systemd-path systemd-util)/systemd" --user --log-target=console \
    >"$dir/manager.log" 2>&1 &

echo "$outer_pid"
read -r _ || :
