# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154  # The rig's variables.
# Guests with a real GRUB. Kernels are known by number; grub_machine and grub_kernel are in image.sh.

# shellcheck source=tests/boot/grub/image.sh
. "$here/grub/image.sh"

# grub_boot KERNEL OUTCOME: as "boot". One more outcome is "early": it rebooted before the checker ran.
grub_boot() {
    power_off
    start_qemu
    grub_ends "$@"
}

grub_ends() {
    if [[ $2 != early ]] && answer; then
        settle
    else
        wait_for_ending
        outcome=$ending
    fi
    if [[ ! $qemu && $ending != poweroff ]] && ! grep -aq 'Starting.* health-checker.service' "$console"; then
        outcome=early
    fi
    assert_boot 's/.*Command line: BOOT_IMAGE=[^ ]*7\.0\.\([0-9]*\)-rig.*/\1/p' "$@"
}

grub_install() { holds "dpkg -i /var/cache/rig/$1.deb"; }

# Boots kernel 1, which passes, and installs kernel 2 with the fault $1, or "sound".
grub_update() {
    grub_kernel 2 "$1"
    grub_boot 1 passed
    grub_install 2
}

# Starts from a copy of a machine that has just installed kernel 2, and was shut down. That saves
# a boot where the fault is in the root: /etc/broken-N fails a check, and /etc/unmountable-N a mount.
grub_updated_machine() {
    copy_of_machine grub grub_first_update
    grub_select bios
    mount_root
    grub_attach
}

grub_first_update() {
    grub_machine bios
    grub_update sound
}

# Ends the machine as a power cut does: the guest writes nothing more.
grub_cut_power() {
    kill "$qemu"
    wait "$qemu" || true
    qemu=
    exec 3>&- 4<&-
}

grub_was_on_trial() { logged 'Command line: .* health-checker.try=.* panic=10 '; }
grub_was_left_alone() { not_logged 'Command line: .*(health-checker\.|panic=)'; }

# Kernel 1 has come back in place of kernel $1, and says so.
grub_fell_back_from() {
    grub_boot 1 passed
    not_logged 'Command line: .*panic='
    shows 'cat /run/motd.d/health-checker' "7\.0\.$1-rig"
}

# Where GRUB cannot write, the checker counts, and nothing else reboots.
grub_survives_a_failed_check_uncounted() {
    grub_machine "$1"
    touch disk/etc/broken-2
    grub_update sound
    shows 'health-checker --dry-run' "GRUB cannot write to $2"
    grub_boot 2 reboot
    grub_was_left_alone
    grub_fell_back_from 2
}

# Failures that the checker sees

scenario_grub_good_update() {
    grub_updated_machine
    grub_boot 2 passed
    grub_was_on_trial
    holds 'test ! -e /run/motd.d/health-checker'
    grub_boot 2 passed
    grub_was_left_alone
}

scenario_grub_failed_check() {
    grub_machine bios
    echo 2 >disk/etc/kernel/tries
    touch disk/etc/broken-2
    grub_update sound
    grub_boot 2 reboot
    grub_boot 2 reboot
    grub_fell_back_from 2
    shows 'health-checker status' driver
    holds update-grub
    grub_fell_back_from 2
    holds 'rm /etc/broken-2 && health-checker retry'
    grub_boot 2 passed
}

scenario_grub_two_bad_kernels() {
    grub_updated_machine
    touch disk/etc/broken-2
    grub_kernel 3 panic
    grub_boot 2 reboot
    grub_fell_back_from 2
    grub_install 3
    # apt's own rule for kernels is off, so that only ours can keep one.
    holds 'apt-mark auto linux-image-7.0.1-rig linux-image-7.0.2-rig'
    shows 'apt-get -s -o APT::Protect-Kernels=false autoremove | grep -o "Remv linux-image-7[^ ]*" | xargs' \
        '^Remv linux-image-7.0.2-rig$'
    grub_boot 3 early
    grub_fell_back_from 3
}

scenario_grub_bad_then_good_kernel() {
    grub_updated_machine
    touch disk/etc/broken-2
    grub_kernel 3 sound
    grub_boot 2 reboot
    grub_fell_back_from 2
    grub_install 3
    grub_boot 3 passed
    grub_was_on_trial
    holds 'test ! -e /run/motd.d/health-checker'
}

