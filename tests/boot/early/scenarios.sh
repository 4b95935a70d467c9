# shellcheck shell=bash
# shellcheck disable=SC2154  # The rig's variables.
# Updates on systemd-boot that never reach the checker.

# Installs snapshot 2 with one try, and without the rig's own panic=. $1 is a script for sed, which
# may break the entry.
early_update() {
    machine bls
    one_try
    boot 1 passed
    holds "$(snapshot_command 2)"
    holds "printf '$(entry_text 2 | sed "s/ panic=-1//; s/ quiet//; $1" | sed -z 's/\n/\\n/g')' >$ENTRIES/debian-2.conf"
}

early_reboot_then_fallback() {
    power_off
    start_qemu
    wait_for_ending
    logged "$1"
    not_logged 'rig: canary'
    boot 1 passed
    shows "cat $MOTD" 'debian-2 is held back'
    holds "! grep health-checker $ENTRIES/*"
}

scenario_early_panic() {
    early_update /^initrd/d
    early_reboot_then_fallback 'Rebooting in 10 seconds'
}

scenario_early_failed_mount() {
    early_update ''
    holds 'echo none /srv missingfs defaults 0 0 >>/.snapshots/2/snapshot/etc/fstab'
    early_reboot_then_fallback 'has been stuck for'
}
