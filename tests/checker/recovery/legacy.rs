use crate::sandbox::{Ran, Sandbox};
use crate::{REBOOT, STOP};

const STATE: &str = "/var/lib/misc/health-check.state";
const REBOOTED: &str = "/var/lib/misc/health-check.rebooted";
const SNAPSHOT_1_WORKS: &str =
    "LAST_WORKING_BTRFS_ID=261\nLAST_WORKING_SNAPSHOT=@/.snapshots/1/snapshot\n";

/// Boots a snapshot, which is the default, on a machine that has these.
pub fn boot(machine: &mut Sandbox, snapshot: u32, existing: &[u32], is_healthy: bool) -> Ran {
    let line = |n: &u32| format!("ID 26{n} gen 9 top level 257 path @/.snapshots/{n}/snapshot\n");
    machine.write(
        "/fake/subvolumes",
        existing.iter().map(line).collect::<String>(),
    );
    machine.write("/fake/default-subvolume", format!("26{snapshot}"));
    machine.write(
        "/proc/self/mountinfo",
        format!(
            "1 0 0:1 /x / ro - btrfs /dev/vda rw,subvolid=26{snapshot},subvol=/@/.snapshots/{snapshot}/snapshot\n\
             2 1 0:1 /x /var rw - btrfs /dev/vda rw,subvolid=258,subvol=/@/var\n\
             3 1 0:1 /x /.snapshots ro - btrfs /dev/vda rw,subvolid=257,subvol=/@/.snapshots\n"
        ),
    );
    machine.write("/.snapshots/grub-snapshot.cfg", "");
    machine.install("btrfs");
    machine.recorder(
        "mount",
        "sed -i 's|/.snapshots ro|/.snapshots rw|' /proc/self/mountinfo",
    );
    machine.boot(is_healthy)
}

const REMOUNT: &str = "mount -o remount,rw /.snapshots";
const ROLLBACK_TO_1: [&str; 3] = [
    REMOUNT,
    "btrfs subvolume set-default 261 /.snapshots",
    REBOOT,
];

#[test]
fn a_failed_update_is_rolled_back_then_retried_once_then_stopped() {
    let mut machine = sandbox!();
    boot(&mut machine, 1, &[1], true).calls(&[]);
    assert_eq!(machine.read(STATE), SNAPSHOT_1_WORKS);
    boot(&mut machine, 2, &[1, 2], false)
        .says("Machine didn't come up correctly, do a rollback")
        .calls(&ROLLBACK_TO_1);
    boot(&mut machine, 1, &[1, 2], false).calls(&[REMOUNT, REBOOT]);
    assert!(machine.has(REBOOTED));
    boot(&mut machine, 1, &[1, 2], false)
        .says("stopping services")
        .calls(&[REMOUNT, "btrfs subvolume set-default 262 /.snapshots", STOP]);
    machine
        .run("health-checker status")
        .says("may be innocent")
        .says("To try it again, reboot");
    boot(&mut machine, 1, &[1, 2], true);
    assert!(!machine.has(REBOOTED));
}

#[test]
fn the_files_of_opensuses_checker_are_honoured_and_never_executed() {
    let mut machine = sandbox!();
    machine.write(
        STATE,
        format!(
            "echo executed >>/fake/calls\r\n{}",
            SNAPSHOT_1_WORKS.replace('\n', "\r\n")
        ),
    );
    machine.write(REBOOTED, "2026-01-01 10:00\n");
    boot(&mut machine, 2, &[1, 2], false).calls(&ROLLBACK_TO_1);

    let mut machine = sandbox!();
    boot(&mut machine, 1, &[1], true);
    machine.write(REBOOTED, "2026-01-01 10:00\n");
    boot(&mut machine, 1, &[1], false).calls(&[STOP]);
}

#[test]
fn a_deleted_snapshot_gives_way_to_the_one_that_passed_before_it() {
    let mut machine = sandbox!();
    boot(&mut machine, 1, &[1], true);
    boot(&mut machine, 2, &[1, 2], true);
    boot(&mut machine, 3, &[1, 3], false).calls(&ROLLBACK_TO_1);
}

