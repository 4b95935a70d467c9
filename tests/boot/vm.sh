# shellcheck shell=bash
# Boots the machine in the current directory, and talks to it.
#
# While a machine is off, its root file system is mounted on disk/. Each boot is a new QEMU, whose
# console goes to console.N; the agent in the guest is on descriptors 3 and 4.

readonly OVMF=/usr/share/OVMF
readonly BOOT_LIMIT=${BOOT_LIMIT:-400}
readonly CMDLINE='root=/dev/vda console=ttyS0 quiet panic=-1 mitigations=off nokaslr norandmaps audit=0 no_timer_check cryptomgr.notests init_on_alloc=0 lsm=capability systemd.show_status=no'

boots=0 qemu=
# More words for the kernel's command line.
options=
# QEMU arguments for a machine that brings its own disks and loader. The rig then mounts nothing.
own_disks=()
# More QEMU arguments. A later -m or -cpu wins.
qemu_options=()

fail() {
    echo "$*" >&2
    exit 1
}

power_on() {
    start_qemu
    answer || fail "boot $boots: the guest did not come up"
}

start_qemu() {
    local disks=(-drive 'if=none,id=root,format=raw,cache=unsafe,file=root.img' -device 'virtio-blk-pci,drive=root')
    if ((${#own_disks[@]})); then
        disks=("${own_disks[@]}")
    elif [[ -e esp.img ]]; then
        disks+=(-drive "if=pflash,format=raw,readonly=on,file=$OVMF/OVMF_CODE_4M.fd"
            -drive 'if=pflash,format=raw,file=vars.fd'
            -drive 'if=none,id=esp,format=raw,cache=unsafe,file=esp.img'
            -device 'virtio-blk-pci,drive=esp,bootindex=0')
    else
        # Like openSUSE's legacy GRUB, this boots the default subvolume and reports no entry.
        disks+=(-kernel "$debian/vmlinuz" -initrd "$debian/initrd"
            -append "$CMDLINE rig_type=$(findmnt -no FSTYPE disk) $options")
    fi
    if mountpoint -q disk; then umount disk; fi
    console=console.$((++boots))
    rm -f to-guest from-guest serial.in
    mkfifo to-guest from-guest serial.in
    : >"$console"
    ln -sf "$console" serial.out
    timeout --foreground "$BOOT_LIMIT" qemu-system-x86_64 -nodefaults -display none -nic none -no-reboot \
        -machine q35,smm=off,sata=off,i8042=off -accel tcg -cpu qemu64,-cx16 -m 512 \
        "${disks[@]}" "${qemu_options[@]}" -serial pipe:serial \
        -chardev stdio,id=agent,signal=off -device virtio-serial-pci,max_ports=2 \
        -device virtserialport,chardev=agent <to-guest >from-guest &
    qemu=$!
    exec 3>to-guest 4<from-guest
}

# Prints the agent's next answer and returns its status, or 255 if the guest went down first.
answer() {
    local line
    while IFS= read -r line <&4; do
        if [[ $line =~ ^(.*)@@\ ([0-9]+)$ ]]; then
            printf %s "${BASH_REMATCH[1]}"
            return "${BASH_REMATCH[2]}"
        fi
        printf '%s\n' "$line"
    done
    return 255
}

# Runs a line of shell in the guest.
guest() {
    (printf '%s\n' "$*" >&3) || return 255 # The subshell takes the SIGPIPE.
    answer
}

# Types on the console. The text may hold the escapes of printf.
type_keys() { printf %b "$1" 1<>serial.in; }

# Waits until the console shows the pattern $1.
await() {
    until grep -aqE -- "$1" "$console"; do
        kill -0 "$qemu" 2>/dev/null || logged "$1"
        sleep 0.2
    done
}

# Waits for QEMU to end, and sets $ending to what the kernel last did.
wait_for_ending() {
    wait "$qemu" || fail "boot $boots: QEMU failed, or ran for more than $BOOT_LIMIT s"
    qemu=
    exec 3>&- 4<&-
    ((${#own_disks[@]})) || mount_root
    case $(grep -a 'reboot: ' "$console") in
        *Restarting*) ending=reboot ;;
        *'Power down'*) ending=poweroff ;;
        *) ending=crash ;;
    esac
}

# Shuts down a machine that stayed up. A reboot that was under way after all would win, and show.
power_off() {
    [[ $qemu ]] || return 0
    guest systemctl start --no-block --job-mode=replace-irreversibly poweroff.target || true
    wait_for_ending
    [[ $ending == poweroff ]] || fail "boot $boots: expected the machine to stay up, got $ending"
}

# boot SNAPSHOT OUTCOME: boots once, and asserts which snapshot ran ("-" on ext4) and how it ended.
#
#   reboot     the machine restarted by itself
#   passed     it is up, and the unit succeeded
#   reported   it is up, the unit failed, and nothing was stopped
#   stopped    it is up, and the plugins were called with "stop"
#   emergency  the same, and the emergency shell runs
boot() {
    power_off
    power_on
    ends "$@"
}

ends() {
    settle
    assert_boot 's|.*rig: root is .*/\.snapshots/\([0-9]*\)/snapshot.*|\1|p' "$@"
    logged 'rig: canary check|canary: another check has failed the boot'
}

# Waits for the boot to come to rest or to end, and sets $outcome.
settle() {
    outcome=$(guest /usr/lib/rig/outcome) || outcome=going-down
    if [[ $outcome == *going-down ]]; then
        wait_for_ending
        outcome=$ending
    fi
}

# assert_boot SED-SCRIPT SYSTEM OUTCOME. The script finds on the console which system ran.
assert_boot() {
    local ran
    ran=$(sed -n "$1" "$console")
    echo "boot $boots: ${ran:=-} $outcome"
    [[ "$ran $outcome" == "$2 $3" ]] || fail "boot $boots: expected \"$2 $3\", got \"$ran $outcome\""
    not_logged 'ordering cycle'
}

logged() { grep -aqE -- "$1" "$console" || fail "boot $boots: the log lacks: $1"; }
not_logged() { ! grep -aE -- "$1" "$console" || fail "boot $boots: the log has: $1"; }

# shows COMMAND PATTERN...: the guest's answer to COMMAND matches each PATTERN, in any letter case.
shows() {
    local output pattern
    output=$(guest "$1") || true
    printf '$ %s\n%s\n' "$1" "$output"
    for pattern in "${@:2}"; do
        grep -qiE -- "$pattern" <<<"$output" || fail "boot $boots: \"$1\" does not show: $pattern"
    done
}

holds() { guest "$1" || fail "boot $boots: does not hold: $1"; }
