# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154  # The variables belong to the rig.
# What the ostree scenarios are written in.

# shellcheck source=tests/boot/ostree/image.sh
. "$here/ostree/image.sh"

# ostree_machine grub|systemd-boot: a machine on which version 1 has passed. It is left running.
ostree_machine() {
    ostree_bootstrap
    copy_of_machine ostree ostree_install
    if [[ $1 == grub ]]; then
        # QEMU stands in for the boot sector: it starts GRUB's core image.
        own_disks=("${OSTREE_DISKS[@]}" -kernel "$ostree_base/grub.img")
    else
        cp "$OVMF/OVMF_VARS_4M.fd" vars.img
        own_disks=("${OSTREE_DISKS[@]}" -drive "if=pflash,format=raw,readonly=on,file=$OVMF/OVMF_CODE_4M.fd"
            -drive 'if=pflash,format=raw,file=vars.img')
    fi
    ostree_boot 1 passed
}

# Stages a version, as an updater does. It gets its entry at shutdown.
ostree_stage() { holds "ostree admin deploy --stage os/$1 >/dev/null"; }

# ostree_boot VERSION OUTCOME: as "boot" in vm.sh.
ostree_boot() {
    power_off
    power_on
    settle
    assert_boot 's/.*rig: deployment is \([-a-z0-9]*\).*/\1/p' "$@"
}

# ostree_dies PATTERN: this boot logs PATTERN, never reaches the checker, and resets the machine.
ostree_dies() {
    power_off
    start_qemu
    wait_for_ending
    echo "boot $boots: $ending"
    logged "$1"
    not_logged 'rig: canary'
}

# ostree_lists WORD...: ostree's deployments are these versions, the default first. A pinned one ends in "!".
ostree_lists() {
    local listed
    listed=$(guest ostree admin status | awk '$1 == "Version:" { printf " %s", $2 } $1 == "Pinned:" { printf "!" }')
    [[ $listed == " $*" ]] || fail "boot $boots: expected the deployments \"$*\", got \"${listed# }\""
}

# ostree_tries N: an update gets that many, which saves boots. greenboot's setting is the one there is.
ostree_tries() {
    holds "mkdir -p /etc/greenboot && echo GREENBOOT_MAX_BOOT_ATTEMPTS=$1 >/etc/greenboot/greenboot.conf"
}

# No trial, pin or count of ours is left in /boot.
ostree_is_settled() { holds '! find /boot -name "*health-checker*" | grep .'; }