#[test]
fn with_every_good_snapshot_deleted_there_is_one_reboot() {
    let mut machine = sandbox!();
    boot(&mut machine, 1, &[1], true);
    boot(&mut machine, 2, &[2], false)
        .never_says("rollback")
        .calls(&[REMOUNT, REBOOT]);
    boot(&mut machine, 2, &[2], false).calls(&[STOP]);
}

#[test]
fn a_command_line_that_names_the_subvolume_allows_no_rollback() {
    let mut machine = sandbox!();
    boot(&mut machine, 1, &[1], true);
    machine.write(
        "/proc/cmdline",
        "ro rootflags=noatime,subvol=@/.snapshots/2/snapshot\n",
    );
    boot(&mut machine, 2, &[1, 2], false)
        .never_says("rollback")
        .calls(&[REMOUNT, REBOOT]);
    boot(&mut machine, 2, &[1, 2], false)
        .never_says("rollback")
        .calls(&[STOP]);
}

#[test]
fn a_snapshot_from_the_menu_is_the_admins_choice() {
    let mut machine = sandbox!();
    boot(&mut machine, 2, &[1, 2], true);
    machine.write("/fake/default-subvolume", "261");
    machine.boot(false).says("the admin chose").calls(&[]);
}

#[test]
fn grubs_flag_is_cleared_only_where_grub_has_set_it() {
    let mut machine = sandbox!();
    let editenv = |machine: &Sandbox, variables: &str| {
        let set = "echo grub2-editenv $* >>/fake/calls; echo error: cannot open >&2; exit 1";
        machine.program(
            "/usr/bin/grub2-editenv",
            &format!("#!/bin/sh\n[ $2 != list ] || exec cat /fake/grubenv\n{set}"),
        );
        machine.write("/fake/grubenv", variables);
    };
    editenv(&machine, "saved_entry=fedora\n");
    machine.boot(true).calls(&[]);
    boot(&mut machine, 1, &[1], true).calls(&[]);
    editenv(&machine, "health_checker_flag=1\n");
    boot(&mut machine, 1, &[1], true)
        .exits(0)
        .calls(&["grub2-editenv - set health_checker_flag=0"]);
}

#[test]
fn with_nothing_to_roll_back_to_there_is_one_reboot_but_none_before_the_first_pass() {
    let mut machine = sandbox!();
    // As on Fedora, whose GRUB has entries but does not count.
    machine.write("/boot/loader/entries/a.conf", "linux /k");
    machine
        .boot(false)
        .says("no healthy boot is on record")
        .calls(&[]);
    machine.boot(true);
    machine.boot(false).calls(&[REBOOT]);
    machine.boot(false).calls(&[STOP]);
}

#[test]
fn recovery_happens_only_during_start_up_or_when_asked_for() {
    let mut machine = sandbox!();
    machine.boot(true);
    machine.reboot();
    machine.set_health(false);
    machine.run("health-checker").exits(1).calls(&[]);
    machine.write("/fake/manager", "degraded\n");
    machine
        .run("health-checker --boot")
        .says("not starting up")
        .calls(&[]);
    machine.write("/run/systemd/container", "podman");
    machine
        .run("health-checker --recover")
        .says("container")
        .calls(&[]);
    machine.remove("/run/systemd/container");
    machine.run("health-checker --recover").calls(&[REBOOT]);
}

#[test]
fn reboots_can_be_turned_off() {
    let mut machine = sandbox!();
    machine.boot(true);
    machine.configure("[Boot]\nMaxReboots=0");
    machine.boot(false).exits(1).calls(&[]);
    machine.configure("");
    for word in [
        "health-checker-reboot=disabled",
        "health_checker_reboot=Disable",
    ] {
        machine.write("/proc/cmdline", format!("quiet {word}\n"));
        machine.boot(false).exits(1).calls(&[]);
    }
}

