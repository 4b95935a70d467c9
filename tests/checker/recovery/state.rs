use std::os::unix::fs::PermissionsExt;

use crate::sandbox::{ROOT_ON_EXT4, STATE};
use crate::{REBOOT, STOP, recovery::bls};

#[test]
fn a_damaged_file_is_kept_causes_no_reboot_and_is_replaced_after_a_pass() {
    let mut machine = sandbox!();
    machine.boot(true);
    let damaged = machine.read(STATE)[..40].to_owned();
    machine.write(STATE, &damaged);
    machine
        .boot(false)
        .says("state.json, and leaving it as it is: it is damaged")
        .calls(&[]);
    assert_eq!(machine.read(STATE), damaged);
    machine.boot(true);
    assert_eq!(machine.read(&format!("{STATE}.damaged-1")), damaged);
    machine.boot(false).calls(&[REBOOT]);
}

#[test]
fn a_newer_file_is_never_touched() {
    let mut machine = sandbox!();
    let newer = r#"{"version": 2, "memory": "changed"}"#;
    machine.write(STATE, newer);
    machine.boot(true).exits(0).says("from a newer healthbox");
    machine.boot(false).calls(&[]);
    assert_eq!(machine.read(STATE), newer);
}

#[test]
fn a_var_that_cannot_keep_a_count_allows_no_uncounted_reboot() {
    for (mount, table) in [
        (
            "mount --bind var var; mount -o remount,bind,ro var",
            "rw - ext4 /dev/vdb rw",
        ),
        (
            "cd var/lib; cp health-checker/state.json .; mount -t tmpfs -o size=4k none health-checker; cp state.json health-checker; cd ../..",
            "rw - ext4 /dev/vdb rw",
        ),
        ("", "rw - tmpfs tmpfs rw"),
        ("", "rw - ext4 /dev/zram0 rw"),
        ("", "rw - overlay overlay rw,upperdir=/run/u"),
    ] {
        let mut machine = sandbox!();
        bls::boot(&mut machine, &["*old.conf"], true);
        machine.mount(mount);
        machine.write(
            "/proc/self/mountinfo",
            format!("{ROOT_ON_EXT4}2 1 0:2 / /var {table}\n"),
        );
        bls::boot(&mut machine, &["*old.conf"], false)
            .exits(1)
            .says("leaving it up")
            .calls(&[]);
        bls::boot(&mut machine, &["*new+0-3.conf", "old.conf"], false)
            .calls(&["bootctl set-oneshot old.conf", REBOOT]);
    }
}

#[test]
fn state_is_kept_out_of_the_snapshot() {
    let mut machine = sandbox!();
    let root = "1 0 0:1 /x / rw - btrfs /dev/vda rw,subvolid=261,subvol=/@/.snapshots/1/snapshot\n";
    machine.write("/proc/self/mountinfo", root);
    machine
        .run("health-checker --dry-run")
        .says("would be rolled back with the root");

    machine.write("/.snapshots/1/info.xml", "");
    machine.install("btrfs");
    machine.write(
        "/fake/subvolumes",
        "ID 261 gen 9 top level 257 path @/.snapshots/1/snapshot\n",
    );
    machine.write("/fake/default-subvolume", "261");
    machine.write("/proc/self/mountinfo", format!("{root}2 1 0:1 /x /.snapshots rw - btrfs /dev/vda rw,subvolid=257,subvol=/@/.snapshots\n"));
    machine.boot(true);
    assert!(machine.has("/.snapshots/health-checker/state.json") && !machine.has(STATE));
    machine.boot(false).calls(&[REBOOT]);
    machine.boot(false).calls(&[STOP]);
}

#[test]
fn the_history_is_bounded() {
    let mut machine = sandbox!();
    machine.boot(true);
    machine.run("for n in $(seq 40); do echo $n >/proc/sys/kernel/random/boot_id; health-checker --boot; done");
    assert_eq!(
        machine.run("health-checker status --json").json()["boots"]
            .as_array()
            .unwrap()
            .len(),
        32
    );
}

#[test]
fn a_var_that_is_reset_to_an_image_gets_one_retry() {
    let mut machine = sandbox!();
    bls::boot(&mut machine, &["*old.conf"], true);
    let image = machine.read(STATE);
    bls::boot(&mut machine, &["*old.conf"], false).calls(&[REBOOT]);
    machine.write(STATE, image);
    bls::boot(&mut machine, &["*old.conf"], false).calls(&[STOP, crate::EMERGENCY]);
}

#[test]
fn without_a_loader_that_counts_a_var_that_is_reset_ends_too() {
    let mut machine = sandbox!();
    machine.boot(true);
    let image = machine.read(STATE);
    for calls in [REBOOT, STOP, STOP] {
        machine.write(STATE, &image);
        machine.boot(false).calls(&[calls]);
    }
    machine.boot(true);
    assert!(!machine.has("/.health-checker.reboots"));
}

#[test]
fn with_no_place_for_a_count_outside_var_there_is_no_reboot() {
    let mut machine = sandbox!();
    let table = "1 0 8:1 / / ro - squashfs /dev/vda ro\n2 1 8:2 / /var rw - ext4 /dev/vdb rw\n";
    machine.write("/proc/self/mountinfo", table);
    machine.boot(true);
    machine.boot(false).says("no place outside /var").calls(&[]);
}

#[test]
fn modes_do_not_depend_on_the_umask() {
    for umask in ["0", "077"] {
        let machine = sandbox!();
        machine
            .run(&format!("umask {umask}; health-checker --boot"))
            .exits(0);
        let mode = |path| machine.path(path).metadata().unwrap().permissions().mode() & 0o777;
        let paths = [
            "/var/lib/health-checker",
            "/run/health-checker",
            STATE,
            "/var/lib/health-checker/report-with-output.json",
        ];
        assert_eq!(paths.map(mode), [0o755, 0o755, 0o644, 0o600]);
    }
}

#[test]
fn the_units_run_waits_for_one_that_holds_the_lock() {
    let mut machine = sandbox!();
    machine.lend("flock");
    machine.boot(true);
    machine.reboot();
    machine.set_health(false);
    machine.write("/run/health-checker/lock", "");
    let hold = "flock /run/health-checker/lock sh -c ': >/fake/held; sleep 3' &";
    machine
        .run(&format!(
            "{hold} until test -e /fake/held; do sleep 0.05; done; health-checker --boot"
        ))
        .exits(1)
        .calls(&[REBOOT]);
}
