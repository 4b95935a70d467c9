//! The rule: a wrapped service behaves as it does unwrapped. Each row runs both ways.

use crate::rig::{Rig, Unit};
use crate::{puppet, side_by_side, support};

struct Row {
    name: &'static str,
    settings: &'static str,
    /// Steps of `puppet.c`.
    service: &'static str,
    /// What the admin does: see [`perform`].
    admin: &'static str,
    /// `$SERVICE_RESULT $EXIT_CODE $EXIT_STATUS`, then the service's output, for each run.
    expected: &'static str,
}

const fn row(
    name: &'static str,
    settings: &'static str,
    service: &'static str,
    admin: &'static str,
    expected: &'static str,
) -> Row {
    Row {
        name,
        settings,
        service,
        admin,
        expected,
    }
}

const WATCHDOG: &str = "WatchdogSec=3s";
const QUICK_STOP: &str = "TimeoutStopSec=3s";
const ON_ABNORMAL: &str = "Restart=on-abnormal\nRestartSec=0";

/// `await-file:go` holds a service until the admin has seen it start.
/// Unwrapped, a slow stop needs `WATCHDOG_USEC=0`, in case a ping crossed the signal.
#[rustfmt::skip]
const ROWS: &[Row] = &[
    // Exits
    row("exit-0", "", "ready await-file:go exit:0", "start go", "success exited 0"),
    row("exit-1", "", "ready await-file:go exit:1", "start go", "exit-code exited 1"),
    row("exit-143", "", "ready await-file:go exit:143", "start go", "exit-code exited 143"),
    row("exit-255", "", "ready await-file:go exit:255", "start go", "exit-code exited 255"),
    row("exit-listed-as-success", "SuccessExitStatus=7", "ready await-file:go exit:7", "start go", "success exited 7"),
    row("exit-0-before-ready", "", "exit:0", "begin", "protocol exited 0"),
    row("exit-4-before-ready", "", "exit:4", "begin", "exit-code exited 4"),
    row("daemonizes", "", "fork setsid end exit:0", "begin", "protocol exited 0"),
    row("leaves-a-child", "", "fork ignore:TERM end ready await-file:go exit:0", "start go", "success exited 0"),
    // Deaths
    row("dies-of-segv", "", "ready await-file:go raise:SEGV", "start go", "signal killed SEGV"),
    row("dies-of-bus", "", "ready await-file:go raise:BUS", "start go", "signal killed BUS"),
    row("dies-of-abrt", "", "ready await-file:go raise:ABRT", "start go", "signal killed ABRT"),
    row("dies-of-kill", "", "ready await-file:go raise:KILL", "start go", "signal killed KILL"),
    row("dies-of-pipe", "", "ready await-file:go raise:PIPE", "start go", "success killed PIPE"),
    row("dies-of-rtmin", "", "ready await-file:go raise:RTMIN", "start go", "signal killed RTMIN+0"),
    row("dies-before-ready", "", "raise:ILL", "begin", "signal killed ILL"),
    row("crash-restarts", ON_ABNORMAL, "ready await-file:go rm:go sick raise:SEGV", "start go ended running stop", "signal killed SEGV, success killed TERM"),
    row("exit-139-does-not-restart", ON_ABNORMAL, "ready await-file:go exit:139", "start go failed", "exit-code exited 139"),
    // Signals from the admin
    row("hup-unhandled", "", "ready", "start kill:HUP", "success killed HUP"),
    row("usr1-unhandled", "", "ready", "start kill:USR1", "signal killed USR1"),
    row("segv-sent", "", "ready", "start kill:SEGV", "signal killed SEGV"),
    row("pipe-ignored", "", "ready", "start kill:PIPE stop", "success killed TERM"),
    row("pipe-not-ignored", "IgnoreSIGPIPE=no", "ready", "start kill:PIPE", "success killed PIPE"),
    row("signals-handled", "", "catch:USR2 catch:WINCH catch:RTMAX ready await:USR2 await:WINCH await:RTMAX exit:0", "start kill:USR2 kill:WINCH kill:RTMAX", "success exited 0, got USR2, got WINCH, got RTMAX"),
    row("term-refused-once", WATCHDOG, "catch:TERM ready await:TERM sleep:4000 say:alive await:TERM exit:0", "start kill:TERM said:alive running stop", "success exited 0, got TERM, alive, got TERM"),
    row("term-refused-then-hangs", WATCHDOG, "catch:TERM ready await:TERM sick", "start kill:TERM", "watchdog killed ABRT, got TERM"),
    // Stops
    row("stop", "", "ready", "start stop", "success killed TERM"),
    row("stop-exits-0", "", "catch:TERM ready await:TERM exit:0", "start stop", "success exited 0, got TERM"),
    row("stop-exits-3", "", "catch:TERM ready await:TERM exit:3", "start stop", "exit-code exited 3, got TERM"),
    row("stop-crashes", "", "catch:TERM ready await:TERM raise:SEGV", "start stop", "signal killed SEGV, got TERM"),
    row("stop-outlasts-watchdog", WATCHDOG, "catch:TERM ready await:TERM quiet notify:WATCHDOG_USEC=0 sleep:2000 sick sleep:4000 exit:0", "start stop", "success exited 0, got TERM"),
    row("stop-ignored", QUICK_STOP, "ignore:TERM ready", "start stop", "timeout killed KILL"),
    row("stop-while-starting", "", "catch:TERM say:up await:TERM exit:0", "begin said:up stop", "success exited 0, up, got TERM"),
    row("stop-while-frozen", "", "ready await-file:go say:freezing raise:STOP", "start go said:freezing stop", "success killed TERM, freezing"),
    row("stop-by-int", "KillSignal=INT", "ready", "start stop", "success killed INT"),
    row("stop-by-quit", "KillSignal=QUIT", "catch:QUIT ready await:QUIT exit:0", "start stop", "success exited 0, got QUIT"),
    row("stop-by-winch", "KillSignal=WINCH\nWatchdogSec=3s", "catch:WINCH ready await:WINCH quiet notify:WATCHDOG_USEC=0 sleep:4000 exit:0", "start stop", "success exited 0, got WINCH"),
    row("stop-with-sighup", "SendSIGHUP=yes\nWatchdogSec=3s", "catch:TERM catch:HUP ready await:TERM await:HUP quiet notify:WATCHDOG_USEC=0 sleep:500 sick sleep:4000 exit:0", "start stop", "success exited 0, got TERM, got HUP"),
    row("stop-by-command", "WatchdogSec=3s\nNotifyAccess=all\nExecStop=systemd-notify WATCHDOG_USEC=0\nExecStop=sh -c 'sleep 2; touch go; sleep 6'", "ready await-file:go sick sleep:4000 exit:0", "start stop", "success exited 0"),
    row("restart", "", "catch:TERM ready await:TERM sick exit:0", "start restart stop", "success exited 0, success exited 0, got TERM, got TERM"),
    row("start-times-out", "TimeoutStartSec=2s", "", "begin", "timeout killed TERM"),
    row("start-outlasts-watchdog", WATCHDOG, "sleep:4000 ready", "start stop", "success killed TERM"),
    row("runtime-limit", "RuntimeMaxSec=1s", "ready", "begin", "timeout killed TERM"),
    // Reloads
    row("reload", WATCHDOG, "catch:HUP ready await:HUP say:again await:HUP say:done", "start reload said:again running reload said:done running stop", "success killed TERM, got HUP, again, got HUP, done"),
    row("reload-fails", "", "catch:HUP ready await:HUP exit:6", "start kill:HUP", "exit-code exited 6, got HUP"),
    row("reload-hangs", WATCHDOG, "catch:HUP ready await:HUP sick", "start kill:HUP", "watchdog killed ABRT, got HUP"),
    // The watchdog
    row("watchdog-fed", WATCHDOG, "ready sleep:7000 exit:0", "start", "success exited 0"),
    row("watchdog-hang", WATCHDOG, "ready await-file:go sick", "start go", "watchdog killed ABRT"),
    row("watchdog-frozen", WATCHDOG, "ready await-file:go sick raise:STOP", "start go", "watchdog killed ABRT"),
    row("watchdog-slow-dump", WATCHDOG, "catch:ABRT ready await-file:go sick await:ABRT sleep:1000 say:dumped exit:2", "start go", "watchdog exited 2, got ABRT, dumped"),
    row("watchdog-abrt-ignored", "WatchdogSec=3s\nTimeoutAbortSec=1s", "ignore:ABRT ready await-file:go sick", "start go", "watchdog killed KILL"),
    row("watchdog-own-signal", "WatchdogSec=3s\nWatchdogSignal=USR2", "ready await-file:go sick", "start go", "watchdog killed USR2"),
    row("watchdog-after-restart", WATCHDOG, "ready await-file:go sick", "start restart go failed", "success killed TERM, watchdog killed ABRT"),
];

