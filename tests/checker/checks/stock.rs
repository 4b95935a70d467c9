use std::fs;
use std::os::unix::fs::symlink;

use crate::sandbox::{ROOT_ON_EXT4, Sandbox};
use crate::{REBOOT, STOP, support};

fn results(machine: &Sandbox) -> Vec<String> {
    machine.run("health-checker --json").results()
}

fn unit(machine: &Sandbox, name: &str, properties: &str) {
    machine.write(&format!("/usr/lib/systemd/system/{name}"), "");
    machine.write(
        &format!("/fake/units/{name}"),
        properties.replace(' ', "\n"),
    );
}

#[test]
fn a_bare_machine_with_no_mount_units_passes() {
    let machine = sandbox!();
    let report = machine.run("health-checker --json").exits(0).json();
    assert_eq!(report["checks"].as_array().unwrap().len(), 2);
}

#[test]
fn an_fstab_of_many_shapes_passes_until_a_subvolume_is_missing() {
    let machine = sandbox!();
    let fstab = "UUID=1 / btrfs subvol=@ 0 0\n\
        UUID=1 /home/me/.cache btrfs subvol=@/cache 0 0\n\
        UUID=1\t/my\\040disk/\tbtrfs\tsubvolid=300\n\
        UUID=1 /linked btrfs subvol=@/linked\n\
        UUID=2 /backup btrfs subvol=b,nofail 0 0\n\
        UUID=2 /old btrfs noauto,subvol=o 0 0\n\
        UUID=2 /lazy btrfs subvol=l,x-systemd.automount 0 0\n\
        UUID=2 /masked btrfs subvol=m 0 0\n\
        #UUID=2 /commented btrfs subvol=c 0 0\n\
        /swap/file none swap defaults 0 0\n";
    machine.write("/fake/units/masked", "LoadState=masked\n");
    symlink("/var", machine.path("/linked")).unwrap();
    let mounted = |points: &[&str]| {
        let table = points.iter().fold(String::new(), |table, point| {
            table + &format!("1 0 0:1 / {point} rw - btrfs /dev/vda rw\n")
        });
        machine.write("/proc/self/mountinfo", table);
    };
    for saved in [
        fstab.to_owned(),
        format!("\u{feff}\r\n{}", fstab.replace('\n', "\r\n")),
    ] {
        machine.write("/etc/fstab", saved);
        mounted(&["/", "/home/me/.cache", "/my\\040disk", "/var"]);
        assert_eq!(results(&machine), ["mounts=passed"]);
        mounted(&["/", "/home/me/.cache", "/var"]);
        machine
            .run("health-checker")
            .exits(1)
            .says("/my disk/ is not mounted");
    }
}

#[test]
fn a_read_only_root_fails_only_where_it_should_be_writable() {
    let mut machine = sandbox!();
    machine.make_read_only("/etc");
    machine.make_read_only("/tmp");
    for (root, fstab, command_line, code) in [
        ("ro - btrfs /dev/vda rw", "UUID=1 / btrfs ro 0 0", "rw", 0),
        (
            "rw - btrfs /dev/vda rw",
            "UUID=1 / btrfs defaults 0 0",
            "rw",
            0,
        ),
        (
            "ro - btrfs /dev/vda rw",
            "UUID=1 / btrfs ro=vfs 0 0",
            "rw",
            0,
        ),
        (
            "ro - squashfs /dev/vda ro",
            "/dev/root / auto defaults",
            "rw",
            0,
        ),
        ("ro - ext4 /dev/vda ro", "", "ro", 0),
        (
            "rw - ext4 /dev/vda rw\n2 1 0:2 / /etc ro - overlay confext ro,lowerdir=a:b\n3 1 0:3 / /tmp rw - tmpfs t rw",
            "",
            "rw",
            0,
        ),
        (
            "rw - ext4 /dev/vda ro",
            "UUID=1 / ext4 errors=remount-ro 0 1",
            "ro",
            1,
        ),
        ("ro - ext4 /dev/vda ro", "", "ro rw", 1),
        (
            "ro - btrfs /dev/vda rw\n2 1 0:2 / /tmp ro - tmpfs tmpfs ro",
            "UUID=1 / btrfs ro 0 0",
            "",
            1,
        ),
    ] {
        machine.write("/proc/self/mountinfo", format!("1 0 0:1 / / {root}\n"));
        machine.write("/etc/fstab", fstab);
        machine.write("/proc/cmdline", command_line);
        let ran = machine.run("health-checker");
        assert_eq!(ran.code, code, "{root} | {fstab}: {ran:#?}");
    }
}

