//! Who gets which signal, and what the manager hears of it.

use healthbox::sys::process::Exit;
use healthbox::sys::signals::{self, Received};

use crate::harness::*;

#[test]
fn stop_signals_go_to_the_group() {
    for signal in ["TERM", "INT", "ABRT"] {
        let mut wrapper = plan(&[]).puppet(&format!(
            "catch:{signal} fork await:{signal} end ready await:{signal}"
        ));
        wrapper.expect("READY=1");
        wrapper.signal(signal);
        wrapper.await_text("out", &format!("got {signal}\ngot {signal}\n"));
    }
}

#[test]
fn quit_reaches_the_helpers_only_in_a_stop() {
    let mut wrapper = plan(&[]).puppet(
        "catch:QUIT fork await:QUIT say:helper end ready await:QUIT await:QUIT say:main await:QUIT say:twice",
    );
    wrapper.expect("READY=1");
    wrapper.signal("QUIT");
    wrapper.await_text("out", "got QUIT");
    wrapper.listen(300);
    assert_eq!(wrapper.read("out"), "got QUIT\n");

    wrapper.signal("QUIT");
    wrapper.signal("CONT");
    wrapper.await_text("out", "helper");
    wrapper.await_text("out", "main");
    wrapper.listen(300);
    assert!(!wrapper.read("out").contains("twice"));
}

#[test]
fn a_worker_is_spared_a_reload_and_a_stop_meant_for_main() {
    for (signal, stop) in [("HUP", "group"), ("USR1", "group"), ("TERM", "main")] {
        let mut wrapper = plan(&[("SD_HEALTHCHECK_STOP", stop)]).puppet(&format!(
            "fork await-file:go say:spared end catch:{signal} ready await:{signal} touch:go"
        ));
        wrapper.expect("READY=1");
        wrapper.signal(signal);
        wrapper.await_text("out", "spared");
    }
}

#[test]
fn every_signal_that_can_be_caught_is_passed_on() {
    let numbers = (1..32).chain(libc::SIGRTMIN()..=libc::SIGRTMAX());
    let numbers: Vec<i32> = numbers
        .filter(|number| ![libc::SIGKILL, libc::SIGSTOP].contains(number))
        .collect();
    let steps = |step: &str| {
        numbers
            .iter()
            .map(|number| format!("{step}:{number} "))
            .collect::<Vec<_>>()
            .concat()
    };
    let mut wrapper = plan(&[]).puppet(&format!(
        "{} ready {} exit:0",
        steps("catch"),
        steps("await")
    ));
    wrapper.expect("READY=1");
    for number in &numbers {
        wrapper.signal(&number.to_string());
        wrapper.await_text("out", &format!("got {number}\n"));
    }
    assert_eq!(wrapper.end(), Exit::SUCCESS);
}

#[test]
fn a_queued_signal_keeps_its_value() {
    let mut wrapper = plan(&[]).puppet("catch:RTMIN ready await:RTMIN");
    wrapper.expect("READY=1");
    Received {
        number: signals::parse("RTMIN").unwrap(),
        value: Some(42),
    }
    .pass_to(wrapper.pid());
    wrapper.await_text("out", "got RTMIN 42");
}

#[test]
fn a_running_check_holds_no_signal_back() {
    let mut wrapper = plan(&[W_1H, (CMD, "echo checking; sleep 999")]).puppet("");
    wrapper.await_text("out", "checking");
    wrapper.signal("TERM");
    assert_eq!(wrapper.end(), Exit::Signal(libc::SIGTERM));
}

#[test]
fn a_refused_term_changes_nothing_and_the_second_arrives() {
    let mut wrapper = plan(&[W_1S]).puppet("catch:TERM ready await:TERM await:TERM exit:3");
    wrapper.expect("READY=1");
    wrapper.signal("TERM");
    wrapper.await_text("out", "got TERM");
    wrapper.listen(0);
    wrapper.expect("WATCHDOG=1");
    wrapper.signal("TERM");
    assert_eq!(wrapper.end(), Exit::Code(3));
    assert!(!wrapper.heard.concat().contains("STOPPING"));
}

#[test]
fn term_then_cont_ends_the_checks_and_the_watchdog() {
    let mut wrapper = plan(&[W_1S]).puppet("ignore:TERM ignore:HUP ready");
    wrapper.expect("READY=1");
    wrapper.signal("TERM");
    wrapper.signal("CONT");
    assert!(wrapper.expect("STOPPING=1").contains("WATCHDOG_USEC=0\n"));
    wrapper.signal("HUP");
    assert_eq!(wrapper.listen(800), "");
}

#[test]
fn a_stop_reaches_a_frozen_group() {
    let mut wrapper =
        plan(&[W_1S]).shell("sleep 999 & echo $! >worker; touch healthy; kill -STOP 0");
    wrapper.expect("READY=1");
    wrapper.listen(200);
    wrapper.signal("TERM");
    wrapper.signal("CONT");
    assert_eq!(wrapper.end(), Exit::Signal(libc::SIGTERM));
    wrapper.await_death("worker");
}

#[test]
fn the_reload_signal_is_announced_and_ends_with_a_pass() {
    for (setting, signal, other) in [("", "HUP", "USR2"), ("sigusr2", "USR2", "HUP")] {
        let mut wrapper = plan(&[W_1H, ("SD_HEALTHCHECK_RELOAD_SIGNAL", setting)]).puppet(
            &format!("catch:HUP catch:USR2 ready await:{other} await:{signal}"),
        );
        wrapper.expect("READY=1");
        wrapper.signal(other);
        wrapper.await_text("out", other);
        assert_eq!(wrapper.listen(50), "");

        wrapper.remove("healthy");
        let before = nix::time::ClockId::CLOCK_MONOTONIC.now().unwrap();
        wrapper.signal(signal);
        let message = wrapper.expect("RELOADING=1");
        let stamp = message
            .lines()
            .find_map(|line| line.strip_prefix("MONOTONIC_USEC="));
        assert!(
            stamp.unwrap().parse::<u128>().unwrap()
                >= std::time::Duration::from(before).as_micros()
        );
        assert!(!wrapper.expect("status 1").contains("READY"));
        wrapper.touch("healthy");
        wrapper.expect("READY=1");
        wrapper.await_text("out", signal);
    }
}
