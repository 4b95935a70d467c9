//! When a check is given more time, and when less.

use crate::sandbox::{Ran, Sandbox};
use crate::{REBOOT, puppet};

const DATABASE_IS_STARTING: &str = "7 postgresql.service start running\n";

/// A boot in which `skip N` moves the checker's clock on by that many minutes.
fn boot_with_fast_clock(machine: &mut Sandbox) -> Ran {
    let library = puppet::compile("checker/checks/fast_clock.c", &["-shared", "-fPIC", "-ldl"]);
    machine.write("/fake/clock.so", std::fs::read(library).unwrap());
    machine.program("/usr/bin/skip", "yes | head -c $1 >>/fake/minutes");
    machine.remove("/fake/minutes");
    machine.reboot();
    machine.run("LD_PRELOAD=/fake/clock.so health-checker --boot")
}

#[test]
fn the_default_timeout_stands_still_while_a_unit_is_starting_for_up_to_an_hour() {
    let mut machine = sandbox!();
    machine.configure("[Check db]\nCommand=test -e /fake/minutes || { skip 20; false; }");
    machine.write("/fake/jobs", DATABASE_IS_STARTING);
    boot_with_fast_clock(&mut machine).exits(0);

    // So it does for one attempt that waits by itself.
    machine.configure("");
    machine.plugin("db.sh", "skip 20; sleep 1");
    boot_with_fast_clock(&mut machine).exits(0);

    for (jobs, minutes) in [(DATABASE_IS_STARTING, 66), ("", 6)] {
        machine.write("/fake/jobs", jobs);
        machine.plugin(
            "db.sh",
            &format!("[ $1 = stop ] || {{ skip {minutes}; sleep 999; }}"),
        );
        boot_with_fast_clock(&mut machine)
            .exits(1)
            .says("timed out");
    }
}

#[test]
fn once_the_boot_has_failed_no_more_plugins_start() {
    let mut machine = sandbox!();
    let plugin = "echo x >>/fake/started; test ! -e /fake/broken";
    (0..10).for_each(|n| machine.plugin(&format!("p{n}"), plugin));
    machine.boot(true).exits(0);
    machine.remove("/fake/started");
    machine.write("/fake/broken", "");
    let ran = machine.boot(true).exits(1).calls(&[REBOOT]);
    assert_eq!(machine.read("/fake/started"), "x\n");
    ran.says("p9: another check has failed the boot");
}

#[test]
fn once_the_boot_has_failed_the_running_checks_get_five_seconds() {
    let mut machine = sandbox!();
    machine.boot(true);
    machine.reboot();
    machine.set_health(false);
    machine.configure(
        "[Check brief]\nCommand=sleep 1\n\
         [Check endless]\nCommand=sleep 60\n\
         [Check retried]\nCommand=false\nWait=50s",
    );
    let ran = machine.run("health-checker --boot --json").calls(&[REBOOT]);
    assert_eq!(
        ran.results(),
        [
            "app.sh=failed",
            "brief=passed",
            "endless=unknown",
            "retried=unknown"
        ]
    );
    ran.says("cut short").says("not tried again");
}

#[test]
fn a_failure_that_decides_nothing_cuts_nothing_short() {
    let mut machine = sandbox!();
    machine.boot(true);
    machine.plugin("0-new", "exit 1");
    machine.plugin("1-optional", "exit 1");
    machine.configure("[Check 1-optional]\nRequired=no");
    machine.boot(false).calls(&[REBOOT]);
}
