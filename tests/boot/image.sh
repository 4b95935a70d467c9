# shellcheck shell=bash
# shellcheck disable=SC2154  # $here, $cache, $release and $debs come from the caller.
# Builds the guests' disks: a cached Debian root, with our packages and guest/ on top.

readonly PACKAGES=systemd,systemd-sysv,systemd-boot,systemd-boot-efi,udev,dbus,mount,kmod,btrfs-progs,grub-common,nginx-light,mawk,busybox-static,tiny-initramfs,linux-image-cloud-amd64
readonly MODULES=(virtio_pci virtio_blk virtio_console btrfs efivarfs vfat nls_cp437 nls_ascii)

# Under software emulation each process that a boot starts is dear, so guests do without these.
readonly NEEDLESS_UNITS=(
    console-getty.service dev-hugepages.mount dev-mqueue.mount dpkg-db-backup.timer fstrim.timer
    getty.target grub{,2}-common.service kmod-static-nodes.service ldconfig.service modprobe@.service
    proc-sys-fs-binfmt_misc.automount sys-fs-fuse-connections.mount sys-kernel-{config,debug,tracing}.mount
    systemd-{binfmt,boot-random-seed,boot-system-token,boot-update,firstboot,hwdb-update}.service
    systemd-{journal-catalog-update,journal-flush,machine-id-commit,modules-load,pstore,random-seed}.service
    systemd-{sysctl,sysusers,tmpfiles-setup,tmpfiles-setup-dev,tmpfiles-setup-dev-early}.service
    systemd-{udev-load-credentials,update-done,update-utmp,update-utmp-runlevel,user-sessions}.service
)

# cached NAME RECIPE COMMAND...: sets $cached to a directory that "COMMAND... DIRECTORY" has filled.
# It is built once for each text of RECIPE, and never changes after that, so runs may share it.
cached() {
    local digest
    digest=$(sha256sum <<<"$2")
    cached=$cache/$1-${digest:0:12}
    [[ -d $cached ]] && return
    mkdir -p "$cache"
    (
        flock 9
        [[ -d $cached ]] && exit
        rm -rf --one-file-system "$cached.new"
        mkdir "$cached.new"
        "${@:3}" "$cached.new"
        mv "$cached.new" "$cached"
    ) 9>"$cached.lock"
}

# debian_root RELEASE PACKAGES DIRECTORY [MMDEBSTRAP-OPTION...]
debian_root() {
    # A mirror's copy of the testing release may be past its date.
    mmdebstrap --quiet --variant=essential --include="$2" --aptopt='Acquire::Check-Valid-Until "false"' \
        --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
        "${@:4}" "$1" "$3"
}

# Sets $debian to a directory with the release's root/, vmlinuz and initrd.
bootstrap() {
    cached "$release" "$(declare -p PACKAGES MODULES; declare -f make_initrd; cat "$here/initrd-init")" make_debian
    debian=$cached
    echo "$release, systemd $(chroot "$debian/root" dpkg-query -W -f "\${Version}" systemd)"
}

