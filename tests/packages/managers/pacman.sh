# shellcheck shell=bash
# pacman, for tests/packages/machine.sh.

# shellcheck disable=SC2034
DEBUG_PACKAGE=healthbox-debug

# The root's own software is not in pacman's database. One package speaks for it.
prepare() {
    mkdir -p /var/lib/pacman
    # On Arch the base system owns this, so it outlives the debug sources.
    touch /usr/src/base-stand-in
    add_stand_in base /usr/share/base-stand-in "$(printf 'provides = %s\n' glibc gcc-libs systemd)"
}

package_file() { echo "$1/$2"-[0-9]*.pkg.tar.zst; }
remove() { pacman --remove --noconfirm "$@"; }
purge() { if is_installed "$1"; then remove "$@"; fi; }
is_installed() { pacman --query --quiet | grep -x "$1"; }

# pacman asks before it removes a package that is in the way. The answer is yes for
# healthbox alone, and otherwise the default, no.
add() {
    local answer=()
    [[ $* == "$(package_file /mnt/first healthbox)" ]] && answer=(--ask 4)
    pacman --upgrade --noconfirm "${answer[@]}" "$@"
}

add_stand_in() {
    install -D /dev/null "/tmp/$1$2"
    printf 'pkgname = %s\npkgver = 1.0.0-1\narch = any\n%s\n' "$1" "${3-}" >"/tmp/$1/.PKGINFO"
    tar -cf "/tmp/$1.pkg.tar" -C "/tmp/$1" .PKGINFO "${2#/}"
    add "/tmp/$1.pkg.tar"
}
