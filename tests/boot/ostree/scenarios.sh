# shellcheck shell=bash
# shellcheck disable=SC2154  # $here comes from the rig.
# Real ostree, on Debian forky whatever the release of the run. image.sh has the versions.

# shellcheck source=tests/boot/ostree/machine.sh
. "$here/ostree/machine.sh"

scenario_ostree_good_update() {
    ostree_machine grub
    shows 'health-checker --dry-run' GRUB ostree
    ostree_stage 2
    ostree_boot 2 passed
    logged 'rig: booting .*health-checker.try='
    ostree_lists 2 1
    ostree_is_settled
    ostree_boot 2 passed
    not_logged 'rig: booting .*(health-checker|panic=)'
}

# A failed check; the same image again; then a good one.
scenario_ostree_failed_check() {
    ostree_machine grub
    ostree_stage broken
    ostree_boot broken reboot
    ostree_boot broken reboot
    ostree_boot broken reboot
    ostree_boot 1 passed
    ostree_lists 1 broken
    ostree_is_settled
    shows "cat $MOTD" 'debian broken .*canary' 'rolled back to debian 1'

    ostree_stage broken
    ostree_boot broken reboot
    ostree_boot 1 passed
    shows 'health-checker status' 'debian broken' '2 times'

    ostree_stage 2
    ostree_boot 2 passed
    ostree_lists 2 1
    holds "test ! -e $MOTD"
}

# ostree_panic LOADER TRIES: a panic, and the same image again.
ostree_panic() {
    local try
    ostree_machine "$1"
    ostree_stage panics
    for ((try = 0; try < $2; try++)); do ostree_dies 'Kernel panic'; done
    ostree_boot 1 passed
    ostree_lists 1 panics
    ostree_is_settled
    shows "cat $MOTD" 'debian panics' 'rolled back to debian 1'

    ostree_stage panics
    ostree_dies 'Kernel panic'
    ostree_boot 1 passed
    shows 'health-checker status' 'rolled back to debian 1' '2 times'
}

scenario_ostree_panic() {
    ostree_panic grub 3
}

scenario_ostree_systemd_boot_failed_check_then_good_update() {
    ostree_machine systemd-boot
    ostree_tries 2
    ostree_stage broken
    ostree_boot broken reboot
    ostree_boot broken reboot
    ostree_boot 1 passed
    ostree_lists 1 broken
    ostree_stage 2
    ostree_boot 2 passed
    logged 'rig: booting .*health-checker.try='
    ostree_lists 2 1
    ostree_is_settled
}

scenario_ostree_systemd_boot_panic() {
    ostree_panic systemd-boot 1
}

scenario_ostree_no_root_then_unloadable() {
    ostree_machine grub
    ostree_tries 1
    ostree_stage rootless
    ostree_dies 'mounting /dev/vda on /sysroot failed'
    ostree_boot 1 passed
    ostree_lists 1 rootless
    ostree_stage unloadable
    ostree_boot 1 passed
    ostree_lists 1 unloadable
    shows "cat $MOTD" 'debian unloadable'
}

# With one kernel and one version, ostree swaps its links and keeps the directory with our files.
scenario_ostree_same_version() {
    ostree_machine grub
    ostree_tries 1
    ostree_stage same-version
    ostree_boot same-version reboot
    logged 'bootconfig swap: no'
    ostree_boot 1 passed
    ostree_is_settled
}

scenario_ostree_failed_mount() {
    ostree_machine grub
    ostree_tries 1
    ostree_stage bad-mount
    ostree_dies 'stuck for .* rebooting'
    ostree_boot 1 passed
    ostree_lists 1 bad-mount
}

scenario_ostree_everything_fails() {
    ostree_machine grub
    ostree_tries 1
    ostree_stage 2
    holds 'touch /var/broken'
    ostree_boot 2 reboot
    ostree_boot 1 reboot
    ostree_boot 1 stopped
    # The update was not the cause.
    holds 'rm /var/broken'
    ostree_boot 2 passed
    ostree_lists 2 1
    ostree_is_settled
}

# Without our pin, ostree would keep only the two that never passed.
scenario_ostree_update_on_top_of_an_unproven_one() {
    ostree_machine grub
    ostree_tries 1
    holds "printf '[Boot]\nMaxReboots=0\n' >/etc/health-checker.conf"
    ostree_stage broken
    ostree_boot broken reported
    ostree_lists broken '1!'
    holds 'rm /etc/health-checker.conf'
    ostree_stage panics
    ostree_dies 'Kernel panic'
    ostree_boot 1 passed
    ostree_lists 1 panics broken
    ostree_is_settled
}

scenario_ostree_greenboot_script_then_retry() {
    ostree_machine grub
    ostree_stage greenboot
    ostree_boot greenboot reboot
    logged 'rig: red.d ran'
    ostree_boot 1 passed
    shows "cat $MOTD" 10-app.sh 'rolled back to debian 1'
    holds 'touch /var/app-is-up && health-checker retry'
    ostree_boot greenboot passed
    ostree_lists greenboot 1
    holds "test ! -e $MOTD"
}

scenario_ostree_disabled_before_an_update() {
    ostree_machine grub
    holds 'ostree admin deploy os/2 >/dev/null && health-checker unpin'
    holds 'test -s /boot/grub2/custom.cfg && systemctl -q disable health-checker.service'
    ostree_stage broken
    power_off
    power_on
    logged 'rig: deployment is broken'
    not_logged 'rig: booting .*(health-checker|panic=)'
    holds 'test ! -e /boot/grub2/custom.cfg'
    ostree_is_settled
}
