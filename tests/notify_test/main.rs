//! `sd-notify-test` as a program. `tests/systemd/imitation.rs` compares its verdicts with systemd's.

#[path = "../puppet/mod.rs"]
mod puppet;
#[path = "../support/mod.rs"]
mod support;

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader, Lines};
use std::os::unix::ffi::OsStrExt;
use std::process::{Child, ChildStdout, Command, Output, Stdio};

use healthbox::sys::{signals, tree};
use nix::unistd::Pid;
use serde_json::{Value, json};
use support::text;
use tempfile::TempDir;

/// The words are split at spaces, and `PUPPET` stands for that program.
fn command(words: &str) -> (Command, TempDir) {
    let dir = tempfile::tempdir_in("/tmp").unwrap();
    let mut command = support::applet("sd-notify-test");
    command.current_dir(&dir).env("TMPDIR", dir.path());
    command.args(words.split_whitespace().map(|word| match word {
        "PUPPET" => puppet::path().as_os_str(),
        word => word.as_ref(),
    }));
    (command, dir)
}

fn run(words: &str) -> Output {
    let (mut command, _dir) = command(words);
    command.output().unwrap()
}

fn events(output: &Output) -> Vec<Value> {
    text(&output.stdout)
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[track_caller]
fn assert_in_order(output: &Output, parts: &[&str]) {
    let timeline = text(&output.stdout);
    let mut rest = timeline.as_str();
    for part in parts {
        rest = rest
            .split_once(part)
            .unwrap_or_else(|| panic!("no {part:?} in its place:\n{timeline}"))
            .1;
    }
}

#[test]
fn a_good_life_is_told_in_order() {
    let output = run(
        "--reload-after 0 --for=2s PUPPET catch:HUP ready await:HUP notify:RELOADING=1 notify:READY=1",
    );
    let parts = [
        "started",
        "READY=1",
        "running",
        "SIGHUP",
        "RELOADING=1",
        "state    reload",
        "running",
    ];
    assert_in_order(&output, &parts);
    assert_in_order(
        &output,
        &[
            "stop-sigterm",
            "SIGTERM to",
            "SIGCONT to",
            "was killed by SIGTERM",
        ],
    );
    assert!(output.stdout.ends_with(b"\nResult=success\n") && output.status.success());
}

#[test]
fn each_failure_has_its_result_and_exits_1() {
    for (words, result) in [
        ("PUPPET exit:0", "protocol"),
        ("PUPPET ready exit:2", "exit-code"),
        ("PUPPET ready raise:SEGV", "signal"),
        ("--timeout-start 100ms PUPPET", "timeout"),
        (
            "--for 0 --timeout-stop 100ms PUPPET ignore:TERM ready",
            "timeout",
        ),
        ("--watchdog 100ms PUPPET ready raise:STOP", "watchdog"),
        ("PUPPET ready notify:WATCHDOG=trigger", "watchdog"),
    ] {
        let output = run(words);
        assert!(
            text(&output.stdout).ends_with(&format!("\nResult={result}\n")),
            "{words}"
        );
        assert_eq!(output.status.code(), Some(1));
    }
}

#[test]
fn zero_and_infinity_are_no_limit() {
    let output = run(
        "--watchdog 0 --timeout-start 0 --timeout-stop infinity --for 0.2 PUPPET sleep:100 notify:READY=1",
    );
    assert!(output.status.success());
}

#[test]
fn what_systemd_would_drop_or_trip_over_is_explained() {
    for (steps, explanation) in [
        ("pad:4097", "dropped  it is longer than 4096 bytes"),
        ("notify:READY=1~00~00", "dropped  it has a NUL"),
        (
            "notify:BARRIER=1",
            "dropped  BARRIER=1 needs one file descriptor",
        ),
        (
            "fork ready touch:sent end await-file:sent",
            "NotifyAccess=main allows only",
        ),
        (
            "notify:READY=1~20",
            "ignored  \"READY=1 \": the value must be exactly 1",
        ),
        ("notify:STATUS=~ff", "not UTF-8"),
        ("notify:MAINPID=1", "no live process of the service"),
        ("notify:WATCHDOG=1", "arms the watchdog before READY=1"),
    ] {
        assert_in_order(
            &run(&format!("--watchdog 1h PUPPET {steps} exit:0")),
            &[explanation, "Result=protocol"],
        );
    }
}

#[test]
fn a_message_cannot_steer_the_terminal() {
    let output = run("PUPPET notify:STATUS=~1b[2J~08 exit:0");
    assert_in_order(&output, &[r"STATUS=\u{1b}[2J\u{8}"]);
}

#[test]
fn json_has_standard_output_to_itself() {
    let output = run("--json PUPPET say:hello notify:READY=1|STATUS=\"up\" barrier exit:3");
    assert_eq!(text(&output.stderr), "hello\n");
    let events = events(&output);
    assert_eq!(events[1]["lines"], json!(["READY=1", "STATUS=\"up\""]));
    assert_eq!(events[1]["pid"], events[0]["pid"]);
    assert!(events.is_sorted_by_key(|event| event["time"].as_f64().unwrap()));
    let last = events.last().unwrap();
    let fields = ["event", "result", "exit_code", "exit_status", "status"]
        .map(|key| last[key].as_str().unwrap());
    assert_eq!(fields, ["result", "exit-code", "exited", "3", "\"up\""]);
    assert!(last["ready_after"].is_f64());
}

#[test]
fn a_child_may_notify_or_take_over_if_allowed() {
    let by_child = "--notify-access all --abstract PUPPET fork ready barrier touch:sent end await-file:sent exit:0";
    assert!(run(by_child).status.success());
    let handed_over = run(
        "PUPPET fork await-file:named ready sleep:200 exit:5 end mainpid barrier touch:named exit:9",
    );
    assert_in_order(&handed_over, &["MAINPID=", "running", "Result="]);
    assert!(!text(&handed_over.stdout).contains("status 9"));
}

#[test]
fn the_service_starts_as_under_systemd() {
    let (mut command, _dir) = command("--json --watchdog 1min --env A=b=c --env=D= sh -c");
    let script = r#"[ "$WATCHDOG_PID $SYSTEMD_EXEC_PID" = "$$ $$" ] && [ -S "$NOTIFY_SOCKET" ] &&
        echo "$WATCHDOG_USEC $A ${D-unset} $KEPT ${LISTEN_FDS-unset} $0" $(readlink /proc/$$/fd/0)"#;
    command
        .arg(script)
        .arg(OsStr::from_bytes(b"\xff"))
        .envs([("KEPT", "yes"), ("LISTEN_FDS", "1")]);
    let output = command.stdin(Stdio::piped()).output().unwrap();
    assert_eq!(output.stderr, b"60000000 b=c  yes unset \xff /dev/null\n");
}

#[test]
fn our_own_signal_state_does_not_reach_the_service() {
    let mut command = Command::new(puppet::path());
    command.args([
        "ignore:INT",
        "ignore:CHLD",
        "catch:USR1",
        "exec",
        support::BINARY,
        "sd-notify-test",
        "--abstract",
    ]);
    let output = command
        .args(["grep", "^Sig[BI]", "/proc/self/status"])
        .output()
        .unwrap();
    // The C library keeps signals 32 and 33 to itself.
    assert_in_order(
        &output,
        &[
            "SigBlk:\t0000000000000000\nSigIgn:\t0000000",
            "0001000\n",
            "Result=protocol",
        ],
    );
}

#[test]
fn nothing_is_left_behind() {
    let (mut command, dir) = command("sh -c");
    let script = "trap '' TERM
        for i in 1 2 3; do (setsid sleep 999 & echo $! >>pids); done
        (while :; do sleep 999 & sleep 0.01; done) &";
    // This returns only once no process holds the output open.
    assert_in_order(
        &command.arg(script).output().unwrap(),
        &["killing the processes that are left"],
    );
    for pid in fs::read_to_string(dir.path().join("pids")).unwrap().lines() {
        assert_eq!(tree::parent(Pid::from_raw(pid.parse().unwrap())), None);
    }
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 1, "the socket is gone");
}

