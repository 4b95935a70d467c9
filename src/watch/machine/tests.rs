use super::*;

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

const EPOCH: i64 = 1_800_000_000;
const DEFAULTS: Policy = Policy {
    interval: seconds(10),
    retries: 3,
    start_period: seconds(300),
    restarts: true,
};

#[derive(Clone, Copy, PartialEq)]
enum Attempt {
    Pass,
    Fail,
    CannotRun,
    Loading,
    Excused,
}
use Attempt::*;

/// A watch through the runs of its service, and a clock.
struct Bench {
    machine: Machine,
    now: Now,
    is_paused: bool,
    runs: u32,
}

impl Bench {
    fn new(policy: Policy) -> Self {
        let now = Now {
            instant: Instant::now(),
            monotonic: Duration::ZERO,
            unix_time: EPOCH,
        };
        let machine = Machine::new(policy, run(0, "first"), Record::default(), now);
        Self {
            machine,
            now,
            is_paused: false,
            runs: 0,
        }
    }

    fn healthy() -> Self {
        let mut bench = Self::new(DEFAULTS);
        bench.check(Pass);
        bench
    }

    fn new_watcher(&mut self, revision: &str) {
        let record = self.machine.record.clone();
        self.machine = Machine::new(
            self.machine.policy,
            run(self.runs, revision),
            record,
            self.now,
        );
    }

    /// Runs the next check, and any restart that it calls for.
    fn check(&mut self, result: Attempt) -> Orders {
        let due = self
            .machine
            .monitor
            .next_check()
            .expect("checks never cease");
        self.now.monotonic += due - self.now.instant;
        (self.now.instant, self.now.unix_time) = (due, EPOCH + self.now.monotonic.as_secs() as i64);
        assert!(self.machine.monitor.begin_if_due(Role::Ordinary, due));
        if result == Excused {
            self.machine.excuse(self.now);
            return Orders::default();
        }
        let seen = Observation {
            failure: (result != Pass).then(|| "no".to_owned()),
            blame: match result {
                CannotRun => Blame::Check,
                Loading => Blame::Recovery,
                _ => Blame::Service,
            },
            cpu_time: Duration::ZERO,
            is_paused: self.is_paused,
        };
        let orders = self.machine.checked(seen, self.now);
        if orders.restart {
            self.machine.restarting(self.now);
            self.runs += 1;
            self.new_watcher("first");
        }
        orders
    }

    /// How long it fails until it is restarted, if that is under two hours.
    fn fail_until_restarted(&mut self) -> Option<u64> {
        let began = self.now.monotonic;
        while self.now.monotonic - began < seconds(7200) {
            if self.check(Fail).restart {
                return Some((self.now.monotonic - began).as_secs());
            }
        }
        None
    }
}

fn run(number: u32, revision: &str) -> Run {
    Run {
        invocation: format!("run {number}"),
        revision: revision.to_owned(),
        age: Duration::ZERO,
        follows_an_exit: false,
    }
}

#[test]
fn a_service_that_never_recovers_is_restarted_ever_more_rarely_up_to_hourly() {
    let mut bench = Bench::healthy();
    let gaps: Vec<_> = (0..40)
        .map(|_| bench.fail_until_restarted().unwrap())
        .collect();
    assert_eq!(gaps[..9], [30, 380, 440, 560, 800, 1280, 2240, 3600, 3600]);
    assert_eq!(gaps[39], 3600);
    let history = &bench.machine.record.history;
    assert_eq!(
        (history.restart_count, history.restarts.len()),
        (40, KEPT_RESTARTS)
    );
}

#[test]
fn only_lasting_health_ends_the_back_off() {
    for (passes, gap) in [(59, 90), (61, 30)] {
        let mut bench = Bench::healthy();
        bench.fail_until_restarted();
        for _ in 0..passes {
            bench.check(Pass);
        }
        assert_eq!(bench.fail_until_restarted(), Some(gap));
    }
}

#[test]
fn a_check_that_has_never_passed_restarts_nothing_nor_does_an_edited_one() {
    let mut edited = Bench::healthy();
    edited.new_watcher("second");
    for mut bench in [Bench::new(DEFAULTS), edited] {
        assert_eq!(bench.fail_until_restarted(), None);
        assert_eq!(bench.machine.record.is_healthy, Some(false));
    }
}

#[test]
fn a_new_run_and_a_wake_up_get_the_start_period_but_a_new_watcher_does_not() {
    let mut bench = Bench::healthy();
    bench.new_watcher("first");
    assert_eq!(bench.fail_until_restarted(), Some(20));

    let mut bench = Bench::healthy();
    bench.runs += 1;
    bench.new_watcher("first");
    assert_eq!(bench.fail_until_restarted(), Some(320));

    let mut bench = Bench::healthy();
    bench.machine.resume(bench.now);
    assert_eq!(bench.fail_until_restarted(), Some(320));
}

#[test]
fn a_service_that_loads_its_data_is_unhealthy_after_an_hour_and_never_restarted() {
    for is_new_run in [false, true] {
        let mut bench = Bench::healthy();
        if is_new_run {
            bench.runs += 1;
            bench.new_watcher("first");
        }
        while bench.now.monotonic < seconds(7200) {
            assert!(!bench.check(Loading).restart);
            let is_unhealthy = bench.machine.record.is_healthy == Some(false);
            assert!(!is_unhealthy || bench.now.monotonic >= seconds(3600));
        }
        assert_eq!(bench.machine.record.is_healthy, Some(false));
        assert_eq!(bench.fail_until_restarted(), Some(30));
    }
}

#[test]
fn a_service_that_keeps_exiting_before_it_passes_turns_unhealthy_once() {
    let mut bench = Bench::healthy();
    let mut changes = Vec::new();
    for number in 1..30 {
        let run = Run {
            follows_an_exit: true,
            ..run(number, "first")
        };
        bench.machine = Machine::new(DEFAULTS, run, bench.machine.record.clone(), bench.now);
        while bench.now.monotonic < seconds(20) * number {
            let orders = bench.check(Fail);
            assert!(!orders.restart);
            changes.extend(orders.on_change.then_some(bench.now.unix_time - EPOCH));
        }
    }
    assert!(matches!(changes[..], [300..=302]), "{changes:?}");
}

#[test]
fn in_any_order_of_results_restarts_are_earned_and_changes_alternate() {
    for seed in 0..500 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let policy = Policy {
            retries: rng.u32(1..4),
            start_period: seconds(rng.u64(..2)),
            restarts: rng.u8(..8) > 0,
            ..DEFAULTS
        };
        let mut bench = Bench::new(policy);
        let (mut has_passed, mut failures, mut announced_healthy) = (false, 0, true);
        for _ in 0..200 {
            if rng.u8(..20) == 0 {
                bench.new_watcher("first");
            }
            bench.is_paused = rng.u8(..10) == 0;
            let result = rng
                .choice([Pass, Fail, Fail, Fail, Fail, CannotRun, Loading, Excused])
                .unwrap();
            has_passed |= result == Pass;
            failures = if result == Fail { failures + 1 } else { 0 };
            let orders = bench.check(result);
            let is_earned =
                policy.restarts && has_passed && failures >= policy.retries && !bench.is_paused;
            assert!(is_earned || !orders.restart, "seed {seed}");
            announced_healthy ^= orders.on_change;
            assert_eq!(
                announced_healthy,
                bench.machine.record.is_healthy != Some(false),
                "seed {seed}"
            );
        }
    }
}
