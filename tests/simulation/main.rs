//! Runs the real recovery code against models of the loaders, and holds each run to the rules of
//! `docs/recovery.md`. `SIMULATION_SCALE=N` draws N times as many machines.

use std::env;
use std::io::{self, Write};

mod explore;
mod loaders;
mod machine;
mod sabotage;
mod scenario;

use explore::Explorer;
use loaders::Loader;
use machine::{ANNOUNCE, Defect, SAVE};
use sabotage::{SABOTAGES, Sabotage};
use scenario::Scenario;

/// For each variant of a loader.
const RANDOM_MACHINES: usize = 60;
/// Of all machines, one in so many is also run with every fault, which costs fifty times as much.
const WITH_FAULTS: usize = 16;

/// Returns the number of boots, or the first run that breaks a rule.
fn simulate<L: Loader>(variants: &[L], sabotage: Option<Sabotage>) -> Result<u64, String> {
    let scale = env::var("SIMULATION_SCALE").map_or(1, |scale| scale.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(1);
    let mut explorer = Explorer::new();
    for loader in variants {
        let mut scenarios = Scenario::common();
        scenarios.extend((0..RANDOM_MACHINES * scale).map(|_| Scenario::random(&mut random)));
        for scenario in scenarios {
            let Some(run) = scenario.start(loader, sabotage) else {
                continue;
            };
            let describe = |trace| format!("{trace}\nin {scenario:?}");
            let has_faults = sabotage.is_none()
                && (scenario.is_bad_update() || random.usize(..WITH_FAULTS) == 0);
            explorer
                .explore(run.clone(), has_faults)
                .map_err(describe)?;
            if !has_faults && sabotage != Some(Sabotage::BelievesItsTools) {
                continue;
            }
            for action in explorer
                .actions
                .clone()
                .into_iter()
                .filter(|action| action != ANNOUNCE)
            {
                for claims_success in [false, true]
                    .into_iter()
                    .filter(|lies| !lies || action != SAVE)
                {
                    let mut run = run.clone();
                    run.machine.defect = Some(Defect {
                        action: action.clone(),
                        claims_success,
                    });
                    explorer.explore(run, false).map_err(describe)?;
                }
            }
        }
    }
    Ok(explorer.boots)
}

macro_rules! no_run_breaks_a_rule {
    ($($loader:ident),*) => {$(
        #[test]
        fn $loader() {
            let boots = simulate(&loaders::$loader::variants(), None).unwrap_or_else(|trace| panic!("{trace}"));
            // Not eprintln!, which the harness would swallow.
            let _ = writeln!(io::stderr(), "simulation of {}: {boots} boots", stringify!($loader));
            assert!(boots > 100);
        }
    )*};
}

no_run_breaks_a_rule!(
    default_subvolume,
    fixed,
    grub,
    grub2_bls,
    ostree,
    systemd_boot
);

#[test]
fn each_sabotage_is_caught_by_the_rule_that_it_breaks() {
    let miss = |(sabotage, rule): (Sabotage, &str)| match simulate(
        &loaders::systemd_boot::variants(),
        Some(sabotage),
    ) {
        Err(trace) if trace.starts_with(rule) => None,
        Err(trace) => Some(format!("{sabotage:?}: {trace}\n")),
        Ok(_) => Some(format!("{sabotage:?} is not caught\n")),
    };
    let misses: String = SABOTAGES.into_iter().filter_map(miss).collect();
    assert!(misses.is_empty(), "{misses}");
}