#[test]
fn wrapped_and_unwrapped_agree() {
    let Some(rig) = Rig::start(&[]) else { return };
    let wrapper = format!("{} ", rig.program("sd-healthcheck"));
    let runs: Vec<(&Row, &str, &str)> = ROWS
        .iter()
        .flat_map(|row| [(row, "unwrapped", ""), (row, "wrapped", &wrapper)])
        .collect();
    side_by_side(&runs, |&(row, way, prefix)| {
        let settings = format!(
            "Environment=\"SD_HEALTHCHECK_CMD={}\"\nExecStart={prefix}{} {}\n{}",
            puppet::CHECK,
            rig.program("puppet"),
            row.service,
            row.settings,
        );
        let unit = rig.unit(&format!("{}-{way}", row.name), &settings);
        for step in row.admin.split(' ') {
            perform(&unit, step);
        }
        unit.end(1);
        let told = unit.read("ends") + &unit.read("out");
        assert_eq!(
            told.lines().collect::<Vec<_>>().join(", "),
            row.expected,
            "{} {way}",
            row.name
        );
    });
}

fn perform(unit: &Unit, step: &str) {
    match step.split_once(':').unwrap_or((step, "")) {
        ("begin", _) => drop(unit.ctl("start --no-block")),
        ("go", _) => unit.write("go", ""),
        ("kill", signal) => unit.signal_main(signal),
        ("said", word) => support::eventually(step, || unit.read("out").contains(word)),
        ("ended", _) => drop(unit.end(1)),
        ("running" | "failed", _) => unit.await_property("SubState", step),
        _ => drop(unit.ctl(step)),
    }
}
