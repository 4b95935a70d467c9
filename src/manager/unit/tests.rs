use std::os::unix::process::ExitStatusExt;

use super::*;
use crate::notify::receive::parse;

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

const SETTINGS: Settings = Settings {
    watchdog: Some(seconds(10)),
    timeout_start: Some(seconds(90)),
    timeout_stop: Some(seconds(60)),
    stop_after: None,
    reload_after: None,
};

fn tell(unit: &mut Unit, at: u64, datagram: &str) -> Vec<Action> {
    unit.handle(
        Event::Message(&parse(datagram.as_bytes(), 0).unwrap()),
        seconds(at),
    )
}

#[test]
fn the_watchdog_runs_from_readiness_through_a_reload() {
    let mut unit = Unit::new(SETTINGS);
    assert_eq!(unit.deadline(), Some(seconds(90)));
    tell(&mut unit, 1, "READY=1");
    tell(&mut unit, 2, "RELOADING=1");
    tell(&mut unit, 3, "READY=1");
    assert_eq!(unit.deadline(), Some(seconds(11)));
    assert_eq!(unit.handle(Event::Tick, seconds(10)), []);
    let actions = unit.handle(Event::Tick, seconds(11));
    assert!(actions.ends_with(&[Signal::SIGABRT, Signal::SIGCONT].map(Action::SignalMain)));
    unit.handle(Event::MainEnded(ExitStatus::from_raw(0)), seconds(12));
    assert_eq!(
        (unit.state(), unit.outcome),
        (State::Dead, Outcome::Watchdog)
    );
}

#[test]
fn a_ping_while_stopping_arms_the_watchdog_unless_it_is_off() {
    for (goodbye, deadline) in [("STOPPING=1", 13), ("STOPPING=1\nWATCHDOG_USEC=0", 62)] {
        let mut unit = Unit::new(SETTINGS);
        tell(&mut unit, 1, "READY=1");
        tell(&mut unit, 2, goodbye);
        tell(&mut unit, 3, "WATCHDOG=1");
        assert_eq!(unit.deadline(), Some(seconds(deadline)));
    }
}

#[test]
fn an_extension_never_shortens() {
    let mut unit = Unit::new(SETTINGS);
    tell(&mut unit, 1, "EXTEND_TIMEOUT_USEC=1000000");
    assert_eq!(unit.deadline(), Some(seconds(90)));
    tell(&mut unit, 89, "EXTEND_TIMEOUT_USEC=5000000");
    assert_eq!(unit.deadline(), Some(seconds(94)));
}

#[test]
fn a_core_dump_is_its_own_result() {
    assert_eq!(
        Outcome::of(ExitStatus::from_raw(libc::SIGSEGV)),
        Outcome::Signal
    );
    assert_eq!(
        Outcome::of(ExitStatus::from_raw(libc::SIGSEGV | 0x80)),
        Outcome::CoreDump
    );
}

#[test]
fn whatever_was_said_a_stopped_unit_ends_and_keeps_its_first_failure() {
    let datagrams = [
        "READY=1",
        "RELOADING=1",
        "STOPPING=1",
        "WATCHDOG=1",
        "WATCHDOG=trigger",
        "WATCHDOG_USEC=0",
        "WATCHDOG_USEC=3000000",
        "EXTEND_TIMEOUT_USEC=200000000",
    ];
    for seed in 0..2000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut unit = Unit::new(SETTINGS);
        let (mut now, mut actions) = (0, Vec::new());
        for _ in 0..rng.usize(..12) {
            let before = unit.outcome;
            now += rng.u64(..15);
            actions.extend(unit.handle(Event::Tick, seconds(now)));
            actions.extend(tell(&mut unit, now, rng.choice(datagrams).unwrap()));
            assert!(
                before == Outcome::Success || before == unit.outcome,
                "seed {seed}"
            );
        }
        actions.extend(unit.handle(Event::StopRequested, seconds(now)));
        for _ in 0..3 {
            if let Some(due) = unit.deadline() {
                actions.extend(unit.handle(Event::Tick, due));
            }
        }
        assert_eq!(unit.state(), State::Dead, "seed {seed}");
        assert!(actions.contains(&Action::KillAll), "seed {seed}");
    }
}
