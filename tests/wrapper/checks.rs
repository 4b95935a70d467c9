//! Readiness, the watchdog and the status. The exact pauses are tested on the state machine.

use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::time::{Duration, Instant};

use healthbox::sys::process::Exit;

use crate::harness::*;
use crate::support::{self, eventually};

#[test]
fn the_first_pass_sends_ready_and_a_ping_together() {
    let mut wrapper =
        plan(&[W_1S, (TIMEOUT, "900ms"), (INTERVAL, "50ms")]).puppet("await-file:go ready");
    let waiting = wrapper.expect("exited with status 1") + &wrapper.listen(200);
    assert!(waiting.starts_with("STATUS=Not ready since 2"), "{waiting}");
    assert!(
        !waiting.contains("READY=") && !waiting.contains("WATCHDOG="),
        "{waiting}"
    );
    wrapper.touch("go");
    assert_eq!(
        wrapper.expect("READY=1"),
        "READY=1\nWATCHDOG=1\nSTATUS=Healthy\n"
    );
    assert_eq!(wrapper.expect(""), "WATCHDOG=1\n");
}

#[test]
fn readiness_does_not_wait_for_a_long_watchdog() {
    plan(&[W_1H]).puppet("sleep:300 ready").expect("READY=1");
}

#[test]
fn without_a_watchdog_it_gives_readiness_only() {
    let not_ours = [W_1S, ("WATCHDOG_PID", "1")];
    for variables in [&[][..], &[(WATCHDOG, "0")], &not_ours] {
        let mut wrapper = plan(&[variables, &[(CMD, "echo checked")]].concat()).puppet("");
        assert_eq!(wrapper.expect(""), "READY=1\nSTATUS=Ready\n");
        assert_eq!(wrapper.listen(700), "");
        assert_eq!(wrapper.read("out"), "checked\n");
    }
}

#[test]
fn a_failure_withholds_the_ping_and_only_changes_are_logged() {
    let mut wrapper = plan(&[
        W_1S,
        (CMD, "echo; test ! -e sick"),
        (TIMEOUT, "900ms"),
        (INTERVAL, "50ms"),
    ])
    .puppet("");
    wrapper.expect("READY=1");
    wrapper.touch("sick");
    assert!(
        !wrapper
            .expect("STATUS=Unhealthy since")
            .contains("WATCHDOG")
    );
    let checks = wrapper.read("out").len();
    eventually("it has retried", || wrapper.read("out").len() > checks + 3);
    assert_eq!(wrapper.listen(0), "");

    wrapper.remove("sick");
    assert_eq!(wrapper.expect(""), "WATCHDOG=1\nSTATUS=Healthy\n");
    wrapper.expect("WATCHDOG=1");
    assert_eq!(wrapper.read("err").lines().count(), 3);
}

#[test]
fn the_status_names_the_cause() {
    for (check, cause) in [
        ("exit 7", "exited with status 7"),
        ("kill -USR1 $$", "was killed by SIGUSR1"),
        ("crul --fail", "status 127 (command not found)"),
        ("/dev/null", "status 126 (command not executable)"),
        ("sleep 1.2", "timed out after 1s (SD_HEALTHCHECK_TIMEOUT"),
    ] {
        plan(&[(WATCHDOG, "4000000"), (CMD, check)])
            .puppet("")
            .expect(cause);
    }
}

#[test]
fn the_time_out_variable_lifts_the_limit() {
    let slow = [
        (WATCHDOG, "4000000"),
        (CMD, "sleep 1.2"),
        (TIMEOUT, "3s 500ms"),
        (INTERVAL, "0.1"),
    ];
    plan(&slow).puppet("").expect("READY=1");
}

#[test]
fn checks_come_no_sooner_than_the_interval() {
    for (setting, interval) in [("", 500), ("700ms", 700)] {
        let began = Instant::now();
        let mut wrapper = plan(&[W_1S, (CMD, "true"), (INTERVAL, setting)]).puppet("");
        for _ in 0..3 {
            wrapper.expect("WATCHDOG=1");
        }
        assert!(began.elapsed() >= Duration::from_millis(2 * interval));
    }
}

#[test]
fn output_is_streamed_and_stays_out_of_the_status() {
    let mut wrapper = plan(&[(
        CMD,
        "echo hunter2; echo hunter3 >&2; until [ -e go ]; do sleep 0.1; done; false",
    )])
    .puppet("");
    wrapper.await_text("out", "hunter2");
    wrapper.await_text("err", "hunter3");
    wrapper.touch("go");
    wrapper.expect("status 1");
    assert!(!wrapper.heard.concat().contains("hunter"));
}

