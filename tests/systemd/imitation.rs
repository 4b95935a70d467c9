//! `sd-notify-test` against the systemd that it plays. Each row runs under both.

use serde_json::Value;

use crate::rig::Rig;
use crate::{puppet, side_by_side, support};

/// A name, options of `sd-notify-test`, steps of `puppet.c`, and how it ends: `$SERVICE_RESULT
/// $EXIT_CODE $EXIT_STATUS`, "ready" if it ever was, and the last status in brackets.
type Row = (&'static str, &'static str, &'static str, &'static str);

const WATCHDOG: &str = "--watchdog 2s";

#[rustfmt::skip]
const ROWS: &[Row] = &[
    // Results
    ("exit-0", "", "ready exit:0", "success exited 0 ready []"),
    ("exit-3", "", "ready exit:3", "exit-code exited 3 ready []"),
    ("exit-0-early", "", "exit:0", "protocol exited 0 []"),
    ("exit-3-early", "", "exit:3", "exit-code exited 3 []"),
    ("term-early", "", "raise:TERM", "protocol killed TERM []"),
    ("hup", "", "ready raise:HUP", "success killed HUP ready []"),
    ("int", "", "ready raise:INT", "success killed INT ready []"),
    ("pipe", "", "ready raise:PIPE", "success killed PIPE ready []"),
    ("quit", "", "ready raise:QUIT", "signal killed QUIT ready []"),
    ("segv", "", "ready raise:SEGV", "signal killed SEGV ready []"),
    ("rtmin", "", "ready raise:RTMIN", "signal killed RTMIN+0 ready []"),
    // Starting, reloading and stopping
    ("start-timeout", "--timeout-start 1s", "", "timeout killed TERM []"),
    ("ready-too-late", "--timeout-start 2s", "catch:TERM await:TERM ready exit:0", "timeout exited 0 []"),
    ("start-extended", "--timeout-start 2s", "notify:EXTEND_TIMEOUT_USEC=20000000 sleep:3000 ready exit:0", "success exited 0 ready []"),
    ("stop", "--for 0", "ready", "success killed TERM ready []"),
    ("stop-143", "--for 0", "catch:TERM ready await:TERM exit:143", "exit-code exited 143 ready []"),
    ("stop-sends-cont", "--for 0", "catch:TERM catch:CONT ready await:TERM await:CONT exit:0", "success exited 0 ready []"),
    ("stop-timeout", "--for 0 --timeout-stop 2s", "ignore:TERM ready", "timeout killed KILL ready []"),
    ("stop-extended", "--for 0 --timeout-stop 2s", "catch:TERM ready await:TERM notify:EXTEND_TIMEOUT_USEC=20000000 sleep:3000 exit:0", "success exited 0 ready []"),
    ("stopping-starts-the-clock", "--timeout-stop 2s", "ready notify:STOPPING=1", "timeout killed KILL ready []"),
    ("stopping-before-ready", "--timeout-stop 2s", "notify:STOPPING=1 ready sleep:3000 exit:0", "success exited 0 ready []"),
    ("reload", "--reload-after 0", "catch:HUP ready await:HUP notify:RELOADING=1 notify:READY=1|STATUS=again exit:0", "success exited 0 ready [again]"),
    ("reload-timeout", "--timeout-start 2s", "ready notify:RELOADING=1 sleep:3000 exit:0", "success exited 0 ready []"),
    // The watchdog
    ("fed", WATCHDOG, "ready sleep:3000 exit:0", "success exited 0 ready []"),
    ("starved", WATCHDOG, "notify:READY=1", "watchdog killed ABRT ready []"),
    ("frozen", WATCHDOG, "ready raise:STOP", "watchdog killed ABRT ready []"),
    ("abort-exits-0", WATCHDOG, "catch:ABRT notify:READY=1 await:ABRT exit:0", "watchdog exited 0 ready []"),
    ("abort-ignored", "--watchdog 1s --timeout-stop 2s", "ignore:ABRT notify:READY=1", "watchdog killed KILL ready []"),
    ("idle-before-ready", WATCHDOG, "sleep:3000 ready exit:0", "success exited 0 ready []"),
    ("ping-before-ready", WATCHDOG, "notify:WATCHDOG=1", "watchdog killed ABRT []"),
    ("idle-while-stopping", WATCHDOG, "notify:READY=1 notify:STOPPING=1 sleep:3000 exit:0", "success exited 0 ready []"),
    ("ping-while-stopping", WATCHDOG, "notify:READY=1 notify:STOPPING=1 notify:WATCHDOG=1", "watchdog killed ABRT ready []"),
    ("starved-in-reload", WATCHDOG, "notify:READY=1 notify:RELOADING=1", "watchdog killed ABRT ready []"),
    ("disarmed", WATCHDOG, "notify:READY=1|WATCHDOG_USEC=0 notify:WATCHDOG=1 sleep:3000 exit:0", "success exited 0 ready []"),
    ("armed-by-service", "", "notify:READY=1|WATCHDOG_USEC=0x30000", "watchdog killed ABRT ready []"),
    ("watchdog-extended", WATCHDOG, "notify:READY=1|EXTEND_TIMEOUT_USEC=20000000 sleep:3000 exit:0", "success exited 0 ready []"),
    ("triggered", "", "ready notify:WATCHDOG=trigger", "watchdog killed ABRT ready []"),
    // Datagrams
    ("4096-bytes", "", "pad:4096 exit:0", "success exited 0 ready []"),
    ("4097-bytes", "", "pad:4097 exit:0", "protocol exited 0 []"),
    ("nul-inside", "", "notify:READY=1|~00STATUS=x exit:0", "protocol exited 0 []"),
    ("nul-at-the-end", "", "notify:READY=1~00 exit:0", "success exited 0 ready []"),
    ("empty", "", "notify: ready exit:0", "success exited 0 ready []"),
    ("carriage-return", "", "notify:STATUS=a~0dREADY=1 exit:0", "success exited 0 ready [a]"),
    ("near-misses", "", "notify:READY=1~20|ready=1|READY=yes exit:0", "protocol exited 0 []"),
    ("first-key-wins", "", "notify:READY=1|STATUS=a|STATUS=b|WATCHDOG=x|WATCHDOG=trigger sleep:500 exit:0", "success exited 0 ready [a]"),
    ("bad-utf8", "", "notify:STATUS=a notify:READY=1|STATUS=~ff exit:0", "success exited 0 ready []"),
    ("noncharacter", "", "notify:READY=1|STATUS=~ef~bf~be exit:0", "success exited 0 ready []"),
    ("barrier", "", "ready barrier exit:0", "success exited 0 ready []"),
    ("barrier-not-alone", "", "notify:READY=1|BARRIER=1 exit:0", "protocol exited 0 []"),
    // Senders
    ("child-refused", "", "fork ready touch:sent end await-file:sent exit:0", "protocol exited 0 []"),
    ("child-allowed", "--notify-access all", "fork ready barrier touch:sent end await-file:sent exit:0", "success exited 0 ready []"),
    ("mainpid", "", "fork await-file:named ready sleep:1000 exit:5 end mainpid barrier touch:named exit:9", "exit-code exited 5 ready []"),
    ("mainpid-manager", "", "notify:MAINPID=1 ready exit:0", "success exited 0 ready []"),
];