scenario_grub_both_kernels_fail() {
    grub_updated_machine
    touch disk/etc/broken-{1,2}
    grub_boot 2 reboot
    grub_boot 1 reboot
    grub_boot 1 stopped
    # The update was not the cause, so it is not held back.
    holds 'rm /etc/broken-?'
    grub_boot 2 passed
}

# Failures before the checker

scenario_grub_panic() {
    grub_machine bios
    echo 2 >disk/etc/kernel/tries
    grub_update panic
    grub_boot 2 early
    logged 'Kernel panic'
    grub_boot 2 early
    grub_fell_back_from 2
}

scenario_grub_unloadable_kernel() {
    grub_machine bios
    rm disk/etc/kernel/tries
    grub_update unloadable
    grub_fell_back_from 2
    logged 'Loading Linux 7.0.2'
    grub_fell_back_from 2
    not_logged 'Loading Linux 7.0.2'
}

scenario_grub_no_root_initramfs_tools() {
    grub_machine bios
    grub_update no-disk
    grub_boot 2 early
    logged 'Gave up waiting for root'
    grub_fell_back_from 2
}

scenario_grub_no_root_dracut() {
    grub_machine bios
    grub_use_dracut
    grub_update no-disk
    grub_boot 2 early
    logged 'has been stuck for|dracut-initqueue.*timeout'
    grub_fell_back_from 2
}

scenario_grub_failed_mount() {
    grub_updated_machine
    touch disk/etc/unmountable-2
    grub_boot 2 early
    logged 'has been stuck for'
    grub_fell_back_from 2
}

scenario_grub_admin_at_the_emergency_shell() {
    grub_updated_machine
    touch disk/etc/unmountable-2
    # shellcheck disable=SC2016  # The hash of "secret".
    sed -i 's|^root:[^:]*|root:$1$rig$FtqrFHxvTahy8t59tWk9j1|' disk/etc/passwd
    power_on
    await 'Control-D'
    type_keys 'secret\n'
    await 'root@guest'
    holds 'sleep 80; systemctl is-active emergency.service health-checker-stuck.service'
    not_logged 'has been stuck for'
}

scenario_grub_encrypted_root() {
    grub_machine luks
    grub_use_dracut
    grub_kernel 2 sound
    grub_encrypt_root secret
    start_qemu
    await 'Please unlock disk'
    type_keys 'secret\n'
    grub_ends 1 passed
    grub_install 2
    power_off
    start_qemu
    await 'Please enter passphrase'
    grub_was_on_trial
    logged 'Started.* health-checker-stuck'
    # Longer than an initrd may stand still.
    sleep 210
    type_keys 'secret\n'
    grub_ends 2 passed
}

# The power goes right after the update's hook, and right after the rollback is written.
scenario_grub_power_cuts() {
    grub_machine bios
    echo 3 >disk/etc/kernel/tries
    touch disk/etc/broken-2
    printf '%s\n' '[Boot]' MaxReboots=1 'OnFailure=echo rig: decided >/dev/console; sleep 20' >disk/etc/health-checker.conf
    grub_update sound
    grub_cut_power
    start_qemu
    await 'rig: decided'
    grub_was_on_trial
    grub_cut_power
    grub_fell_back_from 2
}

# Other machines

scenario_grub_uefi() {
    grub_machine uefi
    grub_update panic
    grub_boot 2 early
    logged 'Kernel panic'
    grub_fell_back_from 2
    holds 'test -d /sys/firmware/efi'
}

scenario_grub_boot_on_lvm() {
    grub_survives_a_failed_check_uncounted lvm LVM
}

scenario_grub_boot_on_btrfs() {
    grub_survives_a_failed_check_uncounted btrfs btrfs
}

scenario_grub_boot_on_btrfs_with_env_block() {
    grub_machine btrfs-2.14
    grub_kernel 2 panic
    grub_boot 1 passed
    shows 'health-checker --dry-run' 'GRUB cannot write to btrfs'
    # Debian does this at each boot, in a unit that guests lack. It makes the block.
    shows 'grub-editenv /boot/grub/grubenv unset recordfail && grub-editenv - list' ^env_block=
    grub_install 2
    grub_boot 2 early
    logged 'Kernel panic'
    grub_fell_back_from 2
}

