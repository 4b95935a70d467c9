# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154  # The variables belong to the rig.
# Builds the ostree guests' disks. Commits are made on the host; only a guest runs "ostree admin".
#
#   root.img  ext4: the repository, with a branch for each version, and the deployments
#   boot.img  an ESP with systemd-boot, and /boot on ext4, as ostree refuses FAT

readonly OSTREE_PACKAGES=systemd,systemd-sysv,systemd-boot-efi,systemd-boot-tools,udev,dbus,kmod,mount,mawk,busybox-static,tiny-initramfs,linux-image-cloud-amd64,ostree,grub-pc-bin,grub2-common
readonly OSTREE_MODULES=(virtio_blk virtio_console efivarfs)
readonly OSTREE_GRUB_MODULES=(biosdisk part_gpt ext2 normal search serial test echo loadenv configfile linux blsuki)
# The rig's options, less its panic=: only what the product adds may end a panic.
readonly OSTREE_CMDLINE="${CMDLINE/ panic=-1/} rw"
readonly OSTREE_DISKS=(
    -drive 'if=none,id=root,format=raw,cache=unsafe,file=root.img' -device 'virtio-blk-pci,drive=root'
    -drive 'if=none,id=boot,format=raw,cache=unsafe,file=boot.img' -device 'virtio-blk-pci,drive=boot'
)

# Sets $ostree_base to a directory with tree/, which is Debian forky laid out for ostree, and the loaders.
ostree_bootstrap() {
    cached ostree "$(declare -p OSTREE_{PACKAGES,MODULES,GRUB_MODULES}; declare -f ostree_make_base {ostree_,}make_initrd; cat "$here/ostree/initrd-init")" \
        ostree_make_base
    ostree_base=$cached
}

