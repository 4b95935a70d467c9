//! Checks whose files are late, gone, endless, or on a hung mount.

use std::net::TcpListener;
use std::path::Path;

use crate::sandbox::Sandbox;
use crate::{REBOOT, puppet, support};

/// A check that needs the file `/etc/token`, and passes once it has read that.
fn probe_with_token(machine: &Sandbox, settings: &str) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    machine.configure(&format!(
        "[Check web]\nProbe=http://{}/ --header @/etc/token\n{settings}",
        server.local_addr().unwrap()
    ));
    std::thread::spawn(move || {
        use std::io::{Read, Write};
        for mut client in server.incoming().flatten() {
            let _ = client.read(&mut [0; 4096]);
            let _ = client.write_all(b"HTTP/1.1 204 Fine\r\n\r\n");
        }
    });
}

#[test]
fn a_file_that_appears_late_is_waited_for() {
    let mut machine = sandbox!();
    for settings in ["Required=no", ""] {
        machine.remove("/etc/token");
        machine.reboot();
        probe_with_token(&machine, settings);
        let ran = machine
            .run("(sleep 1; echo 'Token: x' >/etc/token) & health-checker --boot --json")
            .exits(0);
        assert_eq!(ran.results(), ["web=passed"]);
    }
}

#[test]
fn a_missing_file_fails_the_boot_only_once_the_check_has_passed() {
    let mut machine = sandbox!();
    probe_with_token(&machine, "Wait=0");
    machine.boot(true).exits(78).says("mistyped").calls(&[]);
    machine.write("/etc/token", "Token: x");
    machine.boot(true).exits(0);
    machine.remove("/etc/token");
    machine.boot(true).exits(1).calls(&[REBOOT]);
}

#[test]
fn a_header_file_that_never_ends_holds_nothing_up() {
    let mut machine = sandbox!();
    machine.boot(true);
    machine.reboot();
    machine.set_health(false);
    machine.lend("timeout");
    machine.configure(
        "[Check web]\nProbe=http://127.0.0.1:1/ --header @/fake/fifo --timeout 1s\nRequired=no",
    );
    machine
        .run("mkfifo /fake/fifo; exec 9<>/fake/fifo; timeout -s KILL 30 health-checker --boot")
        .exits(1)
        .calls(&[REBOOT]);
}

#[test]
fn a_hung_mount_delays_neither_the_exit_nor_the_reboot() {
    let mut machine = sandbox!();
    let has_fuse = support::is_root() && Path::new("/dev/fuse").exists();
    if !support::require(has_fuse, "root and /dev/fuse") {
        return;
    }
    machine.boot(true);
    let hung_fuse = puppet::compile("checker/checks/hung_fuse.c", &[]);
    // The sandbox's shell would look up its old working directory, which is under /tmp.
    machine.mount(&format!("{hung_fuse:?} tmp fake/let-go; unset PWD"));

    // First only an optional probe touches it, and then the stock check.
    let optional = "[Check nas]\nProbe=writable:/tmp --timeout 1s\nRequired=no\nWait=0";
    machine.configure(&format!("{optional}\n[Check tmp]\nEnabled=no"));
    machine.boot(true).exits(0).says("timed out");
    machine.configure("[Check tmp]\nTimeout=1s");
    machine.boot(true).says("timed out").calls(&[REBOOT]);
    assert!(!machine.has("/fake/let-go"));
}