scenario_grub_blscfg() {
    grub_machine blscfg
    touch disk/etc/broken-3
    grub_kernel 3 sound
    grub_kernel 4 sound
    grub_update panic
    grub_boot 2 early
    grub_fell_back_from 2
    grub_install 3
    # kernel-install has copied the options of this boot.
    holds '! grep health-checker /boot/loader/entries/*'
    grub_boot 3 reboot
    grub_fell_back_from 3
    grub_install 4
    grub_boot 4 passed
    grub_was_on_trial
}

# The hook for transactional systems, in a menu with SUSE's layout whose entries only speak.
# Debian's GRUB has no btrfs-mount-subvol, so the files lie where that would have mounted them.
scenario_grub_snapshot_hook() {
    local snapshot=.snapshots/1/snapshot
    grub_machine bios
    grub_script /usr/bin/transactional-update
    GRUB_FS=btrfs PATH=$PWD/disk/usr/bin:$PATH "$top/early-boot/grub-snapshots" >hook.cfg
    grub_in_boot "mkdir -p usr/lib/healthbox var/lib/misc $snapshot/boot/grub2
        touch usr/lib/healthbox/reboot-if-stuck
        echo LAST_WORKING_SNAPSHOT=@/$snapshot >var/lib/misc/health-check.state
        cat '$here/grub/snapshot.cfg' '$PWD/hook.cfg' | tee grub/grub.cfg >$snapshot/boot/grub2/grub.cfg
        printf '%s\n' '# GRUB Environment Block' health_checker_flag=armed | cat - grub/grubenv |
            sed 3d | head -c 1024 >grubenv && mv grubenv grub/"

    start_qemu
    await 'automatically'
    type_keys '^\r'
    grub_says 'booted other'
    not_logged 'rig: .*='
    for _ in 1 2; do
        start_qemu
        grub_says 'booted default' health-checker.try=snapshot panic=10
    done
    start_qemu
    grub_says 'booted default' "rootflags=subvol=/@/$snapshot" health-checker.fallback=snapshot
    not_logged 'rig: panic='
}

grub_says() {
    local line
    await 'rig: booted (default|other)'
    grub_cut_power
    for line; do logged "rig: $line"; done
}

# The admin is in charge

scenario_grub_admin_chooses() {
    grub_machine bios
    sed -i s/GRUB_TIMEOUT=0/GRUB_TIMEOUT=3/ disk/etc/default/grub
    echo GRUB_DISABLE_SUBMENU=true >>disk/etc/default/grub
    grub_update sound
    holds 'touch /etc/broken-1 && grub-reboot 2'
    grub_boot 1 reported
    grub_was_left_alone
    power_off
    start_qemu
    await 'on trial.*automatically'
    # Up from our entry, past kernel 1's recovery mode.
    type_keys '^^\r'
    grub_ends 1 reported
    grub_was_left_alone
    holds 'rm /etc/broken-1 && echo GRUB_DEFAULT=2 >>/etc/default/grub && update-grub'
    grub_boot 1 passed
    grub_was_left_alone
    # None of that has spent the update's one try.
    holds '! grep health_checker_try /boot/grub/health-checker.env'
}

scenario_grub_our_files_are_damaged() {
    grub_updated_machine
    grub_in_boot 'truncate -s 900 grub/health-checker.cfg'
    grub_boot 2 passed
    grub_was_left_alone
}

scenario_grub_counter_is_missing() {
    grub_updated_machine
    grub_in_boot 'rm grub/health-checker.env'
    grub_boot 2 passed
    grub_was_left_alone
}

grub_update_without_us() {
    grub_machine bios
    touch disk/etc/broken-2
    grub_kernel 2 sound
    grub_boot 1 passed
    holds 'test -e /boot/grub/health-checker.cfg'
    holds "$1"
    grub_install 2
    holds '! ls /boot/grub /etc/apt/apt.conf.d | grep -E "health-checker|custom.cfg"'
    power_off
    power_on
    shows 'systemctl is-system-running --wait; cat /proc/cmdline' '^running$' '7\.0\.2-rig'
    grub_was_left_alone
}

scenario_grub_unit_disabled() {
    grub_update_without_us 'systemctl disable health-checker.service'
}

scenario_grub_package_removed() {
    grub_update_without_us 'dpkg -r healthbox-boot'
}

# It was not there to clean up at shutdown.
scenario_grub_unit_disabled_offline() {
    grub_updated_machine
    in_root disk systemctl -q disable health-checker.service
    power_on
    shows 'systemctl is-system-running --wait' '^running$'
    holds '! ls /boot/grub | grep -E "health-checker|custom.cfg"'
}
