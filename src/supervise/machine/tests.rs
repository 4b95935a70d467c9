use std::time::Duration;

use libc::{SIGCONT, SIGHUP, SIGQUIT, SIGTERM, SIGUSR1, c_int};

use super::*;
use crate::supervise::Config;

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// A machine with the default settings for W=20s, and a clock.
struct Bench {
    machine: Machine,
    began: Instant,
    now: Instant,
    cpu_time: Duration,
}

impl Bench {
    fn new(gate: Role) -> Self {
        let lookup = |name: &str| match name {
            "SD_HEALTHCHECK_CMD" | "NOTIFY_SOCKET" => Some("/x".into()),
            "WATCHDOG_USEC" => Some("20000000".into()),
            _ => None,
        };
        let config = Config::read(&lookup, 2).unwrap();
        assert_eq!(config.ordinary.timeout, ms(5000));
        let now = Instant::now();
        let machine = Machine::new(
            Rules {
                gate,
                ..config.rules()
            },
            config.forwarder,
            now,
        );
        Self {
            machine,
            began: now,
            now,
            cpu_time: Duration::ZERO,
        }
    }

    fn running() -> Self {
        let mut bench = Self::new(Role::Ordinary);
        bench.check(true);
        bench
    }

    fn handle(&mut self, event: Event) -> Vec<Action> {
        self.machine.handle(event, self.now)
    }

    fn signal(&mut self, number: c_int) -> Message {
        said(&self.handle(Event::Signal(Received {
            number,
            value: None,
        })))
    }

    fn finish(&mut self, role: Role, passed: bool) -> Message {
        let failure = (!passed).then(|| "no".to_owned());
        let unix_time = (self.now - self.began).as_secs() as i64;
        said(&self.handle(Event::Checked(Checked {
            role,
            failure,
            cpu_time: self.cpu_time,
            unix_time,
        })))
    }

    fn begin(&mut self) {
        self.now = self.machine.monitor.next_check().unwrap();
        assert_eq!(
            self.handle(Event::Tick),
            [Action::StartCheck(Role::Ordinary)]
        );
    }

    /// Runs the next check, and gives the pause after it.
    fn check(&mut self, passed: bool) -> Duration {
        self.begin();
        self.finish(Role::Ordinary, passed);
        self.machine.monitor.next_check().unwrap() - self.now
    }
}

fn said(actions: &[Action]) -> Message {
    let message = actions.iter().find_map(|action| match action {
        Action::Notify(message) => Some(message.clone()),
        _ => None,
    });
    message.unwrap_or_default()
}

#[test]
fn a_pass_waits_half_the_watchdog_and_a_failure_a_tenth() {
    let mut bench = Bench::new(Role::Ordinary);
    assert_eq!(bench.machine.monitor.next_check(), Some(bench.now));
    let pauses = [true, true, false, false, true].map(|passed| bench.check(passed));
    assert_eq!(pauses, [10_000, 10_000, 2000, 2000, 10_000].map(ms));
}

#[test]
fn start_up_checks_begin_fast_and_back_off() {
    let mut bench = Bench::new(Role::Ordinary);
    let pauses: Vec<_> = (0..200).map(|_| bench.check(false)).collect();
    assert!(pauses.is_sorted());
    assert_eq!([pauses[0], pauses[199]], [ms(10), ms(1000)]);
}

#[test]
fn a_costly_check_pauses_longer_but_not_past_the_start_time_out() {
    for (cpu_time, pause) in [(100, 1200), (60_000, 15_000)] {
        let mut bench = Bench {
            cpu_time: ms(cpu_time),
            ..Bench::new(Role::Ordinary)
        };
        assert_eq!(bench.check(false), ms(pause));
    }
}

#[test]
fn the_status_keeps_the_time_of_the_first_failure() {
    let mut bench = Bench::running();
    bench.check(false);
    bench.check(false);
    assert_eq!(
        bench.machine.status,
        "Unhealthy since 1970-01-01 00:00:10 UTC: no"
    );
}

