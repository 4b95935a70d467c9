use std::fs::File;
use std::process::Command;

use crate::sandbox::{MOTD, STATE, received};
use crate::{REBOOT, recovery::bls, support};

#[test]
fn a_failure_reaches_syslog_and_telemetry_without_the_checks_output() {
    let machine = sandbox!();
    let syslog = machine.listen("/dev/log");
    machine.install("telem-record-gen");
    machine.set_health(false);
    machine
        .run("health-checker")
        .exits(1)
        .calls(&["telem-record-gen 3"]);
    let lines = received(&syslog);
    assert!(
        lines[0].starts_with("<10>") && lines[0].contains(" health-checker["),
        "{lines:?}"
    );
    assert!(lines[0].contains(r#"ERROR: "/usr/libexec/health-checker/app.sh check" failed"#));
    assert_eq!(
        machine.read("/fake/payload"),
        "Health check failed\napp.sh failed: exited with status 1\n"
    );

    machine.set_health(true);
    machine.run("health-checker").calls(&["telem-record-gen 1"]);
    assert!(received(&syslog)[0].starts_with("<14>"));
}

#[test]
fn telemetry_takes_any_names_and_any_number_of_them() {
    let machine = sandbox!();
    machine.install("telem-record-gen");
    (0..50)
        .for_each(|n| machine.plugin(&format!("{n}-prüfung\x1b\n{}", "x".repeat(200)), "exit 1"));
    machine
        .run("health-checker")
        .calls(&["telem-record-gen 3"])
        .never_says("\x1b");
}

#[test]
fn under_systemd_each_line_is_logged_once() {
    let machine = sandbox!();
    let syslog = machine.listen("/dev/log");
    machine.lend("stat");
    machine.set_health(false);
    machine.run(": >/fake/journal; JOURNAL_STREAM=$(stat -c %d:%i /fake/journal) health-checker >>/fake/journal 2>&1");
    let all = received(&syslog).concat() + &machine.read("/fake/journal");
    assert_eq!(
        ["check\" failed", "Health check failed", "secret-output"]
            .map(|words| all.matches(words).count()),
        [1; 3]
    );
}

#[test]
fn everybody_hears_of_a_rollback_and_of_its_cause() {
    let mut machine = sandbox!();
    machine.install("telem-record-gen");
    machine.configure(&format!(
        "[Boot]\nOnFailure=cat >/fake/failure; cp {STATE} /fake/state; echo hook >>/fake/calls\n\
         OnSuccess=cat >/fake/success\nMetricsFile=/var/lib/node/hc.prom"
    ));
    bls::boot(&mut machine, &["*old.conf"], true);
    assert!(!machine.has(MOTD));

    bls::boot(&mut machine, &["*new+0-3.conf", "old.conf"], false).calls(&[
        "bootctl set-oneshot old.conf",
        "telem-record-gen 3",
        "hook",
        REBOOT,
    ]);
    assert!(
        machine
            .read("/fake/failure")
            .contains(r#""action":{"step":"rollback","to":"old"}"#)
    );
    assert!(machine.read("/fake/state").contains(r#""reboots":1"#));

    machine.plugin("early.sh", &format!("cp {MOTD} /fake/early-motd || true"));
    bls::boot(&mut machine, &["*old.conf", "new+0-3.conf"], true);
    let status = machine
        .run("health-checker status")
        .says("In the last failed boot")
        .says("secret-output")
        .never_says("\x1b")
        .stdout;
    for page in [machine.read("/fake/early-motd"), machine.read(MOTD), status] {
        assert!(
            page.contains("new failed its health check: app.sh")
                && page.contains("rolled back to old"),
            "{page}"
        );
    }
    assert!(
        machine
            .read("/fake/success")
            .contains(r#""rollback":{"from":"new","to":"old","failed":[{"name":"app.sh""#)
    );
    let metrics = machine.read("/var/lib/node/hc.prom");
    assert!(
        metrics.contains(
            "health_checker_rollback_cause{from=\"new\",to=\"old\",check=\"app.sh\"} 1\n"
        ),
        "{metrics}"
    );
    assert!(!(metrics + &machine.read(MOTD) + &machine.read(STATE)).contains("secret-output"));

    bls::boot(&mut machine, &["*old.conf", "new+0-3.conf"], true);
    assert!(!machine.read(MOTD).contains("rolled back"));
    assert!(
        machine
            .read("/var/lib/node/hc.prom")
            .contains("health_checker_rolled_back 0")
    );
}

#[test]
fn promtool_accepts_the_metrics_whatever_the_names() {
    let mut machine = sandbox!();
    if !support::require(support::has_program("promtool"), "promtool") {
        return;
    }
    machine.configure("[Boot]\nMetricsFile=/var/hc.prom");
    machine.plugin("a\"b\\c\n} 1", "exit 1");
    machine.plugin("tmp", "true");
    bls::boot(&mut machine, &["*new+0-3.conf", "old.conf"], false);
    let metrics = File::open(machine.path("/var/hc.prom")).unwrap();
    let output = Command::new("promtool")
        .args(["check", "metrics"])
        .stdin(metrics)
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    assert!(
        machine
            .read("/var/hc.prom")
            .contains(r#"check="a\"b\\c\n} 1""#)
    );
}

#[test]
fn only_root_reads_the_checks_output() {
    let mut machine = sandbox!();
    if !support::require(support::is_root(), "root, to become another user") {
        return;
    }
    machine.boot(false);
    machine.run("health-checker status").says("secret-output");
    let script =
        "health-checker status; health-checker status --json; cat /var/lib/health-checker/*";
    machine
        .run_as("65534:65534", script)
        .says("app.sh: exited with status 1")
        .never_says("secret-output");
}

#[test]
fn a_hook_that_hangs_holds_recovery_up_for_its_30_seconds_only() {
    let mut machine = sandbox!();
    machine.boot(true);
    machine.configure("[Boot]\nOnFailure=sleep 999");
    machine
        .boot(false)
        .says("OnFailure= timed out")
        .calls(&[REBOOT]);
}

#[test]
fn metrics_never_replace_a_special_file() {
    let machine = sandbox!();
    machine.configure("[Boot]\nMetricsFile=/var/pipe");
    machine
        .run("mkfifo /var/pipe; health-checker && test -p /var/pipe")
        .exits(0)
        .says("not a regular file");
}