ostree_make_base() {
    local tree=$1/tree modules
    # ostree-boot is only unpacked, as it would pull in dracut.
    # shellcheck disable=SC2016
    debian_root forky "$OSTREE_PACKAGES" "$tree" \
        --customize-hook='cd "$1/opt" && APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get -qq download ostree-boot'
    dpkg-deb --fsys-tarfile "$tree"/opt/ostree-boot_*.deb | tar -x -C "$tree" --keep-directory-symlink
    debian_root trixie refind "$1/refind" --variant=extract
    mv "$1/refind/usr/share/refind/refind/drivers_x64/ext4_x64.efi" "$1"
    rm -r "$1/refind"
    cp "$tree"/usr/lib/systemd/boot/efi/systemd-bootx64.efi "$1"
    chroot "$tree" grub-mkimage -O i386-pc -p '(hd1,gpt2)/grub2' "${OSTREE_GRUB_MODULES[@]}" >"$tree/opt/core.img"
    cat "$tree"/{usr/lib/grub/i386-pc/lnxboot.img,opt/core.img} >"$1/grub.img"

    modules=$(echo "$tree"/usr/lib/modules/*)
    ostree_make_initrd "$tree" "${OSTREE_MODULES[@]}" >"$modules/initramfs.img"
    ostree_make_initrd "$tree" efivarfs >"$1/initrd-without-disk"
    # A guest links every file of the tree for each deployment.
    # shellcheck disable=SC2115  # $tree ends in /tree.
    rm -rf "$modules"/{kernel,modules.*} "$tree"/{boot,opt}/* "$tree"/{vmlinuz,initrd.img}* "$tree"/dev/* \
        "$tree"/usr/lib/{grub,udev/hwdb*,x86_64-linux-gnu/gconv,systemd/catalog} \
        "$tree"/usr/share/{bash-completion,doc,grub,info,lintian,locale,man,zoneinfo,zsh}
    mkdir "$tree/sysroot"
    ln -s sysroot/ostree "$tree/ostree"
}

# ostree_make_initrd ROOT MODULE...
ostree_make_initrd() {
    mkdir -p "$1"/initrd/{etc/ostree,run,sysroot}
    printf '%s\n' '[sysroot]' readonly=true '[composefs]' enabled=no |
        tee "$1/usr/lib/ostree/prepare-root.conf" >"$1/initrd/etc/ostree/prepare-root.conf"
    make_initrd "$1" "$here/ostree/initrd-init" "${@:2}"
}

# Makes tree/: the base with our packages installed and enabled, as an image's build would leave it.
ostree_make_tree() {
    local generator=usr/lib/systemd/system-generators/ostree-system-generator
    cp -a "$ostree_base/tree" tree
    make_guest tree
    cp -a "$ostree_base/tree/$generator" "tree/$generator"
    install_product tree
    in_root tree systemctl -q enable ostree-remount.service
    echo '/dev/vdb2 /boot ext4 ro 0 0' >tree/etc/fstab
    echo 1 >tree/usr/lib/rig/version
    rm -r tree/var/{lib/dpkg,cache,log}/*
    mv tree/etc tree/usr/etc
}

# Runs the guests' own ostree on the repository in disk/.
ostree_on_host() { in_root tree ostree --repo=/sysroot/ostree/repo "$@"; }

# ostree_commit VERSION [PATH CONTENT]...: commits version 1 with those files changed.
ostree_commit() {
    local version=$1 changes=tree/tmp/changes
    set -- "${@:2}" /usr/lib/rig/version "$version"
    for (( ; $#; )); do
        if [[ -f $2 ]]; then install -D "$2" "$changes$1"; else install -D /dev/stdin "$changes$1" <<<"$2"; fi
        shift 2
    done
    ostree_on_host commit --fsync=no --branch "os/$version" --add-metadata-string "version=${version/same-version/1}" \
        --tree=ref=os/1 --tree=dir=/tmp/changes >/dev/null
    rm -r "$changes"
}

ostree_make_root() {
    local modules
    modules=/usr/lib/modules/$(ls tree/usr/lib/modules)
    truncate -s 1G root.img
    mkfs.ext4 -q -E lazy_itable_init=0 root.img
    mount_root
    mkdir -p disk/{boot,ostree/{repo,deploy}}
    cp -a tree disk/installer
    mount --bind disk tree/sysroot
    ostree_on_host init --mode=bare
    ostree_on_host config set sysroot.bootloader none
    ostree_on_host commit --fsync=no --branch os/1 --add-metadata-string version=1 --link-checkout-speedup \
        --tree=dir=/sysroot/installer >/dev/null
    ostree_commit 2
    ostree_commit broken /usr/etc/broken ''
    ostree_commit same-version /usr/etc/broken ''
    ostree_commit bad-mount /usr/etc/fstab "$(<tree/usr/etc/fstab)"$'\n/nowhere /mnt none bind 0 0'
    ostree_commit panics /usr/lib/systemd/systemd '#!/bin/false'
    ostree_commit rootless "$modules/initramfs.img" "$ostree_base/initrd-without-disk"
    ostree_commit unloadable "$modules/vmlinuz" 'not a kernel'
    ostree_commit greenboot /usr/etc/greenboot/check/required.d/10-app.sh 'test -e /var/app-is-up' \
        /usr/etc/greenboot/red.d/10-note.sh 'echo rig: red.d ran >/dev/console' \
        /usr/etc/greenboot/greenboot.conf GREENBOOT_MAX_BOOT_ATTEMPTS=1
    umount tree/sysroot
    printf '%s\n' 'ostree admin --sysroot=/sysroot stateroot-init debian' \
        "ostree admin --sysroot=/sysroot deploy --os=debian --karg-append=${OSTREE_CMDLINE// / --karg-append=} os/1" >disk/install
}

ostree_make_boot() {
    local esp=boot.img@@1M
    truncate -s 170M boot.img
    printf '%s\n' 'start=1MiB, size=8MiB, type=uefi' 'size=160MiB, type=BC13C2FF-59E6-4262-A352-B275FD6F7172' |
        sfdisk -q --label gpt boot.img
    mformat -i "$esp" -T $((8 * 2048)) -h 64 -s 32 ::
    mmd -i "$esp" EFI EFI/BOOT EFI/systemd EFI/systemd/drivers
    mcopy -i "$esp" "$ostree_base/systemd-bootx64.efi" ::EFI/BOOT/BOOTX64.EFI
    mcopy -i "$esp" "$ostree_base/ext4_x64.efi" ::EFI/systemd/drivers
    install -D -m 644 "$here/ostree/grub.cfg" boot/grub2/grub.cfg
    mkfs.ext4 -q -b 4096 -L boot -d boot -E offset=$((9 << 20)) boot.img 160M
}

# Leaves root.img and boot.img with version 1 deployed, and never booted.
ostree_install() {
    local modules
    ostree_make_tree
    ostree_make_root
    ostree_make_boot
    modules=$(echo tree/usr/lib/modules/*)
    own_disks=("${OSTREE_DISKS[@]}" -kernel "$modules/vmlinuz" -initrd "$modules/initramfs.img" -append "$CMDLINE rig_install=yes")
    start_qemu
    wait_for_ending
    [[ $ending == poweroff ]] || fail "the installer failed: see $PWD/$console"
    rm -r tree
}
