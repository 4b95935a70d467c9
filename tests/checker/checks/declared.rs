use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::thread;

use crate::REBOOT;
use crate::sandbox::received;

/// Fails until it has been run that many times.
fn passes_at(attempt: u32) -> String {
    format!("Command=echo x >>/fake/attempts; test $(wc -l </fake/attempts) -ge {attempt}")
}

#[test]
fn a_probe_is_declared_in_two_lines() {
    let machine = sandbox!();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    machine.configure(&format!(
        "[Check web]\nProbe=http://{}/ --contains ok",
        server.local_addr().unwrap()
    ));
    thread::spawn(move || {
        for (status, client) in ["200 OK", "503 Down"].into_iter().zip(server.incoming()) {
            let mut client = client.unwrap();
            assert!(client.read(&mut [0; 4096]).unwrap() > 0);
            write!(client, "HTTP/1.1 {status}\r\nContent-Length: 2\r\n\r\nok").unwrap();
        }
    });
    machine.run("health-checker").exits(0);
    machine
        .run("health-checker")
        .exits(1)
        .says("check \"web\" failed")
        .says("503");
}

#[test]
fn checks_run_side_by_side_with_each_other_and_the_plugins() {
    let machine = sandbox!();
    let meet =
        "echo x >>/fake/arrived; until test $(wc -l </fake/arrived) -eq 21; do sleep 0.1; done";
    machine.plugin("meet.sh", meet);
    machine.configure(&(0..20).fold(String::new(), |text, n| {
        text + &format!("[Check c{n}]\nCommand={meet}\nTimeout=60\n")
    }));
    machine.run("health-checker").exits(0);
}

#[test]
fn drop_ins_follow_systemds_rules() {
    let machine = sandbox!();
    machine.configure("[Check main]\nCommand=false");
    machine.write(
        "/usr/lib/health-checker.conf.d/10-a.conf",
        "[Check replaced]\nCommand=false",
    );
    machine.write(
        "/run/health-checker.conf.d/10-a.conf",
        "[Check main]\nCommand=true\n[Check order]\nCommand=false",
    );
    machine.write(
        "/usr/lib/health-checker.conf.d/20-b.conf",
        "[Check order]\nCommand=true",
    );
    machine.write(
        "/usr/lib/health-checker.conf.d/30-c.conf",
        "[Check masked]\nCommand=false",
    );
    machine.write(
        "/etc/health-checker.conf.d/40-d.conf.rpmsave",
        "[Check leftover]\nCommand=false",
    );
    symlink(
        "/dev/null",
        machine.path("/etc/health-checker.conf.d/30-c.conf"),
    )
    .unwrap();
    assert_eq!(
        machine.run("health-checker --json").results(),
        ["main=passed", "order=passed"]
    );
}

#[test]
fn sections_adjust_plugins_and_stock_checks() {
    let machine = sandbox!();
    machine.plugin("optional.sh", "exit 1");
    machine.plugin("off.sh", "exit 1");
    machine.configure("[Check optional.sh]\nRequired=no\n[Check off.sh]\nEnabled=no\n[Check tmp]\nEnabled=no\n[Check rpmdb]\nTimeout=9\n[Check gone]\nTimeout=9");
    let ran = machine
        .run("health-checker --json")
        .exits(0)
        .says("conf:9: there is no check named gone");
    assert_eq!(
        ran.never_says("rpmdb").never_says("\"tmp\"").results(),
        ["optional.sh=failed"]
    );
}

#[test]
fn a_late_service_is_waited_for_during_start_up_only() {
    let mut machine = sandbox!();
    machine.configure(&format!("[Check late]\n{}", passes_at(3)));
    machine.boot(true).exits(0).calls(&[]);
    machine.remove("/fake/attempts");
    machine.run("health-checker").exits(1);
    assert_eq!(machine.read("/fake/attempts"), "x\n");
}

#[test]
fn the_wait_does_not_run_out_while_another_unit_is_starting() {
    let mut machine = sandbox!();
    machine.configure(&format!("[Check late]\n{}\nWait=50ms", passes_at(5)));
    machine.write(
        "/fake/jobs",
        "1 health-checker.service start running\n2 network-online.service start running\n",
    );
    machine.boot(true).exits(0);

    machine.remove("/fake/attempts");
    machine.write(
        "/fake/jobs",
        "1 health-checker.service start running\n3 boot-complete.target start waiting\n",
    );
    machine.boot(true).exits(1).calls(&[REBOOT]);
}

