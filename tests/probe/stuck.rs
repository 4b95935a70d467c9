//! No attempt, stuck or panicking, holds up the next one, a deadline or an exit.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use healthbox::check::{Check, Examine, Failure, Outcome, Runner, Task};
use tempfile::TempDir;

use crate::support::{has_program, require};
use crate::wrapper::Wrapped;
use crate::{Verdict, isolated};

const HUNG_FUSE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/probe/servers/hung_fuse.py"
);

/// A script beside the directory `hung`, on which nothing is answered until the script ends.
fn beside_a_hung_mount(script: &str, dir: &Path) -> Option<Command> {
    let possible = Path::new("/dev/fuse").exists() && has_program("python3");
    require(possible, "/dev/fuse and python3").then_some(())?;
    let outer = r#"mkdir -p hung; exec python3 "$FUSE" hung sh -ec "$SCRIPT""#;
    let mut command = isolated(outer, dir)?;
    command.env("FUSE", HUNG_FUSE).env("SCRIPT", script);
    Some(command)
}

#[test]
fn whatever_lies_on_a_hung_mount_times_out() {
    let dir = TempDir::new().unwrap();
    let mut lines = vec![
        "writable:hung",
        "mount:hung",
        "file:hung/stamp",
        "unix:hung/socket",
        "http://app/ --unix-socket @absent --header @hung/token",
        "redis://app --unix-socket @absent --password-file hung/password",
    ];
    if cfg!(feature = "tls") {
        lines.push("https://app/ --unix-socket @absent --cacert hung/ca.pem");
    }
    for line in lines {
        // The pipe shows that nothing which is left behind holds our output.
        let script = format!(
            r#"said=$("$HEALTHBOX" health-probe {line} --timeout 200ms 2>&1) || echo "$said" >&2
            exit 1"#
        );
        let Some(command) = beside_a_hung_mount(&script, dir.path()) else {
            return;
        };
        command.fails("timed out after 200ms");
    }
}

#[test]
fn a_mount_whose_daemon_has_gone_is_broken() {
    let dir = TempDir::new().unwrap();
    let script = r#"
        mkdir gone
        python3 "$FUSE" gone test -d gone
        "$HEALTHBOX" health-probe mount:gone"#;
    let Some(command) = beside_a_hung_mount(script, dir.path()) else {
        return;
    };
    command.fails("not connected");
}

#[test]
fn a_wrapper_outlives_a_hung_mount() {
    let dir = TempDir::new().unwrap();
    let script = r#""$HEALTHBOX" sd-healthcheck sh -c 'read _; umount -lc "$PWD/hung"; read _; :'"#;
    let Some(command) = beside_a_hung_mount(script, dir.path()) else {
        return;
    };
    let probe = ("SD_HEALTHCHECK_PROBE", "writable:hung --timeout 500ms");
    let mut wrapped = Wrapped::start(command, dir, &[probe]);
    assert!(!wrapped.hear("timed out").contains("READY=1"));
    wrapped.tell_service();
    wrapped.hear("READY=1");
    wrapped.tell_service();
    wrapped.ends();
}

#[test]
fn a_lost_dns_packet_does_not_hold_up_the_next_attempt() {
    let dir = TempDir::new().unwrap();
    if !require(
        has_program("ip") && has_program("python3"),
        "ip and python3",
    ) {
        return;
    }
    // It ignores its first client, and tells all others that there is no such name.
    let name_server = r#"
import socket, subprocess, sys, threading
server = socket.socket(type=socket.SOCK_DGRAM)
server.bind(("127.0.0.1", 53))
def serve():
    _, first = server.recvfrom(512)
    while True:
        query, client = server.recvfrom(512)
        if client != first:
            server.sendto(query[:2] + b"\x81\x83" + query[4:], client)
threading.Thread(target=serve, daemon=True).start()
sys.exit(subprocess.run(sys.argv[1:]).returncode)"#;
    let resolver = "nameserver 127.0.0.1\noptions timeout:30\n";
    fs::write(dir.path().join("resolv.conf"), resolver).unwrap();
    let script = r#"
        ip link set lo up
        mount --bind resolv.conf /etc/resolv.conf
        python3 -c "$SERVER" "$HEALTHBOX" health-probe tcp://app.test:1 --timeout 2s --wait 3s"#;
    let Some(mut command) = isolated(script, dir.path()) else {
        return;
    };
    (command.env("SERVER", name_server)).fails("cannot find the host");
}

#[test]
fn a_fifo_that_stays_silent_times_out() {
    let dir = TempDir::new().unwrap();
    let script = r#"
        mkfifo token
        exec 3<>token
        "$0" health-probe http://app/ --unix-socket @absent --header @token --timeout 200ms"#;
    Command::new("sh")
        .args(["-ec", script, crate::support::BINARY])
        .current_dir(&dir)
        .fails("timed out after 200ms");
}

/// Panics while the file exists.
struct Buggy {
    trigger: tempfile::TempPath,
    blocks: bool,
}

impl Examine for Buggy {
    fn examine(&self, _: Instant) -> Outcome {
        assert!(!self.trigger.exists(), "hunter2");
        Ok(())
    }

    fn task(self: Arc<Self>, deadline: Instant) -> Option<Task<'static>> {
        (!self.blocks).then(|| Task::new(async move { self.examine(deadline) }))
    }
}

#[test]
fn a_panic_fails_one_attempt_and_says_where() {
    for blocks in [false, true] {
        let trigger = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        let path = trigger.to_path_buf();
        let mut runner = Runner::new(Check::BuiltIn(Arc::new(Buggy { trigger, blocks })));
        let mut attempt = || runner.run(Instant::now() + Duration::from_secs(60)).outcome;
        let Err(Failure::Trouble(reason)) = attempt() else {
            panic!("the panic went unnoticed");
        };
        assert!(reason.contains("probe/stuck.rs:") && !reason.contains(crate::SECRET));
        fs::remove_file(path).unwrap();
        assert_eq!(attempt(), Ok(()));
    }
}
