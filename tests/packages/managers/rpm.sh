# shellcheck shell=bash
# rpm, for tests/packages/machine.sh.

# shellcheck disable=SC2034
DEBUG_PACKAGE=healthbox-debuginfo

shopt -s extglob

# The root's own software is not in rpm's database. One package speaks for it, so
# that ours can be installed with dependencies and conflicts checked.
prepare() {
    local scriptlets
    scriptlets=$(rpm -qp --scripts "$2")
    echo "$scriptlets"
    [[ $scriptlets == *health-checker.service* && $scriptlets != *%* ]] || fail "a macro was not expanded"
    mkdir -p /usr/share/licenses
    add_stand_in base /usr/share/base-stand-in \
        "$(rpm -qp --requires /mnt/*/healthbox*.@(x86_64|noarch).rpm | grep -vE 'healthbox|^rpmlib' | sed 's/^/Provides: /')"
}

package_file() { echo "$1/$2"-[0-9]*.@(x86_64|noarch).rpm; }
add() { rpm --upgrade --verbose "$@"; }
remove() { rpm --erase "$@"; }
purge() { if is_installed "$1"; then remove "$@"; fi; }
is_installed() { rpm --query "$1"; }

add_stand_in() {
    cat >"/tmp/$1.spec" <<SPEC
Name: $1
Version: 1.0.0
Release: 1
Summary: Stand-in
License: none
BuildArch: noarch
${3-}
%description
%install
install -D /dev/null %{buildroot}$2
%files
$2
SPEC
    rpmbuild --quiet -bb --define '_rpmdir /tmp' "/tmp/$1.spec"
    add "/tmp/noarch/$1-1.0.0-1.noarch.rpm"
}
