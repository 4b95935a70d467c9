#!/bin/bash
# Usage: container.sh DIR
#
# Boots a throw-away Debian root, with systemd as PID 1 of private namespaces, and runs it until
# standard input closes. DIR/root is copied over the root first. Once the namespaces are set up,
# the PID to give to nsenter is printed. No packaged service is started.
#
# The root is made on first use and cached. RELEASE may be bookworm in place of trixie.
# Needs root and mmdebstrap.
set -euo pipefail
dir=$1

readonly PACKAGES=systemd,systemd-sysv,dbus,dbus-user-session,procps,curl,iproute2,nginx,postgresql,mariadb-server,redis-server,php-fpm,openssh-server,monit
# Their debs are kept in /root, so that a test can upgrade them.
readonly UPGRADED='nginx redis-server mariadb-server openssh-server postgresql-[0-9][0-9] php[0-9].[0-9]-fpm'
readonly SHARED_WITH_HOST=(
    systemd-{sysctl,binfmt,modules-load,pstore,random-seed}.service
    proc-sys-fs-binfmt_misc.automount console-getty.service getty.target timers.target
)

customize() {
    cd /root
    set -f
    # shellcheck disable=SC2046,SC2086 # Lists of words.
    apt-get -qq -o APT::Sandbox::User=root download $(dpkg-query -W -f '${db:Status-Status} ${Package}\n' $1 | sed -n 's/^installed //p')
    set +f
    systemctl -q disable nginx postgresql mariadb redis-server ssh monit \
        "$(basename /lib/systemd/system/php*-fpm.service)"
    useradd --create-home --uid 1000 alice
}

make_root() {
    [[ -d $root ]] && return
    rm -rf --one-file-system "$root.part"
    unshare --mount --pid --ipc --fork --kill-child --mount-proc \
        mmdebstrap --quiet --variant=apt --include="$PACKAGES" \
        --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
        --customize-hook="chroot \"\$1\" bash -euc \"\$CUSTOMIZE\"" \
        "$release" "$root.part" >&2
    mv "$root.part" "$root"
}

# Runs as PID 1 of the new namespaces, whose end takes every other process with it.
boot() {
    local root=$1 top=$dir/scratch/top outer_pid device unit
    # The old /proc still shows the PID that the outside knows.
    read -r outer_pid _ </proc/self/stat
    mkdir "$dir/scratch"
    mount -t tmpfs tmpfs "$dir/scratch"
    mkdir "$dir"/scratch/{upper,work,top}
    mount -t overlay overlay -o "lowerdir=$root,upperdir=$dir/scratch/upper,workdir=$dir/scratch/work" "$top"
    tar -C "$dir/root" -c . | tar -C "$top" -x --keep-directory-symlink --no-overwrite-dir
    for unit in "${SHARED_WITH_HOST[@]}"; do ln -sf /dev/null "$top/etc/systemd/system/$unit"; done
    tr -d - </proc/sys/kernel/random/uuid >"$top/etc/machine-id"
    echo "127.0.0.1 localhost $(<"$top/etc/hostname")" >"$top/etc/hosts"

    # The kernel is the host's, so its settings are read-only here.
    mount -t proc proc "$top/proc"
    mount --bind -o ro "$top/proc/sys" "$top/proc/sys"
    mount -t sysfs -o ro sysfs "$top/sys"
    mount -t cgroup2 cgroup2 "$top/sys/fs/cgroup"
    mount -t tmpfs -o mode=755 tmpfs "$top/dev"
    for device in null zero full random urandom tty; do cp -a "/dev/$device" "$top/dev/"; done
    mkdir "$top/dev/pts"
    mount -t devpts -o newinstance,ptmxmode=666,gid=5 devpts "$top/dev/pts"
    ln -s pts/ptmx "$top/dev/ptmx"

    cd "$top"
    pivot_root . mnt
    umount --lazy /mnt
    mount --make-rshared /
    echo "$outer_pid"
    exec setpriv --bounding-set=-sys_boot,-sys_module,-sys_time,-sys_rawio,-syslog,-audit_control,-audit_read \
        env -i --default-signal container=healthbox /lib/systemd/systemd --unit=multi-user.target </dev/null &>/dev/null
}

if [[ $$ == 1 ]]; then
    boot "$2"
fi

release=${RELEASE:-trixie}
CUSTOMIZE=$(declare -f customize && echo "customize '$UPGRADED'")
export CUSTOMIZE
cache=${XDG_CACHE_HOME:-$HOME/.cache}/healthbox/services
root=$cache/$release-$(sha256sum <<<"$PACKAGES $CUSTOMIZE" | cut -c-8)
mkdir -p "$cache"
(flock 9 && make_root) 9>"$root.lock"

# This is /sys/fs/cgroup, or /sys/fs/cgroup/unified on a hybrid host.
hierarchy=$(findmnt --noheadings --first-only --types cgroup2 --output TARGET)
cgroup=$(mktemp -d "$hierarchy/healthbox-test.XXXXXX")
chmod 755 "$cgroup"
trap : HUP INT TERM
sh -c 'echo $$ >"$1/cgroup.procs" && shift && exec "$@"' sh "$cgroup" \
    unshare --mount --pid --net --cgroup --ipc --uts --kill-child bash "$0" "$dir" "$root" &
disown
# Until it is in the cgroup, cgroup.kill would miss it.
while [[ -d /proc/$! ]] && ! grep -q 'populated 1' "$cgroup/cgroup.events"; do sleep 0.01; done
read -r _ || :

echo 1 >"$cgroup/cgroup.kill"
while grep -q 'populated 1' "$cgroup/cgroup.events"; do sleep 0.05; done
find "$cgroup" -depth -type d -delete
