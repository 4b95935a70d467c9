# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154  # $options and $ending belong to the rig.
# One function a scenario. "machine" and "update" are in rig.sh; "boot" and the assertions in vm.sh.

readonly MOTD=/run/motd.d/health-checker
readonly ENTRIES=/boot/efi/loader/entries
readonly LEGACY_STATE=/var/lib/misc/health-check.state
readonly RELEASED=c08a644

# Saves two boots where the number of tries is not the point.
one_try() { put 1 /etc/kernel/tries 1; }

pin_in_loader_conf() { echo "default debian-$1.conf" | esp_write loader/loader.conf; }

snapshot_command() { echo "mkdir /.snapshots/$1 && btrfs -q subvolume snapshot / /.snapshots/$1/snapshot"; }

# Installs snapshot $1 and its entry while the guest runs.
update_in_guest() {
    holds "$(snapshot_command "$1")"
    holds "printf '$(entry_text "$1" | sed -z 's/\n/\\n/g')' >$ENTRIES/debian-$1+3.conf"
}

three_tries_then_back_for_good() {
    boot 2 reboot
    boot 2 reboot
    boot 2 reboot
    boot 1 passed
    shows "cat $MOTD" canary
    shows 'health-checker status' canary
    boot 1 passed
}

rolled_back_under_our_pin() {
    machine bls
    one_try
    update 2 broken
    pin_in_loader_conf 2
    boot 2 reboot
    boot 1 passed
}

# systemd-boot

scenario_good_update() {
    machine bls
    update 2
    boot 2 passed
    holds "test -e $ENTRIES/debian-2.conf"
    holds "test ! -e $MOTD"
}

scenario_installed_but_not_enabled() {
    machine bls
    update 2 broken
    in_root "$(snapshot 2)" systemctl -q disable health-checker.service
    power_on
    shows 'systemctl is-system-running --wait' '^running$'
    holds "test -e $ENTRIES/debian-2.conf"
    not_logged 'rig: canary'
}

scenario_bad_update() {
    machine bls
    update 2 broken
    three_tries_then_back_for_good
    holds "test -e $ENTRIES/debian-2+0-3.conf"
}

scenario_bad_update_pinned_by_variable() {
    machine bls
    boot 1 passed
    update_in_guest 2
    holds 'touch /.snapshots/2/snapshot/etc/broken && bootctl set-default debian-2.conf'
    three_tries_then_back_for_good
}

scenario_bad_update_pinned_by_loader_conf() {
    machine bls
    update 2 broken
    pin_in_loader_conf 2
    three_tries_then_back_for_good
}

scenario_bad_update_then_good_update() {
    rolled_back_under_our_pin
    update_in_guest 3
    holds 'echo default debian-3.conf >/boot/efi/loader/loader.conf'
    boot 3 passed
    holds "test -e $ENTRIES/debian-3.conf && test ! -e /boot/efi/loader/health-checker.pin"
}

scenario_bad_update_uki() {
    machine uki
    update 2 broken
    three_tries_then_back_for_good
}

scenario_bad_update_uncounted() {
    machine bls
    put 1 /etc/kernel/tries 2
    update 2 broken
    mren -i "$ESP" loader/entries/debian-2+2.conf debian-2.conf
    boot 2 reboot
    boot 2 reboot
    boot 1 passed
    boot 1 passed
}

scenario_bad_update_panics() {
    machine bls
    one_try
    update 2
    rm "$(snapshot 2)/usr/sbin/init"
    start_qemu
    wait_for_ending
    logged 'rig: root is .*/2/snapshot'
    logged 'Kernel panic'
    boot 1 passed
    shows "cat $MOTD" debian-2 'rolled back'
}

# Debian's own way: kernel-install writes the entry, with the tries of /etc/kernel/tries.
scenario_bad_update_then_kernel_install() {
    rolled_back_under_our_pin
    holds "$(snapshot_command 3) && echo '$(entry_options 3)' >/etc/kernel/cmdline"
    holds 'echo layout=bls >/etc/kernel/install.conf && echo debian >/etc/kernel/entry-token'
    holds 'kernel-install add 3 /boot/efi/vmlinuz /boot/efi/initrd'
    holds "test -e $ENTRIES/debian-3+1.conf"
    boot 3 passed
    boot 3 passed
}