make_debian() {
    debian_root "$release" "$PACKAGES" "$1/root"
    mv "$1"/root/boot/vmlinuz-* "$1/vmlinuz"
    make_initrd "$1/root" "$here/initrd-init" "${MODULES[@]}" >"$1/initrd"
    rm -rf "$1"/root/usr/lib/modules/*/kernel "$1"/root/boot/initrd.img-*
}

# make_initrd ROOT INIT MODULE...: prints an initrd with busybox, and with what ROOT/initrd holds.
make_initrd() {
    local root=$1 tree=$1/initrd n=10 module
    mkdir -p "$tree"/{bin,dev,modules,proc,root}
    cp "$(find "$root/usr" -name busybox -type f -perm -u+x -print -quit)" "$tree/bin/"
    cp "$2" "$tree/init"
    for module in $(chroot "$root" modprobe -S "$(ls "$root/usr/lib/modules")" --show-depends -a "${@:3}" |
        awk '$1 == "insmod" && !/crc32c-intel/ && !seen[$2]++ { print $2 }'); do
        xz -dcf "$root$module" >"$tree/modules/$n.ko"
        n=$((n + 1))
    done
    chroot "$root" sh -c 'cd /initrd && find . | busybox cpio -o -H newc' 2>/dev/null
    rm -r "$tree"
}

# Installs the system into the directory $1.
install_system() {
    local root=$1
    cp -a "$debian/root/." "$root"
    make_guest "$root"
    install_product "$root"
    in_root "$root" systemctl -q disable nginx.service
    mkdir -p "$root"/{.snapshots,efi,boot/efi,boot/grub}
    ln -s grub-editenv "$root/usr/bin/grub2-editenv" # As openSUSE names it.
    chroot "$root" grub-editenv /boot/grub/grubenv create
}

# Installs and enables the product in the root $1, the way an admin would.
install_product() {
    cp "$debs"/healthbox_*_amd64.deb "$debs"/healthbox-boot_*.deb "$1/tmp"
    in_root "$1" sh -c 'dpkg -i /tmp/*.deb && rm /tmp/*.deb' >/dev/null
    in_root "$1" systemctl -q enable health-checker.service
}

# Gives the Debian root $1 the rig's agent, and trims its boot.
make_guest() {
    local root=$1 unit
    cp -r "$here/guest/." "$root"
    in_root "$root" systemctl -q enable rig-agent.service
    in_root "$root" systemctl -q set-default multi-user.target
    for unit in "${NEEDLESS_UNITS[@]}"; do ln -sf /dev/null "$root/etc/systemd/system/$unit"; done
    find "$root"/usr/lib/systemd/system-generators -type f ! -name '*-fstab-*' ! -name '*-bless-boot-*' -delete
    find "$root"/usr/lib/udev/rules.d -type f ! -name 99-systemd.rules -delete
    tr -d - </proc/sys/kernel/random/uuid >"$root/etc/machine-id"
    echo guest >"$root/etc/hostname"
}

# Makes root.img as openSUSE lays it out: snapshot 1 is the default, and /var lies outside it.
make_btrfs() {
    local root
    root=$(snapshot 1)
    truncate -s 1G root.img
    mkfs.btrfs -q -m single root.img >/dev/null
    mount_root
    btrfs -q subvolume create disk/@
    btrfs -q subvolume create disk/@/.snapshots
    mkdir "${root%/*}"
    btrfs -q subvolume create "$root"
    btrfs -q subvolume set-default "$root"
    install_system "$root"
    echo '/dev/vda /.snapshots btrfs subvol=/@/.snapshots 0 0' >"$root/etc/fstab"
    split_off /var
}

# Moves a directory of snapshot 1 into a subvolume of its own.
split_off() {
    local root
    root=$(snapshot 1)
    mkdir -p "disk/@${1%/*}"
    btrfs -q subvolume create "disk/@$1"
    cp -a --reflink "$root$1/." "disk/@$1"
    find "$root$1" -mindepth 1 -delete
    echo "/dev/vda $1 btrfs subvol=/@$1 0 0" >>"$root/etc/fstab"
}

like_opensuse() {
    local directory
    for directory in /home /opt /root /srv /usr/local /boot/grub; do split_off "$directory"; done
}

make_ext4() {
    truncate -s 1G root.img
    mkfs.ext4 -q root.img
    mount_root
    install_system disk
}

# Makes esp.img, with systemd-boot and no entry, and the firmware's variable store.
make_esp() {
    local loaders=("$debian"/root/usr/lib/systemd/boot/efi/systemd-bootx64.efi*)
    truncate -s 130M esp.img
    echo 'start=1MiB, size=128MiB, type=uefi' | sfdisk -q --label gpt esp.img
    mformat -i "$ESP" -F -T $((128 * 2048)) -h 64 -s 32 ::
    mmd -i "$ESP" EFI EFI/BOOT EFI/Linux loader loader/entries
    esp_write EFI/BOOT/BOOTX64.EFI <"${loaders[0]}"
    esp_write vmlinuz <"$debian/vmlinuz"
    esp_write initrd <"$debian/initrd"
    echo 'timeout 0' | esp_write loader/loader.conf
    cp "$OVMF/OVMF_VARS_4M.fd" vars.fd
    echo '/dev/vdb1 /boot/efi vfat umask=0077 0 0' >>"$(snapshot 1)/etc/fstab"
}

# The host reaches the ESP with mtools, so its kernel needs no vfat.
readonly ESP=esp.img@@1M
esp_write() { mcopy -i "$ESP" -o - "::$1"; }

# Where snapshot $1 is while the machine is off.
snapshot() { echo "disk/@/.snapshots/$1/snapshot"; }

mount_root() {
    local options=loop
    [[ $(blkid -p -o value -s TYPE root.img) == btrfs ]] && options+=,subvolid=5
    mkdir -p disk
    mount -o "$options" root.img disk
}

# in_root ROOT COMMAND...
in_root() { unshare --mount --pid --fork --root="$1" --mount-proc -- "${@:2}"; }