#[test]
fn no_process_outlives_its_time_out() {
    const SLEEP: &str = "sh -c 'echo $$ >>pid; exec sleep 999'";
    // timeout(1) moves to a process group of its own.
    for check in [
        format!("{SLEEP}; :"),
        format!("trap '' TERM; {SLEEP} | cat"),
        format!("timeout 999 {SLEEP}; :"),
    ] {
        plan(&[W_1S, (CMD, &check)]).puppet("").await_death("pid");
    }
}

#[test]
fn what_a_passing_check_leaves_behind_is_removed() {
    let mut wrapper = plan(&[W_1H, (CMD, "sleep 999 & echo $! >pid; exit 0")]).puppet("");
    wrapper.expect("READY=1");
    wrapper.await_death("pid");
}

#[test]
fn a_running_check_ends_with_the_service() {
    let mut wrapper = plan(&[W_1H, (CMD, "sleep 999 & echo $! >pid; touch go; wait")])
        .puppet("await-file:go exit:4");
    assert_eq!(wrapper.end(), Exit::Code(4));
    wrapper.await_death("pid");
}

#[test]
fn a_check_cannot_read_the_services_input() {
    let mut plan = plan(&[(CMD, "cat")]);
    plan.command.stdin(std::process::Stdio::piped());
    plan.puppet("").expect("READY=1");
}

#[test]
fn the_ready_check_gates_start_and_reload_while_the_other_feeds() {
    for ready in [
        ("SD_HEALTHCHECK_READY_CMD", "test -e warm"),
        ("SD_HEALTHCHECK_READY_PROBE", "unix:warm"),
    ] {
        let mut wrapper = plan(&[W_1S, (CMD, "true"), ready]).puppet("ignore:HUP say:up");
        wrapper.await_text("out", "up");
        assert!(!(wrapper.expect("Not ready") + &wrapper.listen(200)).contains("=1"));
        let _listener = UnixListener::bind(wrapper.path("warm")).unwrap();
        wrapper.expect("READY=1");

        wrapper.remove("warm");
        wrapper.signal("HUP");
        wrapper.expect("RELOADING=1");
        let reload_began = wrapper.heard.len();
        wrapper.expect("WATCHDOG=1");
        wrapper.expect("WATCHDOG=1");
        assert!(!wrapper.heard[reload_began..].concat().contains("READY=1"));
        let _listener = UnixListener::bind(wrapper.path("warm")).unwrap();
        wrapper.expect("READY=1");
    }
}

#[test]
fn a_probe_needs_no_process_and_keeps_credentials_to_itself() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    plan(&[W_1S, (PROBE, &format!("tcp://{address}")), ("PATH", "")])
        .puppet("")
        .expect("READY=1");

    let mut wrapper = plan(&[
        W_1S,
        (
            PROBE,
            &format!("http://admin:hunter2@{address}/?key=hunter2"),
        ),
    ])
    .puppet("");
    wrapper.expect("timed out");
    wrapper.await_text("err", "timed out");
    assert!(!(wrapper.heard.concat() + &wrapper.read("err")).contains("hunter2"));
}

#[test]
fn the_socket_may_be_abstract() {
    let name = format!("healthbox-test-{}", std::process::id());
    let mut plan = plan(&[("NOTIFY_SOCKET", &format!("@{name}"))]);
    plan.socket = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap();
    plan.puppet("ready").expect("READY=1");
}

#[test]
fn it_sleeps_between_checks() {
    let mut wrapper = plan(&[W_1H]).puppet("ready");
    wrapper.expect("READY=1");
    eventually("it has not woken for half a second", || {
        let switches = || {
            wrapper.status("voluntary_ctxt_switches") + wrapper.status("nonvoluntary_ctxt_switches")
        };
        let before = switches();
        std::thread::sleep(Duration::from_millis(500));
        switches() == before
    });
    assert_eq!(wrapper.status("Threads"), 1);
}

#[test]
fn as_pid_1_it_reaps_orphans_and_reports_a_signal_by_number() {
    const UNSHARE: &str = "unshare --map-root-user --pid --kill-child --mount-proc";
    let trial = std::process::Command::new("sh")
        .args(["-c", &format!("{UNSHARE} true")])
        .output();
    if !support::require(trial.unwrap().status.success(), "user and PID namespaces") {
        return;
    }
    // PrivatePIDs= in systemd 257 gives the process ID as seen from outside.
    let variables = [
        W_1S,
        ("WATCHDOG_PID", "4711"),
        (CMD, "sleep 9 & echo $! >>orphans"),
    ];
    let mut wrapper = plan_in_shell(&format!("exec {UNSHARE} \"$@\""), &variables).shell(
        "until [ -e go ]; do sleep 0.1; done
         for pid in $(cat orphans); do while [ -e /proc/$pid ]; do sleep 0.1; done; done
         kill -USR1 $$",
    );
    wrapper.expect("WATCHDOG=1");
    wrapper.expect("WATCHDOG=1");
    wrapper.touch("go");
    assert_eq!(wrapper.end(), Exit::Code(128 + libc::SIGUSR1 as u8));
}
