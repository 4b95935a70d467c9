#!/bin/bash
# dracut module. With systemd, an initrd waits for its root for ever, and rd.timeout= would also
# cut a passphrase prompt short. Without systemd, the loader's options are enough.
# shellcheck disable=SC2154 # dracut sets the variables.

check() { return 0; }

install() {
    local unit=health-checker-stuck.service directory target
    dracut_module_included systemd || return 0
    inst_multiple sleep systemctl
    inst_script /usr/lib/healthbox/reboot-if-stuck
    for directory in "$systemdsystemunitdir" "$systemdsystemconfdir"; do
        [[ -e $dracutsysrootdir$directory/$unit ]] && inst_simple "$directory/$unit"
    done
    for target in initrd.target emergency.target; do
        systemctl --quiet --root "$initdir" add-wants "$target" "$unit"
    done
}