#[test]
fn sd_notify_test_and_systemd_agree() {
    let Some(rig) = Rig::start(&[]) else { return };
    side_by_side(ROWS, |&(name, options, service, expected)| {
        assert_eq!(
            under_systemd(&rig, name, options, service),
            expected,
            "{name} under systemd"
        );
    });
    side_by_side(ROWS, |&(name, options, service, expected)| {
        assert_eq!(
            under_imitation(options, service),
            expected,
            "{name} under sd-notify-test"
        );
    });
}

fn summary(end: &str, ready: bool, status: &str) -> String {
    format!("{end}{} [{status}]", if ready { " ready" } else { "" })
}

fn under_systemd(rig: &Rig, name: &str, options: &str, service: &str) -> String {
    let mut settings = format!("ExecStart={} {service}", rig.program("puppet"));
    let mut commands = vec!["start --no-block"];
    for option in options.split_whitespace().collect::<Vec<_>>().chunks(2) {
        match option {
            ["--watchdog", value] => settings += &format!("\nWatchdogSec={value}"),
            ["--timeout-start", value] => settings += &format!("\nTimeoutStartSec={value}"),
            ["--timeout-stop", value] => settings += &format!("\nTimeoutStopSec={value}"),
            ["--notify-access", value] => settings += &format!("\nNotifyAccess={value}"),
            ["--for", "0"] => commands = vec!["start", "stop"],
            ["--reload-after", "0"] => commands = vec!["start", "reload --no-block"],
            _ => panic!("{option:?} has no counterpart"),
        }
    }
    let unit = rig.unit(name, &settings);
    for command in commands {
        unit.ctl(command);
    }
    let end = unit.end(1);
    summary(
        &end,
        unit.at_end("ActiveEnterTimestampMonotonic") != "0",
        &unit.at_end("StatusText"),
    )
}

fn under_imitation(options: &str, service: &str) -> String {
    let dir = tempfile::tempdir().unwrap();
    let output = support::applet("sd-notify-test")
        .arg("--json")
        .args(options.split_whitespace())
        .arg(puppet::path())
        .args(service.split_whitespace())
        .current_dir(&dir)
        .output()
        .unwrap();
    let timeline = String::from_utf8(output.stdout).unwrap();
    let last: Value = serde_json::from_str(timeline.lines().last().unwrap()).unwrap();
    let text = |key: &str| last[key].as_str().unwrap_or_default();
    assert_eq!(output.status.success(), text("result") == "success");
    let end = ["result", "exit_code", "exit_status"].map(text).join(" ");
    summary(&end, !last["ready_after"].is_null(), text("status"))
}
