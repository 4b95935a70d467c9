# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154  # The rig's variables.
# Builds the disks of guests with a real GRUB: root.img is the root file system, and boot.img has
# GRUB, an ESP and /boot. All that does not depend on our packages is cached.

readonly GRUB_PACKAGES=systemd,systemd-sysv,udev,dbus,mount,kmod,apt,mawk,cpio,busybox,e2fsprogs,btrfs-progs,lvm2,grub2-common,grub-pc-bin,grub-efi-amd64-bin,initramfs-tools,cryptsetup-initramfs,systemd-cryptsetup,dracut-core,linux-image-cloud-amd64
# The kernel is not quiet, so the console shows its command line. Only the product may add panic=.
readonly GRUB_OPTIONS="console=ttyS0 fsck.mode=skip ${CMDLINE#*panic=-1 }"
readonly GRUB_LUKS_UUID=5ec2e7ed-0000-4000-8000-000000000001

# Sets $grub_base to a directory with the root/ of release $1, its vmlinuz, and two initrds.
grub_bootstrap() {
    cached "grub-$1" "$GRUB_PACKAGES $(declare -f grub_make_base grub_mkinitramfs)" grub_make_base "$1"
    grub_base=$cached
}

grub_make_base() {
    local root=$2/root
    # shellcheck disable=SC2016  # mmdebstrap runs the hook.
    INITRD=No debian_root "$1" "$GRUB_PACKAGES" "$root" --setup-hook='mkdir -p "$1/etc/initramfs-tools/conf.d"
        printf "%s\n" MODULES=list BUSYBOX=y COMPRESS=gzip COMPRESSLEVEL=1 RESUME=none >"$1/etc/initramfs-tools/conf.d/rig"'
    mv "$root"/boot/vmlinuz-* "$2/vmlinuz"
    printf '%s\n' virtio_pci virtio_blk virtio_console >"$root/etc/initramfs-tools/modules"
    grub_mkinitramfs "$root" >"$2/initrd-luks"
    chmod -x "$root"/usr/share/initramfs-tools/{hooks,scripts/*}/{*crypt*,btrfs,lvm2,dmsetup,thin*} 2>/dev/null || true
    grub_mkinitramfs "$root" >"$2/initrd"
    rm -f "$root"/boot/{initr,System.map,config}* "$root"/{vmlinuz,initrd.img}*
}

# Uncompressed, as unpacking is slow under emulation.
grub_mkinitramfs() {
    # shellcheck disable=SC2016
    grub_in_root "$1" 'mkinitramfs -o /tmp/initrd "$(ls /usr/lib/modules)" >&2 &&
        unmkinitramfs /tmp/initrd /tmp/tree && cd /tmp/tree && for part in early* main; do
            if [ -d "$part" ]; then cp -a "$part/." . && rm -r "$part"; fi
        done && rm -f usr/lib/udev/hwdb.bin && find . | cpio --quiet -o -H newc && rm -r /tmp/initrd /tmp/tree'
}

grub_in_root() { in_root "$1" sh -ec "$2"; }

# grub_kernel N [FAULT]: makes the package of kernel 7.0.N, and leaves it in the guest's
# /var/cache/rig. All have the same real kernel. The initrd is built here, as that takes minutes
# under emulation; the package runs the distribution's other hooks as a real one does.
#
#   panic       the initrd is no archive, so the kernel finds no root and panics
#   unloadable  GRUB cannot load the kernel
#   no-disk     the initrd cannot load the disk's driver
grub_kernel() {
    local version=7.0.$1-rig script
    local kernel=package/boot/vmlinuz-$version initrd=package/boot/initrd.img-$version
    mkdir -p package/{DEBIAN,boot} extra/etc/modprobe.d disk/var/cache/rig
    cp "$grub_base/vmlinuz" "$kernel"
    echo "$version" >extra/version
    if [[ ${2-} == no-disk ]]; then echo 'install virtio_blk /bin/false' >extra/etc/modprobe.d/rig.conf; fi
    if [[ $grub_kind == luks ]]; then
        mkdir extra/cryptroot
        echo 'root /dev/vda none luks' >extra/cryptroot/crypttab
    fi
    cp "$grub_initrd" "$initrd"
    truncate -s %512 "$initrd"
    (cd extra && find . -mindepth 1 | cpio --quiet -o -H newc) >>"$initrd"
    case ${2-} in
        panic) echo "$version" >"$initrd" ;;
        unloadable) truncate -s 100 "$kernel" ;;
    esac
    printf '%s\n' "Package: linux-image-$version" 'Version: 1' 'Architecture: amd64' \
        'Maintainer: healthbox maintainers <maintainers@healthbox.example>' 'Description: test kernel' \
        >package/DEBIAN/control
    for script in postinst postrm; do
        printf '%s\n' '#!/bin/sh' "DEB_MAINT_PARAMS=\"\$*\" INITRD=No run-parts --report --exit-on-error \
--arg=$version --arg=/boot/vmlinuz-$version /etc/kernel/$script.d" |
            install /dev/stdin "package/DEBIAN/$script"
    done
    dpkg-deb -Znone --build package "disk/var/cache/rig/$1.deb" >/dev/null
    rm -r package extra
}

# Has dracut build the initrd of the next kernels, with the module that our package installs.
grub_use_dracut() {
    local omit='btrfs lvm i18n hwdb qemu terminfo virtfs virtiofs resume kernel-modules-extra' drivers=virtio_blk
    if [[ $grub_kind == luks ]]; then drivers+=' dm_crypt xts aes_generic'; else omit+=' crypt dm systemd-cryptsetup'; fi
    cp -a "$grub_base/root" builder
    install_product builder
    grub_in_root builder "mount -t tmpfs dev /dev && mknod /dev/null c 1 3 && ln -s /proc/self/fd /dev/fd
        dracut --quiet --no-hostonly --no-compress --no-early-microcode --nostrip --omit '$omit' \
            --drivers '$drivers' --force-drivers 'virtio_pci virtio_console' /initrd \$(ls /usr/lib/modules)"
    mv builder/initrd dracut.img
    rm -rf --one-file-system builder
    grub_initrd=$PWD/dracut.img
}

# Makes the directory $1 a machine of the kind $grub_kind, with GRUB and kernel 1 but without our packages.
grub_make_machine() {
    run_in "$1" grub_install_machine
    ((status == 0)) || fail "GRUB could not be installed: see $1"
}

grub_install_machine() {
    truncate -s 1500M root.img
    mkfs.ext4 -q -E lazy_itable_init=0 root.img
    mount_root
    cp -a "$grub_base/root/." disk
    make_guest disk
    cp -r "$here/grub/guest/." disk
    grub_configure
    grub_kernel 1

    truncate -s 600M boot.img
    printf '%s\n' 'size=1MiB, type=21686148-6449-6E6F-744E-656564454649' 'size=16MiB, type=uefi' 'type=linux' |
        sfdisk -q --label gpt boot.img
    if [[ $grub_kind == uefi ]]; then mformat -i boot.img@@2M -T $((16 * 2048)) -h 64 -s 32 ::; fi
    grub_attach
    own_disks+=(-kernel "$grub_base/vmlinuz" -initrd "$grub_base/initrd" -append "$GRUB_OPTIONS root=/dev/vda")
    power_on
    holds "systemctl is-system-running --wait; /usr/lib/rig/install-grub $grub_kind"
}

grub_configure() {
    local rules=usr/lib/udev/rules.d root=
    if [[ $grub_kind == luks ]]; then root="root=/dev/mapper/root rd.luks.name=$GRUB_LUKS_UUID=root"; fi
    printf '%s\n' GRUB_DISTRIBUTOR=Debian GRUB_TIMEOUT=0 GRUB_TERMINAL=serial \
        'GRUB_SERIAL_COMMAND="serial --speed=115200"' "GRUB_CMDLINE_LINUX=\"$GRUB_OPTIONS $root\"" >disk/etc/default/grub
    rm -f disk/etc/grub.d/{05_debian_theme,20_linux_xen,30_*}
    printf '%s\n' '/dev/root / ext4 rw 0 0' 'none /srv rigfs defaults 0 0' >disk/etc/fstab
    find disk/etc/systemd/system \( -name 'lvm2-*' -o -name 'e2scrub*' -o -name 'apt-daily*' -o -name 'blk-avail*' \
        -o -name 'dm-event*' \) -delete
    if [[ $grub_kind == lvm || $grub_kind == luks ]]; then
        cp "$grub_base/root/$rules"/{*-dm*,*-lvm*,60-persistent-storage}.rules "disk/$rules"
    fi
    if [[ $grub_kind == blscfg ]]; then grub_configure_like_fedora; fi
}

# The menu is read from entry files at boot, kernel-install writes those, and saved_entry names the newest.
grub_configure_like_fedora() {
    echo GRUB_DEFAULT=saved >>disk/etc/default/grub
    rm disk/etc/kernel/post{inst,rm}.d/* disk/usr/lib/kernel/install.d/5[01]-*
    printf '%s\n' BOOT_ROOT=/boot layout=bls >disk/etc/kernel/install.conf
    grub_script /etc/grub.d/10_linux 'echo insmod blsuki' 'echo blscfg'
    # shellcheck disable=SC2016
    grub_script /etc/kernel/postinst.d/kernel-install 'exec kernel-install add "$1" "$2" "/boot/initrd.img-$1"'
    # shellcheck disable=SC2016
    grub_script /etc/kernel/install.d/95-default.install \
        '[ "$1" != add ] || grub-editenv - set "saved_entry=$KERNEL_INSTALL_ENTRY_TOKEN-$2"'
}

grub_script() { printf '%s\n' '#!/bin/sh' "${@:2}" | install -D /dev/stdin "disk$1"; }

grub_attach() {
    own_disks=(-drive 'if=none,id=root,format=raw,cache=unsafe,file=root.img' -device 'virtio-blk-pci,drive=root'
        -drive 'if=none,id=boot,format=raw,cache=unsafe,file=boot.img' -device 'virtio-blk-pci,drive=boot,bootindex=1')
}

# Sets $grub_kind, and what follows from it.
grub_select() {
    grub_kind=$1 grub_release=$release
    # blscfg, and saving on btrfs, came with GRUB 2.14.
    if [[ $1 == blscfg || $1 == btrfs-2.14 ]]; then grub_release=forky; fi
    grub_bootstrap "$grub_release"
    grub_initrd=$grub_base/initrd
    if [[ $1 == luks ]]; then grub_initrd+=-luks; fi
}

# grub_machine KIND: starts from a machine with kernel 1 and our packages, which has yet to boot with them.
# Its root is mounted on disk/ until it does.
grub_machine() {
    grub_select "$1"
    cached "grub-$grub_release-$grub_kind" "$grub_base $GRUB_OPTIONS ${NEEDLESS_UNITS[*]}
        $(declare -f make_guest grub_kernel grub_install_machine grub_configure{,_like_fedora})
        $(find "$here/guest" "$here/grub/guest" -type f | sort | xargs cat)" grub_make_machine
    cp --sparse=always "$cached"/*.img .
    mount_root
    install_product disk
    # One try saves two boots, where the number is not the point.
    echo 1 >disk/etc/kernel/tries
    grub_attach
    if [[ $grub_kind == uefi ]]; then
        cp "$OVMF/OVMF_VARS_4M.fd" vars.fd
        own_disks+=(-drive "if=pflash,format=raw,readonly=on,file=$OVMF/OVMF_CODE_4M.fd" -drive 'if=pflash,format=raw,file=vars.fd')
    fi
}

# Runs a line of shell in /boot, while the machine is off.
grub_in_boot() {
    mount -o loop,offset=18M boot.img disk/boot
    env -C disk/boot sh -c "$1"
    umount disk/boot
}

# Encrypts root.img in place, with the guest's own cryptsetup.
grub_encrypt_root() {
    umount disk
    truncate -s +32M root.img
    # shellcheck disable=SC2016
    printf %s "$1" | unshare --mount sh -ec 'mount --bind . "$0/mnt" && mount --bind /dev "$0/dev" &&
        chroot "$0" env -C /mnt cryptsetup reencrypt --encrypt --batch-mode --disable-locks --key-file - --resilience none \
            --force-offline-reencrypt --pbkdf pbkdf2 --pbkdf-force-iterations 1000 --reduce-device-size 32M \
            --uuid "$1" root.img' "$grub_base/root" "$GRUB_LUKS_UUID"
}
