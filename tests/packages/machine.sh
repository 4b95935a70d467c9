# shellcheck shell=bash
# The throw-away root of tests/packages/life and upgrade, with the package manager that $1 names.
# They rewrite the system that they run on: start them only through scripts/in-root.

if [[ ! /src/tests/packages/${0##*/} -ef $0 || ! -d /mnt/first ]]; then
    echo "${0##*/}: this is not a throw-away root: use tests/packages/run" >&2
    exit 2
fi

here=$(dirname "$0")
# Each defines prepare, package_file, add, remove, purge, is_installed and add_stand_in,
# and DEBUG_PACKAGE.
# shellcheck source=/dev/null
. "$here/managers/$1.sh"

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

add_both() { add "$(package_file "$1" healthbox)" "$(package_file "$1" healthbox-boot)"; }
unit_links() { find /etc/systemd /usr/lib/systemd -name health-checker.service -type l; }

# Scriptlets see a running systemd. It records each call, and only links are really changed.
stand_in_for_systemd() {
    mkdir -p /opt/real /run/systemd/system
    mv /usr/bin/systemctl /opt/real/
    cat >/usr/bin/systemctl <<'SH'
#!/bin/sh
echo "$*" >>/run/calls
case " $* " in
*' enable '* | *' disable '* | *' preset '*) exec /opt/real/systemctl --root=/ "$@" ;;
esac
SH
    chmod +x /usr/bin/systemctl
    : >/run/calls
}

nothing_was_started() {
    echo "== nothing was started, and only watches were stopped"
    cat /run/calls
    if grep -vxF 'stop health-watch@*.service' /run/calls | grep -E 'start|stop|reboot|isolate|--now'; then
        fail "a scriptlet acted on the machine"
    fi
}

prepare "$(package_file /mnt/first healthbox)" "$(package_file /mnt/first healthbox-boot)"
stand_in_for_systemd
