//! When a check is given more time, and when less.

use std::io::{Read, Write};
use std::net::TcpListener;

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
fn a_unit_that_starts_over_and_over_does_not_hold_up_the_verdict() {
    let mut machine = sandbox!();
    machine.write("/fake/jobs", DATABASE_IS_STARTING);
    machine.configure(
        "[Check db]\nWait=50ms\nTimeout=1min\n\
         Command=echo \"$$ db.service start running\" >/fake/job; mv /fake/job /fake/jobs; false",
    );
    machine.reboot();
    let ran = machine.run("health-checker --boot --json").exits(1);
    let checks = ran.json()["checks"].clone();
    let db = checks
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["name"] == "db");
    assert!(db.unwrap()["milliseconds"].as_u64().unwrap() < 60_000);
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

#[test]
fn a_server_that_says_it_is_starting_is_waited_for_up_to_an_hour() {
    const LOADING: &[u8] = b"-LOADING Redis is loading the dataset in memory\r\n";
    let mut machine = sandbox!();
    for (replies_while_loading, code) in [(5, 0), (usize::MAX, 1)] {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = server.local_addr().unwrap();
        let minutes = machine.path("/fake/minutes");
        std::thread::spawn(move || {
            for (count, mut client) in server.incoming().flatten().enumerate() {
                let _ = client.read(&mut [0; 4096]);
                let is_loading = count < replies_while_loading;
                // Each reply takes four minutes.
                std::fs::write(&minutes, "....".repeat(count + 1)).unwrap();
                let _ = client.write_all(if is_loading { LOADING } else { b"+PONG\r\n" });
            }
        });
        machine.configure(&format!(
            "[Check db]\nProbe=redis://{address} --timeout 10min"
        ));
        boot_with_fast_clock(&mut machine).exits(code);
    }
}
