# shellcheck shell=bash
# shellcheck disable=SC2154  # $here and $release come from the caller.
# What run and bench share: isolation, our packages, and machines to start from.

# shellcheck source=tests/boot/image.sh
. "$here/image.sh"
# shellcheck source=tests/boot/vm.sh
. "$here/vm.sh"

top=$(cd "$here/../.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/healthbox/boot

# Builds the packages, then runs the caller again in namespaces of its own, so that no mount and
# no QEMU outlives it, and no maintainer script sees the host's processes.
isolate() {
    local tool
    if [[ $$ == 1 ]]; then
        trap 'exit 130' INT TERM # PID 1 has no default actions.
        debs=$BOOT_DEBS
        return
    fi
    [[ $EUID == 0 ]] || fail "${0##*/}: run it as root: it mounts disk images"
    for tool in qemu-system-x86_64 mmdebstrap mkfs.btrfs mkfs.ext4 mcopy sfdisk objcopy xz cpio; do
        command -v "$tool" >/dev/null || fail "${0##*/}: $tool is missing; see $here/README.md"
    done
    [[ -e $OVMF/OVMF_CODE_4M.fd ]] || fail "${0##*/}: the firmware is missing: install ovmf"
    [[ ${BOOT_DEBS-} ]] || make -C "$top" deb >&2
    BOOT_DEBS=$(realpath "${BOOT_DEBS:-$top/dist}") \
        exec unshare --mount --pid --fork --kill-child --mount-proc "$0" "$@"
}

# Sets $work to an empty directory for this run's disks and logs.
make_workdir() {
    work=$top/target/boot/$1
    rm -rf "$work"
    mkdir -p "$work"
}

# Runs the function $2 in the new directory $1, where it stops at the first command that fails.
# Bash ignores "set -e" inside a condition, so the result is left in $status.
run_in() {
    mkdir -p "$1"
    set +e
    (
        set -e
        cd "$1"
        trap clean_up EXIT
        "${@:2}"
        power_off
    )
    status=$?
    set -e
}

clean_up() {
    if [[ $qemu ]]; then
        kill "$qemu" 2>/dev/null || true
        wait "$qemu" || true
    fi
    if mountpoint -q disk; then umount disk; fi
}

# copy_of_machine NAME COMMAND...: copies here the disks that COMMAND makes. It runs once a run.
copy_of_machine() {
    local original=$work/$release/machine-$1
    (
        flock 8
        [[ -e $original/ready ]] && exit
        rm -rf "$original"
        run_in "$original" "${@:2}"
        ((status == 0)) || fail "the machine to start from has failed: see $original"
        touch "$original/ready"
    ) 8>"$original.lock"
    find "$original" -maxdepth 1 \( -name '*.img' -o -name vars.fd \) -exec cp --sparse=always -t . {} +
}

# machine KIND: starts from a copy of a machine that has booted once and passed, in snapshot 1.
# The kinds are bls, uki, legacy and ext4.
machine() {
    bootstrap
    copy_of_machine "$1" first_boot "$1"
    kind=$1
    # Before Linux 6.7, two file systems with one ID cannot be mounted at once.
    [[ $kind == ext4 ]] || btrfstune -m root.img
    mount_root
}

first_boot() {
    new_machine "$1"
    if [[ $1 == ext4 ]]; then boot - passed; else boot 1 passed; fi
}

# new_machine KIND: starts from a machine that has never booted.
new_machine() {
    kind=$1
    bootstrap
    case $kind in
        ext4) make_ext4 ;;
        legacy) make_btrfs ;;
        bls | uki)
            make_btrfs
            make_esp
            add_entry 1 ''
            ;;
    esac
}

# update N [broken]: installs snapshot N, a copy of 1, for the next boot to run.
update() {
    power_off
    mkdir "disk/@/.snapshots/$1"
    btrfs -q subvolume snapshot "$(snapshot 1)" "$(snapshot "$1")"
    if [[ ${2-} == broken ]]; then touch "$(snapshot "$1")/etc/broken"; fi
    if [[ $kind == legacy ]]; then
        btrfs -q subvolume set-default "$(snapshot "$1")"
    else
        add_entry "$1" "+$(cat "$(snapshot "$1")/etc/kernel/tries" 2>/dev/null || echo 3)"
    fi
}

# add_entry SNAPSHOT COUNTER
add_entry() {
    if [[ $kind == uki ]]; then
        make_uki "$1"
        esp_write "EFI/Linux/debian-$1$2.efi" <uki.img
        rm uki.img
    else
        entry_text "$1" | esp_write "loader/entries/debian-$1$2.conf"
    fi
}

entry_options() { echo "$CMDLINE rig_type=btrfs rootflags=subvol=@/.snapshots/$1/snapshot $options"; }

entry_text() {
    printf '%s\n' "title Debian, snapshot $1" 'sort-key debian' "version $1" \
        'linux /vmlinuz' 'initrd /initrd' "options $(entry_options "$1")"
}

make_uki() {
    local stub=$debian/root/usr/lib/systemd/boot/efi/linuxx64.efi.stub base
    base=0x$(objdump -p "$stub" | awk '$1 == "ImageBase" { print $2 }')
    printf '%s\n' ID=debian "PRETTY_NAME=\"Debian, snapshot $1\"" "VERSION_ID=$1" >osrel
    printf %s "$(entry_options "$1")" >cmdline
    objcopy --add-section .osrel=osrel --change-section-vma .osrel=$((base + 0x100000)) \
        --add-section .cmdline=cmdline --change-section-vma .cmdline=$((base + 0x110000)) \
        --add-section .initrd="$debian/initrd" --change-section-vma .initrd=$((base + 0x200000)) \
        --add-section .linux="$debian/vmlinuz" --change-section-vma .linux=$((base + 0x1200000)) \
        "$stub" uki.img
}

# put SNAPSHOT PATH LINE...: writes a file into a snapshot. A script becomes executable.
put() {
    local mode=644
    [[ $3 == '#!'* ]] && mode=755
    printf '%s\n' "${@:3}" | install -D -m "$mode" /dev/stdin "$(snapshot "$1")$2"
}

# enable_unit SNAPSHOT UNIT
enable_unit() { in_root "$(snapshot "$1")" systemctl -q enable "$2"; }
