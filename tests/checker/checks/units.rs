//! `unit:` and `system:` as boot checks. tests/systemd has them against a real manager.

use nix::time::ClockId;

use crate::REBOOT;
use crate::sandbox::Sandbox;

fn set_unit(machine: &Sandbox, name: &str, properties: &str) {
    let lines = properties.replace(", ", "\n");
    machine.write(&format!("/fake/units/{name}.service"), lines);
}

/// Wraps the stand-in, so that `before` runs ahead of each call.
fn before_systemctl(machine: &Sandbox, before: &str) {
    let stand_in = machine.read("/usr/bin/systemctl");
    machine.program(
        "/usr/bin/systemctl",
        &format!("#!/bin/sh\n{before}\n{stand_in}"),
    );
}

#[test]
fn a_unit_that_has_failed_for_good_is_not_waited_for() {
    let mut machine = sandbox!();
    before_systemctl(
        &machine,
        r#"[ "$4" != app.service ] || echo x >>/fake/looks"#,
    );
    machine.configure("[Check app]\nProbe=unit:app\nWait=3s");
    for (state, is_final) in [
        ("ActiveState=failed, SubState=failed, Job=", true),
        ("ActiveState=inactive, LoadState=masked", true),
        ("ActiveState=inactive, SubState=dead", false),
    ] {
        set_unit(&machine, "app", state);
        machine.remove("/fake/looks");
        machine.boot(true).exits(1);
        assert_eq!(machine.read("/fake/looks") == "x\n", is_final, "{state}");
    }
}

#[test]
fn a_failed_unit_that_is_to_be_started_again_is_waited_for() {
    let mut machine = sandbox!();
    before_systemctl(
        &machine,
        r#"[ "$4" != app.service ] || trap 'echo ActiveState=active >/fake/units/app.service' EXIT"#,
    );
    machine.configure("[Check app]\nProbe=unit:app");
    for pending in ["Job=12", "SubState=failed-before-auto-restart"] {
        set_unit(&machine, "app", &format!("ActiveState=failed, {pending}"));
        machine.boot(true).exits(0);
    }
}

#[test]
fn a_service_must_stay_up() {
    let mut machine = sandbox!();
    let running_since = |machine: &Sandbox, seconds_from_now: i64| {
        let since = (ClockId::CLOCK_MONOTONIC.now().unwrap().tv_sec() + seconds_from_now).max(1);
        let state = "ActiveState=active, SubState=running, ActiveEnterTimestampMonotonic";
        set_unit(machine, "kubelet", &format!("{state}={since}000000"));
    };
    machine.configure("[Check kubelet]\nProbe=unit:kubelet\nWait=0");
    running_since(&machine, 0);
    machine.boot(true).exits(0);

    // At each look it has only just been started.
    running_since(&machine, 600);
    machine
        .boot(true)
        .says("has not stayed up")
        .calls(&[REBOOT]);
}

#[test]
fn a_unit_is_as_healthy_as_its_wrapper_or_watch_says() {
    let machine = sandbox!();
    machine.configure("[Check web]\nProbe=unit:web --timeout 2s");
    let sick = "StatusText=Unhealthy since noon: status 503";
    for (own, watch, code, said) in [
        ("", "ActiveState=inactive", 0, "passed"),
        ("", "ActiveState=active, StatusText=Healthy", 0, "passed"),
        ("", &format!("ActiveState=failed, {sick}"), 0, "passed"),
        (
            "",
            &format!("ActiveState=active, {sick}"),
            1,
            "its watch says: Unhealthy",
        ),
        (
            sick,
            "ActiveState=inactive",
            1,
            "its wrapper says: Unhealthy",
        ),
        (
            "",
            "ActiveState=active, StatusText=Starting",
            1,
            "its watch's check yet",
        ),
    ] {
        set_unit(&machine, "web", &format!("ActiveState=active, {own}"));
        set_unit(&machine, "health-watch@web", watch);
        machine.run("health-checker").exits(code).says(said);
    }
}

#[test]
fn the_system_is_judged_once_the_other_units_have_started() {
    let mut machine = sandbox!();
    machine.configure("[Check all]\nProbe=system:");
    let checker = "health-checker.service loaded failed failed Health check\n";
    machine.write("/fake/failed-units", checker);
    machine.boot(true).exits(0);

    machine.write("/fake/jobs", "7 app.service start running\n");
    set_unit(&machine, "app", "ActiveState=failed");
    before_systemctl(
        &machine,
        "[ $1 != list-jobs ] || trap 'echo >/fake/jobs; echo app.service >>/fake/failed-units' EXIT",
    );
    machine.boot(true).says("app.service").calls(&[REBOOT]);
}