#[test]
fn tmp_and_etc_fail_when_they_are_not_mounted_but_not_when_full() {
    let mut machine = sandbox!();
    unit(&machine, "tmp.mount", "ActiveState=inactive");
    assert_eq!(results(&machine), [""; 0]);
    unit(&machine, "tmp.mount", "ActiveState=failed");
    machine.write(
        "/etc/fstab",
        "overlay /etc overlay defaults,upperdir=/x,x-initrd.mount 0 0",
    );
    assert_eq!(results(&machine), ["tmp=failed", "etc=failed"]);

    machine.remove("/etc/fstab");
    machine.write(
        "/proc/self/mountinfo",
        format!("{ROOT_ON_EXT4}2 1 0:2 / /tmp rw - tmpfs tmpfs rw\n"),
    );
    machine.mount("mount -t tmpfs -o nr_inodes=1 none tmp");
    machine.run("health-checker").exits(0);
}

#[test]
fn logind_fails_only_when_it_has_failed() {
    let machine = sandbox!();
    for (properties, result) in [
        ("UnitFileState=static ActiveState=active", "passed"),
        ("UnitFileState=static ActiveState=inactive", "passed"),
        ("UnitFileState=masked ActiveState=failed", "passed"),
        ("UnitFileState=static ActiveState=failed", "failed"),
        (
            "UnitFileState=static ActiveState=activating SubState=auto-restart",
            "failed",
        ),
    ] {
        unit(&machine, "systemd-logind.service", properties);
        assert_eq!(
            results(&machine),
            [format!("logind={result}")],
            "{properties}"
        );
    }
    fs::remove_dir(machine.path("/run/systemd/system")).unwrap();
    assert_eq!(results(&machine), [""; 0]);
}

#[test]
fn rebootmgr_must_answer_where_it_is_enabled() {
    let machine = sandbox!();
    for (properties, answer, result) in [
        (
            "UnitFileState=disabled ActiveState=inactive",
            "false",
            "passed",
        ),
        ("UnitFileState=enabled ActiveState=active", "true", "passed"),
        (
            "UnitFileState=enabled ActiveState=active",
            "false",
            "failed",
        ),
        ("UnitFileState=enabled ActiveState=failed", "true", "failed"),
    ] {
        unit(&machine, "rebootmgr.service", properties);
        machine.recorder("rebootmgrctl", answer);
        assert_eq!(
            results(&machine),
            [format!("rebootmgr={result}")],
            "{properties}"
        );
    }
}

#[test]
fn a_real_rpm_database_passes_even_when_read_only_until_it_is_damaged() {
    let mut machine = sandbox!();
    if !support::require(support::has_program("rpmdb"), "rpm") {
        return;
    }
    ["rpm", "rpmdb"].iter().for_each(|tool| machine.lend(tool));
    machine.write("/etc/rpm/macros", "%_dbpath /var/lib/rpm\n");
    assert_eq!(results(&machine), [""; 0]);
    machine.run("rpmdb --initdb").exits(0);
    assert_eq!(results(&machine), ["rpmdb=passed"]);
    machine.make_read_only("/var/lib/rpm");
    assert_eq!(results(&machine), ["rpmdb=passed"]);

    let database = machine.path("/var/lib/rpm/rpmdb.sqlite");
    let mut bytes = fs::read(&database).unwrap();
    bytes[4096..].fill(0x55);
    fs::write(database, bytes).unwrap();
    assert_eq!(results(&machine), ["rpmdb=failed"]);
}

#[test]
fn without_root_the_checks_that_need_it_are_skipped() {
    let machine = sandbox!();
    if !support::require(support::is_root(), "root, to become another user") {
        return;
    }
    assert_eq!(
        machine
            .run_as("65534:65534", "health-checker --dry-run --json")
            .exits(0)
            .results(),
        ["etc=skipped"]
    );
    machine
        .run_as("65534:65534", "health-checker --recover")
        .exits(2)
        .says("needs root");
}

#[test]
fn the_last_resort_stops_what_stock_checks_watch() {
    let mut machine = sandbox!();
    unit(&machine, "systemd-logind.service", "ActiveState=active");
    unit(&machine, "rebootmgr.service", "ActiveState=active");
    machine.boot(true);
    machine.boot(false).calls(&[REBOOT]);
    machine.boot(false).calls(&[
        STOP,
        "systemctl stop systemd-logind.service",
        "systemctl stop rebootmgr.service",
    ]);
}

#[test]
fn rpmdb_passes_by_hand_wherever_it_may_make_its_lock() {
    let machine = sandbox!();
    machine.write("/var/lib/rpm/rpmdb.sqlite", "");
    // SELinux lets a confined rpmdb write to /tmp alone.
    for allowed in ["/tmp", "/run"] {
        let lock = format!(r#"case $2 in *" {allowed}/"*) : >"${{2#* }}" ;; *) exit 1 ;; esac"#);
        machine.recorder("rpm", &lock);
        assert_eq!(results(&machine), ["rpmdb=passed"]);
    }
    assert_eq!(fs::read_dir(machine.path("/tmp")).unwrap().count(), 0);
}