#[test]
fn a_shutdown_gives_no_verdict_and_is_never_turned_into_a_reboot() {
    let mut machine = sandbox!();
    machine.boot(true);
    for plugin in [
        "kill $PPID; sleep 999",
        "echo stopping >/fake/manager; exit 1",
    ] {
        machine.plugin("a.sh", plugin);
        machine.boot(false).exits(78).calls(&[]);
    }
    assert_eq!(
        machine.run("health-checker status --json").json()["boots"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    machine.plugin("a.sh", "true");
    machine.configure("[Boot]\nOnFailure=echo stopping >/fake/manager");
    machine.boot(false).calls(&[]);
    machine
        .run("health-checker status")
        .never_says("reboot to try again");
}

#[test]
fn an_offline_update_is_never_judged() {
    let mut machine = sandbox!();
    machine.boot(true);
    machine.reboot();
    machine.set_health(false);
    machine.write("/run/systemd/generator.early/other", "");
    let link = machine.path("/run/systemd/generator.early/default.target");
    std::os::unix::fs::symlink("/usr/lib/systemd/system/system-update.target", link).unwrap();
    machine
        .run("health-checker --boot")
        .exits(78)
        .says("system-update.target")
        .calls(&[]);
}

#[test]
fn a_fallback_by_our_grub_hook_is_made_to_last() {
    let mut machine = sandbox!();
    let editenv = "#!/bin/sh\n[ $2 != list ] || exec cat /fake/grubenv\necho $3 >/fake/grubenv";
    machine.program("/usr/bin/grub2-editenv", editenv);
    machine.write(
        "/boot/grub2/grub.cfg",
        include_str!("../../../early-boot/grub-snapshots"),
    );
    boot(&mut machine, 1, &[1, 2], true).exits(0);
    assert_eq!(machine.read("/fake/grubenv"), "health_checker_flag=armed\n");

    machine.write("/fake/default-subvolume", "262");
    machine.write("/fake/grubenv", "health_checker_flag=spent\n");
    let options = "rootflags=subvol=/@/.snapshots/1/snapshot health-checker.fallback=snapshot";
    machine.write(
        "/proc/cmdline",
        format!("BOOT_IMAGE=/boot/vmlinuz {options}"),
    );
    machine.boot(true).exits(0).calls(&ROLLBACK_TO_1[..2]);
    assert_eq!(machine.read("/fake/grubenv"), "health_checker_flag=armed\n");
    (machine.run("health-checker status")).says("@/.snapshots/2/snapshot is held back");

    // An update, two resumes from hibernation, and then a shutdown.
    machine.write("/fake/default-subvolume", "262");
    machine.write("/fake/grubenv", "health_checker_flag=spent\n");
    machine.run("health-checker unpin").exits(0);
    assert_eq!(machine.read("/fake/grubenv"), "health_checker_flag=armed\n");

    // A panic before the verdict must find its try still counted.
    machine.reboot();
    machine.write("/proc/cmdline", "health-checker.try=snapshot");
    machine.write("/fake/grubenv", "health_checker_flag=tried\n");
    machine.run("health-checker unpin").exits(0);
    machine.plugin("flag.sh", "grep =tried /fake/grubenv");
    machine.boot(true).exits(0);
    assert_eq!(machine.read("/fake/grubenv"), "health_checker_flag=armed\n");

    machine.set_unit_enabled(false);
    machine.run("health-checker unpin").exits(0);
    assert_eq!(machine.read("/fake/grubenv"), "health_checker_flag=0\n");
}

#[test]
fn a_default_subvolume_that_cannot_be_read_is_unknown() {
    let mut machine = sandbox!();
    boot(&mut machine, 1, &[1], true);
    machine.program("/usr/bin/btrfs", "#!/bin/sh\necho ERROR: no; exit 1");
    machine
        .boot(false)
        .says("the default subvolume cannot be read")
        .calls(&[]);
}

#[test]
fn forty_thousand_subvolumes_do_not_hide_the_fallback() {
    let mut machine = sandbox!();
    boot(&mut machine, 1, &[1], true);
    let all: Vec<_> = (1..=40_000).collect();
    boot(&mut machine, 2, &all, false).calls(&ROLLBACK_TO_1);
}

#[test]
fn the_top_level_of_a_btrfs_has_a_name() {
    let mut machine = sandbox!();
    machine.write(
        "/proc/self/mountinfo",
        "1 0 0:1 / / rw - btrfs /dev/vda rw,subvolid=5,subvol=/\n",
    );
    machine.program(
        "/usr/bin/btrfs",
        "#!/bin/sh\n[ $2 = list ] || echo 'ID 5 (FS_TREE)'",
    );
    machine.boot(true);
    machine
        .run("health-checker status")
        .says("passed on top-level at");
    machine.boot(false).calls(&[REBOOT]);
}
