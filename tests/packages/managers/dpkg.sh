# shellcheck shell=bash
# dpkg, for tests/packages/machine.sh.

# shellcheck disable=SC2034
DEBUG_PACKAGE=healthbox-dbgsym

prepare() { :; }
package_file() { echo "$1/$2"_*.deb; }
add() { dpkg --force-confold --install "$@"; }
remove() { dpkg --remove "$@"; }
purge() { dpkg --purge "$@"; }
is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1") == installed ]]; }

add_stand_in() {
    install -D /dev/null "/tmp/$1$2"
    mkdir "/tmp/$1/DEBIAN"
    printf 'Package: %s\nVersion: 1.0.0\nArchitecture: all\nMaintainer: none\nDescription: stand-in\n' "$1" \
        >"/tmp/$1/DEBIAN/control"
    dpkg-deb --build "/tmp/$1"
    add "/tmp/$1.deb"
}