# With no /etc/kernel/tries the entry comes without a counter, and our plugin gives it one.
scenario_kernel_install_without_tries() {
    machine bls
    boot 1 passed
    holds "$(snapshot_command 2) && echo '$(entry_options 2)' >/etc/kernel/cmdline"
    holds 'echo layout=bls >/etc/kernel/install.conf && echo debian >/etc/kernel/entry-token'
    holds 'test ! -e /etc/kernel/tries && kernel-install add 2 /boot/efi/vmlinuz /boot/efi/initrd'
    holds "test -e $ENTRIES/debian-2+3.conf"
    boot 2 passed
    holds "test -e $ENTRIES/debian-2.conf"
}

# The entry stays as it is. Only the kernel and the initrd behind it change, which finds another root.
scenario_bad_update_in_place() {
    machine bls
    one_try
    update 2 broken
    mdel -i "$ESP" loader/entries/debian-2+1.conf
    esp_write vmlinuz.old <"$debian/vmlinuz"
    esp_write initrd.old <"$debian/initrd"
    entry_text 1 | sed -E 's/^version 1/version 0/; s/^(linux|initrd) .*/&.old/' | esp_write loader/entries/debian-old.conf
    { cat "$debian/vmlinuz" && echo rebuilt; } | esp_write vmlinuz
    { cat "$debian/initrd" && initrd_for_snapshot 2; } | esp_write initrd
    boot 2 reboot
    boot 1 passed
    boot 1 passed
    shows "cat $MOTD" 'debian-1 is held back'
    holds 'rm /.snapshots/2/snapshot/etc/broken && health-checker retry'
    boot 2 passed
    holds "test -e $ENTRIES/debian-1.conf && test ! -e $MOTD"
}

# An archive to append to the initrd. Its init takes no notice of rootflags=.
initrd_for_snapshot() {
    mkdir "$(snapshot 1)/overlay"
    sed "s|-o \"rw,.*\" /dev/vda|-o subvol=@/.snapshots/$1/snapshot /dev/vda|" "$here/initrd-init" |
        install /dev/stdin "$(snapshot 1)/overlay/init"
    chroot "$(snapshot 1)" sh -c 'cd /overlay && echo init | busybox cpio -o -H newc' 2>/dev/null
}

scenario_bad_update_twin_uki() {
    machine uki
    update 2 broken
    mren -i "$ESP" EFI/Linux/debian-2+3.efi debian-1+3.efi
    three_tries_then_back_for_good
    shows 'ls /boot/efi/EFI/Linux' '^debian-1.efi$' '^debian-1\+0-3.efi$'
}

# Adds an entry that boots snapshot 3 into a shell, and lies between entries 1 and 2.
add_foreign_entry() {
    update 3
    mdel -i "$ESP" loader/entries/debian-3+1.conf
    options=init=/bin/sh entry_text 3 | sed 's/^version 3/version 1.5/' | esp_write loader/entries/installer.conf
}

scenario_bad_update_beside_foreign_entry() {
    machine bls
    one_try
    add_foreign_entry
    update 2 broken
    boot 2 reboot
    boot 1 passed
    boot 1 passed
}

scenario_only_a_foreign_entry_is_left() {
    machine bls
    one_try
    add_foreign_entry
    update 2 broken
    mdel -i "$ESP" loader/entries/debian-1.conf
    boot 2 emergency
    holds '! ls /sys/firmware/efi/efivars/LoaderEntry[DO][en][fe]*'
}

# "systemctl reboot" would wait for logind for longer than its own time-out.
scenario_broken_logind() {
    machine bls
    one_try
    update 2
    put 2 /etc/systemd/system/systemd-logind.service.d/broken.conf '[Service]' ExecStart= ExecStart=false
    boot 2 reboot
    logged 'logind.* failed'
    boot 1 passed
    shows 'health-checker status' 'debian-2 failed.*logind'
}

# The old snapshot has the last release, which finds our state and our pin in mid-recovery.
scenario_rollback_into_the_last_release() {
    machine bls
    one_try
    update 2 broken
    pin_in_loader_conf 2
    cached released "$RELEASED" build_release
    cp "$(snapshot 1)/usr/bin/healthbox" current
    cp "$cached/healthbox" "$(snapshot 1)/usr/bin/"
    boot 2 reboot
    boot 1 passed
    shows 'health-checker --version; health-checker status' ' 0\.1\.0' 'Known-good entry: debian-1' 'rolled back to debian-1'
    not_logged 'damaged|Cannot'
    boot 1 passed
    # And forward again, on what it has written.
    power_off
    cp current "$(snapshot 1)/usr/bin/healthbox"
    boot 1 passed
    shows 'health-checker status' 'Known-good entry: debian-1' 'debian-2 is held back'
}

build_release() {
    mkdir "$1/source"
    git -C "$top" archive "$RELEASED" | tar -x -C "$1/source"
    (cd "$1/source" && CARGO_TARGET_DIR=target cargo build --quiet --locked)
    mv "$1/source/target/debug/healthbox" "$1"
    rm -r "$1/source"
}