struct Live {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    _dir: TempDir,
}

impl Live {
    fn ready(words: &str) -> Self {
        let (mut command, _dir) = command(words);
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut live = Self { child, lines, _dir };
        live.line_with("running");
        live
    }

    fn line_with(&mut self, text: &str) -> String {
        self.lines
            .by_ref()
            .map(Result::unwrap)
            .find(|line| line.contains(text))
            .expect(text)
    }

    fn signal(&self, number: i32) {
        signals::send(Pid::from_raw(self.child.id() as i32), number);
    }
}

#[test]
fn a_signal_stops_the_service_and_a_second_interrupt_kills_it() {
    for number in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT] {
        let mut live = Live::ready("PUPPET ready");
        live.signal(number);
        assert_eq!(live.line_with("Result="), "Result=success");
        assert!(live.child.wait().unwrap().success());
    }
    let mut live = Live::ready("PUPPET ignore:TERM ready");
    live.signal(libc::SIGINT);
    live.line_with("SIGTERM");
    live.signal(libc::SIGINT);
    assert_eq!(live.line_with("Result="), "Result=signal");
    assert_eq!(live.child.wait().unwrap().code(), Some(1));
}

#[test]
fn a_reader_that_leaves_stops_the_service() {
    let Live {
        mut child,
        lines,
        _dir,
    } = Live::ready("PUPPET ready");
    drop(lines);
    assert!(child.wait().unwrap().success());
}

#[test]
fn it_runs_the_wrapper() {
    let (mut command, _dir) = command("--watchdog 2s --env");
    command.args([
        "SD_HEALTHCHECK_CMD=mkdir passed",
        support::BINARY,
        "sd-healthcheck",
        "sleep",
        "999",
    ]);
    let output = command.output().unwrap();
    assert_in_order(
        &output,
        &[
            "READY=1",
            "Unhealthy",
            "SIGABRT",
            "was killed by SIGABRT",
            "Result=watchdog",
        ],
    );
    assert!(!text(&output.stdout).contains("dropped") && !text(&output.stdout).contains("ignored"));
}

#[test]
fn bad_input_gets_one_line() {
    for (words, code, advice) in [
        ("", 2, "COMMAND"),
        ("--watchdog soon true", 2, "soon"),
        ("--notify-access none true", 2, "main or all"),
        ("--env =x true", 2, "NAME=VALUE"),
        ("--frobnicate true", 2, "--help"),
        ("--for", 2, "--for"),
        ("./absent", 1, "check its path"),
    ] {
        let output = run(words);
        let complaint = text(&output.stderr);
        assert!(
            complaint.lines().count() == 1 && complaint.contains(advice),
            "{complaint}"
        );
        assert_eq!(
            (output.status.code(), output.stdout.len()),
            (Some(code), 0),
            "{words}"
        );
    }
}