#[test]
fn a_check_from_before_the_reload_feeds_but_does_not_end_it() {
    let mut bench = Bench::running();
    bench.begin();
    bench.now += ms(1);
    bench.signal(SIGHUP);
    let message = bench.finish(Role::Ordinary, true);
    assert_eq!(
        (message.phase, message.watchdog),
        (None, Some(Watchdog::Feed))
    );
    bench.begin();
    assert_eq!(
        bench.finish(Role::Ordinary, true).phase,
        Some(send::Phase::Ready)
    );
}

#[test]
fn only_a_cont_that_belongs_to_a_stop_signal_stops() {
    // Each signal with the milliseconds until the next.
    for (before, stops) in [
        (&[(SIGTERM, 1)][..], true),
        (&[(SIGHUP, 1), (SIGTERM, 1)], true),
        // SendSIGHUP=yes
        (&[(SIGTERM, 1), (SIGHUP, 1)], true),
        (&[(SIGQUIT, 2000)], false),
        (&[(SIGUSR1, 1)], false),
        // Type=notify-reload follows its reload signal with CONT too.
        (&[(SIGQUIT, 500), (SIGHUP, 1)], false),
    ] {
        let mut bench = Bench::running();
        for &(number, gap) in before {
            bench.signal(number);
            bench.now += ms(gap);
        }
        assert_eq!(
            bench.signal(SIGCONT).phase == Some(send::Phase::Stopping),
            stops,
            "{before:?}"
        );
    }
}

#[test]
fn in_any_order_of_events_the_protocol_holds_and_checks_never_cease() {
    for seed in 0..2000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let gate = rng.choice(Role::ALL).unwrap();
        let mut bench = Bench::new(gate);
        let (mut underway, mut was_ready, mut stopping) = (Vec::new(), false, false);
        for _ in 0..60 {
            bench.now += ms(rng.choice([0, 5, 500, 12_000]).unwrap());
            let passed = rng.bool();
            let message = match rng.u8(..5) {
                0 => {
                    let number = rng
                        .choice([SIGHUP, SIGHUP, SIGUSR1, SIGTERM, SIGCONT])
                        .unwrap();
                    let signal = Received {
                        number,
                        value: None,
                    };
                    let actions = bench.handle(Event::Signal(signal));
                    assert!(
                        [Target::Main, Target::Group]
                            .map(|target| Action::Signal(target, signal))
                            .contains(&actions[0])
                    );
                    assert_ne!(said(&actions).watchdog, Some(Watchdog::Feed), "seed {seed}");
                    said(&actions)
                }
                1 | 2 if !underway.is_empty() => {
                    let message =
                        bench.finish(underway.swap_remove(rng.usize(..underway.len())), passed);
                    assert!(
                        passed || (message.phase, message.watchdog) == (None, None),
                        "seed {seed}"
                    );
                    message
                }
                _ => {
                    for action in bench.handle(Event::Tick) {
                        let Action::StartCheck(role) = action else {
                            panic!("{action:?}")
                        };
                        assert!(!stopping && !underway.contains(&role), "seed {seed}");
                        underway.push(role);
                    }
                    Message::default()
                }
            };
            assert!(!stopping || message == Message::default(), "seed {seed}");
            was_ready |= message.phase == Some(send::Phase::Ready);
            stopping |= message.phase == Some(send::Phase::Stopping);
            assert!(
                was_ready || message.watchdog != Some(Watchdog::Feed),
                "seed {seed}"
            );
            let needed = if was_ready { Role::Ordinary } else { gate };
            let much_later = bench.now + ms(60_000);
            let is_scheduled = bench
                .machine
                .monitor
                .clone()
                .begin_if_due(needed, much_later);
            assert!(
                stopping || is_scheduled || underway.contains(&needed),
                "seed {seed}"
            );
        }
    }
}