scenario_known_good_fails() {
    machine bls
    touch disk/@/var/broken
    boot 1 reboot
    boot 1 emergency
}

scenario_everything_fails() {
    machine bls
    update 2
    touch disk/@/var/broken
    boot 2 reboot
    boot 2 reboot
    boot 2 reboot
    boot 1 reboot
    boot 1 emergency
    shows 'health-checker status' canary innocent
}

falls_back_with_esp_on() {
    machine bls
    sed -i "s|/boot/efi|$1|" "$(snapshot 1)/etc/fstab"
    one_try
    update 2 broken
    pin_in_loader_conf 2
    boot 2 reboot
    boot 1 passed
    holds "mountpoint -q $1"
    boot 1 passed
}

scenario_esp_on_efi() {
    falls_back_with_esp_on /efi
}

scenario_esp_on_boot() {
    falls_back_with_esp_on /boot
}

scenario_read_only_var() {
    machine bls
    sed -i 's|subvol=/@/var|ro,&|' "$(snapshot 1)/etc/fstab"
    update 2 broken
    pin_in_loader_conf 2
    # The loader's counter bounds the tries. Nothing would bound a retry of the old entry.
    boot 2 reboot
    boot 2 reboot
    boot 2 reboot
    boot 1 passed
    holds '! touch /var/x && touch /etc/broken'
    boot 1 reported
}

scenario_read_only_root() {
    machine bls
    like_opensuse
    mkdir -p "$(snapshot 1)"/{'mnt/with space',mnt/absent,mnt/manual}
    printf '%s\n' '/dev/vda / btrfs ro,subvol=/@/.snapshots/1/snapshot 0 0' \
        '/dev/vda /mnt/with\040space btrfs subvol=/@/srv 0 0' \
        '/dev/vda /mnt/absent btrfs subvol=/@/absent,nofail 0 0' \
        '/dev/vda /mnt/manual btrfs subvol=/@/srv,noauto 0 0' >>"$(snapshot 1)/etc/fstab"
    one_try
    update 2 broken
    sed -i 's|/1/snapshot|/2/snapshot|' "$(snapshot 2)/etc/fstab"
    btrfs property set -ts "$(snapshot 1)" ro true
    btrfs property set -ts "$(snapshot 2)" ro true
    boot 2 reboot
    boot 1 passed
    holds '! touch /etc/x'
}

scenario_hung_plugin() {
    machine bls
    one_try
    update 2
    put 2 /usr/libexec/health-checker/a-hang '#!/bin/sh' "trap '' TERM" 'sleep 999 &' 'sleep 999'
    put 2 /etc/health-checker.conf.d/hang.conf '[Check a-hang]' Timeout=5s
    boot 2 reboot
    logged 'a-hang check" failed'
    boot 1 passed
    shows "cat $MOTD" a-hang
}

scenario_reboot_disabled() {
    machine bls
    options=health-checker-reboot=disabled
    update 2 broken
    boot 2 reported
    holds "test -e $ENTRIES/debian-2+2-1.conf"
    shows "cat $MOTD" canary
}

scenario_admin_picks_an_entry() {
    machine bls
    update 2
    boot 2 passed
    holds 'touch /.snapshots/1/snapshot/etc/broken && bootctl set-oneshot debian-1.conf'
    boot 1 reported
    boot 2 passed
}

scenario_poweroff_during_checks() {
    machine bls
    update 2
    put 2 /usr/libexec/health-checker/slow '#!/bin/sh' '[ -e /var/quick ] && exit' 'touch /run/slow /var/quick' 'sleep 999'
    power_on
    holds 'until [ -e /run/slow ]; do sleep 1; done'
    guest systemctl poweroff || true
    ends 2 poweroff
    not_logged 'check" failed|canary stop'
    mdir -b -i "$ESP" loader/entries/debian-2+2-1.conf
    boot 2 passed
    holds "test ! -e $MOTD"
}

scenario_failure_after_soft_reboot() {
    machine bls
    update 2
    boot 2 passed
    guest 'touch /run/broken; systemctl soft-reboot' || true
    wait_for_ending
    [[ $ending == reboot ]] || fail "expected a full reboot, got $ending"
    logged 'canary check" failed'
    boot 2 passed
    holds "test -e $ENTRIES/debian-2.conf"
}

scenario_failure_on_a_running_machine() {
    machine bls
    boot 1 passed
    holds 'touch /etc/broken; health-checker; test $? = 1'
    holds 'health-checker --boot; test $? = 1'
    holds '! systemctl restart health-checker.service'
    ends 1 reported
}

