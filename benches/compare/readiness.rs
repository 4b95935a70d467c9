//! How soon readiness follows health, and what the haste costs.

use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::measure::{millis, table};
use crate::rig::{CURL, Rig};
use crate::wrapped::Contestant;

const WATCHDOG: Duration = Duration::from_secs(30);
const TRIALS: usize = 20;
/// More at once would have the trials wait for each other's curl.
const AT_ONCE: usize = 5;

pub fn delay(rig: &Rig) {
    let mut random = fastrand::Rng::with_seed(1);
    // By contestant.
    let mut delays: Vec<(String, Vec<f64>)> = Vec::new();
    let batches = TRIALS / AT_ONCE;
    for batch in 0..batches {
        thread::scope(|scope| {
            let mut trials = Vec::new();
            for slice in (batch..TRIALS).step_by(batches) {
                // One moment in each twentieth of the span from 0.3 to 4 s.
                let share = (slice as f64 + random.f64()) / TRIALS as f64;
                let healthy_after = Duration::from_secs_f64(0.3 + 3.7 * share);
                let page = format!("ready-{slice}");
                let url = rig.http(&page);
                let mut contestants = vec![Contestant::probe(rig, "HTTP", &url)];
                contestants.extend(Contestant::shell_under_each(
                    rig,
                    "curl",
                    &format!("{CURL} {url}"),
                ));
                let file = rig.nginx.dir.path().join(page);
                trials.push(scope.spawn(move || {
                    trial(contestants, healthy_after, || fs::write(file, "").unwrap())
                }));
            }
            for trial in trials {
                for (index, (name, delay)) in trial.join().unwrap().into_iter().enumerate() {
                    delays.resize_with(delays.len().max(index + 1), || (name.clone(), Vec::new()));
                    delays[index].1.push(delay);
                }
            }
        });
    }

    table(
        "From healthy to READY=1",
        &[
            "Wrapper, check",
            "Mean, ms",
            "Worst, ms",
            "Mean, times the first",
        ],
    );
    let mean = |delays: &[f64]| delays.iter().sum::<f64>() / delays.len() as f64;
    for (name, own) in &delays {
        let worst = own.iter().copied().fold(0.0, f64::max);
        println!(
            "| {name} | {:.0} | {worst:.0} | {:.1} |",
            mean(own),
            mean(own) / mean(&delays[0].1)
        );
    }
}

fn trial(
    contestants: Vec<Contestant>,
    healthy_after: Duration,
    heal: impl FnOnce(),
) -> Vec<(String, f64)> {
    thread::scope(|scope| {
        let attend = |contestant: Contestant| {
            let wrapped = contestant.start(WATCHDOG);
            wrapped.hear("READY=1");
            let heard = (wrapped.name.clone(), Instant::now());
            wrapped.stop();
            heard
        };
        let attendants: Vec<_> = contestants
            .into_iter()
            .map(|one| scope.spawn(move || attend(one)))
            .collect();
        thread::sleep(healthy_after);
        let healthy = Instant::now();
        heal();
        let heard = attendants
            .into_iter()
            .map(|attendant| attendant.join().unwrap());
        heard
            .map(|(name, ready)| (name, millis(ready.checked_duration_since(healthy).unwrap())))
            .collect()
    })
}

pub fn load(rig: &Rig) {
    const SPAN: Duration = Duration::from_secs(10);
    let ours = rig.path("sd-healthcheck");
    let busy = "i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done; false";
    let contestants = [
        Contestant::probe(rig, "HTTP", &rig.http("ill")),
        Contestant::probe(rig, "HTTPS", &rig.https("ill")),
        Contestant::probe(rig, "gRPC", &(rig.grpc() + "/resting")),
        Contestant::shell(rig, &ours, "sh -c false", "false"),
        Contestant::shell(rig, &ours, "curl", &format!("{CURL} {}", rig.http("ill"))),
        Contestant::shell(rig, &ours, "a shell loop of 50,000 turns", busy),
    ];
    let running = contestants.map(|contestant| contestant.start(WATCHDOG));
    thread::sleep(SPAN);
    table(
        "The first 10 s of a service that stays unhealthy",
        &["Wrapper, check", "Share of a core, %"],
    );
    for wrapped in running {
        let name = wrapped.name.clone();
        println!("| {name} | {:.1} |", 100.0 * wrapped.stop() / millis(SPAN));
    }
}