#[test]
fn the_timeout_bounds_all_retries_and_the_last_reason_is_kept() {
    let mut machine = sandbox!();
    machine.configure("[Check never]\nCommand=exit 7\nWait=1h\nTimeout=2s");
    machine.boot(true).exits(1).says("status 7");
}

#[test]
fn the_units_own_timeout_leaves_time_to_recover() {
    let mut machine = sandbox!();
    machine.configure("[Check hangs]\nCommand=test ! -e /fake/hang || sleep 999");
    machine.boot(true);
    machine.write(
        "/fake/units/health-checker.service",
        "LoadState=loaded\nTimeoutStartUSec=6s\n",
    );
    machine.write("/fake/hang", "");
    machine.boot(true).says("timed out").calls(&[REBOOT]);
}

#[test]
fn the_units_status_names_the_checks_still_running() {
    let machine = sandbox!();
    let manager = machine.listen("/fake/notify");
    machine.configure("[Check slow]\nCommand=test -z \"$NOTIFY_SOCKET\" && sleep 2\nWait=0");
    machine
        .run("NOTIFY_SOCKET=/fake/notify health-checker --boot")
        .exits(0);
    let messages = received(&manager);
    assert_eq!(
        messages[messages.len() - 2..],
        ["STATUS=Waiting for slow\n", "STATUS=Health check passed\n"]
    );
}

#[test]
fn a_mistake_gives_no_verdict_and_never_a_reboot_by_itself() {
    let mut machine = sandbox!();
    machine.boot(true);
    for (text, place) in [
        ("[Check a]\nCommand=false\nWait=soon", "conf:3: Wait="),
        ("[Check a]\nProbe=htp://x", "conf:2: Probe="),
        (
            "[Check a]\nCommand=echo 'unclosed",
            "conf:2: Command= is not valid shell",
        ),
        ("[Boot]\nMaxReboots=-1", "conf:2: MaxReboots="),
        (&"#".repeat(2 << 20), "limit of 1 MiB"),
    ] {
        machine.configure(text);
        machine.boot(true).exits(78).says(place).calls(&[]);
    }
}

#[test]
fn another_checks_failure_still_recovers_unless_the_mistake_is_in_boot() {
    let mut machine = sandbox!();
    machine.boot(true);
    machine.configure("[Boot]\nLastResort=panic");
    machine
        .boot(false)
        .exits(1)
        .says("the settings have a mistake")
        .calls(&[]);
    machine.configure("[Check a]\nWait=soon");
    machine.boot(false).exits(1).calls(&[REBOOT]);
}

#[test]
fn a_missing_command_or_unit_is_a_typo_unless_that_check_has_passed_before() {
    let mut machine = sandbox!();
    machine.write(
        "/fake/units/ngnix.service",
        "LoadState=not-found\nActiveState=inactive\n",
    );
    machine.recorder("pg_isready", "");
    machine.configure("[Check db]\nCommand=pg_isready\nWait=0");
    machine.boot(true).exits(0);
    for typo in ["Command=pg_isreddy", "Probe=unit:ngnix"] {
        machine.configure(&format!("[Check db]\n{typo}\nWait=0"));
        machine
            .boot(true)
            .exits(78)
            .says("conf:2: ")
            .says("mistyped")
            .calls(&[]);
    }
    machine.configure("[Check db]\nCommand=pg_isready\nWait=0");
    machine.boot(true).exits(0);
    machine.remove("/usr/bin/pg_isready");
    machine.boot(true).exits(1).calls(&[REBOOT]);
}

#[test]
fn a_plugin_is_not_blamed_for_time_that_others_used() {
    let mut machine = sandbox!();
    machine.boot(true);
    machine.write(
        "/fake/units/health-checker.service",
        "LoadState=loaded\nTimeoutStartUSec=8s\n",
    );
    machine.plugin("b-slow", "sleep 2.5");
    machine.plugin("c-healthy", "sleep 2.5");
    machine.configure("[Check b-slow]\nRequired=no");
    machine
        .boot(true)
        .exits(78)
        .says("used up the unit's TimeoutStartSec=")
        .calls(&[]);
}