scenario_ordered_after_cloud_final() {
    machine bls
    update 2
    put 2 /etc/systemd/system/cloud-final.service '[Unit]' After=multi-user.target \
        '[Service]' Type=oneshot RemainAfterExit=yes ExecStart=true '[Install]' WantedBy=multi-user.target
    enable_unit 2 cloud-final.service
    put 2 /etc/systemd/system/health-checker.service.d/late.conf '[Unit]' After=cloud-final.service
    boot 2 passed
    holds "systemctl is-active cloud-final.service && test -e $ENTRIES/debian-2.conf"
}

# Declared checks, and what the machine tells

machine_with_nginx() {
    machine bls
    enable_unit 1 nginx.service
    put 1 /etc/health-checker.conf.d/nginx.conf '[Check nginx]' Probe=http://127.0.0.1/
    put 1 /etc/health-checker.conf '[Boot]' MetricsFile=/var/metrics.prom \
        'OnFailure=cat >>/var/failures.json' 'OnSuccess=cat >>/var/successes.json'
}

scenario_nginx_broken() {
    machine_with_nginx
    one_try
    update 2
    put 2 /etc/nginx/conf.d/typo.conf 'no_such_directive on;'
    boot 2 reboot
    boot 1 passed
    shows 'health-checker status' 'debian-2 failed.*nginx' 'rolled back to debian-1'
    shows "cat $MOTD" 'debian-2 failed.*nginx' 'rolled back to debian-1'
    shows 'cat /var/failures.json' '"rollback":\{"from":"debian-2","to":"debian-1","failed":\[\{"name":"nginx"'
    shows 'cat /var/metrics.prom' '^health_checker_rolled_back 1$' '^health_checker_rollback_cause.*check="nginx".* 1$'
}

scenario_nginx_slow() {
    machine_with_nginx
    update 2
    # Half as long again as the default Wait=.
    put 2 /etc/systemd/system/nginx.service.d/slow.conf '[Service]' 'ExecStartPre=sleep 90' TimeoutStartSec=infinity
    power_on
    holds 'until systemctl show -P StatusText health-checker.service | grep nginx; do sleep 10; done'
    ends 2 passed
    holds "test -e $ENTRIES/debian-2.conf && test ! -e $MOTD"
    holds 'test -s /var/successes.json && test ! -e /var/failures.json'
}

# Without a BLS loader

scenario_legacy_rollback() {
    machine legacy
    update 2 broken
    boot 2 reboot
    logged "Machine didn't come up correctly, do a rollback"
    boot 1 passed
    shows "cat $MOTD" canary
    shows "cat $LEGACY_STATE" '^LAST_WORKING_BTRFS_ID=[0-9]+$' '^LAST_WORKING_SNAPSHOT=@/.snapshots/1/snapshot$'
    holds 'grub-editenv - set health_checker_flag=1'
    update 3
    boot 3 passed
    shows "cat $LEGACY_STATE" '^LAST_WORKING_SNAPSHOT=@/.snapshots/3/snapshot$'
    shows 'grub-editenv - list' '^health_checker_flag=0$'
}

scenario_legacy_everything_fails() {
    machine legacy
    update 2
    touch disk/@/var/broken
    boot 2 reboot
    boot 1 reboot
    boot 1 stopped
}

# Only openSUSE's checker has ever run here, and the root and /.snapshots are read-only.
scenario_legacy_switched_from_opensuse() {
    new_machine legacy
    mkdir -p disk/@/var/lib/misc
    printf '%s\n' "LAST_WORKING_BTRFS_ID=$(btrfs inspect-internal rootid "$(snapshot 1)")" \
        LAST_WORKING_SNAPSHOT=@/.snapshots/1/snapshot >"disk/@$LEGACY_STATE"
    sed -i 's|subvol=/@/.snapshots|ro,&|' "$(snapshot 1)/etc/fstab"
    update 2 broken
    btrfs property set -ts "$(snapshot 1)" ro true
    btrfs property set -ts "$(snapshot 2)" ro true
    boot 2 reboot
    boot 1 passed
}

scenario_legacy_pinned_on_command_line() {
    machine legacy
    update 2 broken
    options=rootflags=subvol=@/.snapshots/2/snapshot
    boot 2 reboot
    not_logged 'do a rollback'
    boot 2 stopped
    holds "test -s $MOTD && ! grep -i 'rolled back' $MOTD"
}

scenario_ext4() {
    machine ext4
    touch disk/etc/broken
    boot - reboot
    boot - stopped
}
