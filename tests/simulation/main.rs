//! Runs the real recovery code on every small machine, and holds each run to the five rules of
//! `docs/recovery.md`.

use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use healthbox::boot::loader::opensuse::Records;
use healthbox::boot::recovery::Memory;

mod explore;
mod firmware;
mod machine;

use explore::Explorer;
use firmware::{Behaviour, Firmware, Pin, id, subvolume};
use machine::{Action, Arrival, Defect, Disk, Machine, Sabotage};

/// An entry's past.
#[derive(Clone, Copy, PartialEq)]
enum Past {
    PassedHere,
    /// Uncounted, but never seen to pass.
    Blessed,
    Untried,
}

struct Scenario {
    machine: Machine,
    arrival: Arrival,
    fallbacks: Vec<usize>,
}

fn loaders() -> Vec<(Behaviour, Pin)> {
    use Pin::*;
    let bls = [
        (
            Behaviour::BootsExhausted,
            &[
                None,
                Variable,
                File,
                Both,
                Preferred,
                Saved,
                SdbootutilVariable,
                SdbootutilFile,
            ][..],
        ),
        (
            Behaviour::CountersInNames,
            &[None, Variable, File, FileGlob],
        ),
        (Behaviour::SkipsExhausted, &[None, SdbootutilFile]),
    ];
    let others = [Behaviour::Legacy, Behaviour::LegacyPinned, Behaviour::Plain]
        .map(|behaviour| (behaviour, None));
    bls.into_iter()
        .flat_map(|(behaviour, pins)| pins.iter().map(move |pin| (behaviour, *pin)))
        .chain(others)
        .collect()
}

/// Every list of one to three of the choices.
fn lists<T: Copy>(choices: &[T]) -> Vec<Vec<T>> {
    let mut lists = vec![vec![]];
    for at in 0.. {
        if lists[at].len() == 3 {
            break;
        }
        let list = lists[at].clone();
        lists.extend(
            choices
                .iter()
                .map(|choice| [&list[..], &[*choice]].concat()),
        );
    }
    lists.split_off(1)
}

fn machine(
    (behaviour, pin): (Behaviour, Pin),
    pasts: &[Past],
    works: &[bool],
    disk: Disk,
) -> Option<Scenario> {
    let mut firmware = Firmware::new(behaviour, pin);
    let newest = pasts.len() - 1;
    let is_plain = behaviour == Behaviour::Plain;
    if (!firmware.is_bls() && pasts.contains(&Past::Untried)) || (is_plain && newest > 0) {
        return None;
    }
    // Without an ESP to bear witness, nothing can tell such a disk from a good one.
    if disk == Disk::ResetToImage && !firmware.is_bls() {
        return None;
    }
    for (n, past) in pasts.iter().enumerate() {
        firmware.install((*past == Past::Untried).then_some(3), n == newest);
    }
    let with_past = |wanted: Past| (0..=newest).rev().filter(move |n| pasts[*n] == wanted);
    let name = |n| {
        if is_plain {
            "default".to_owned()
        } else {
            id(n)
        }
    };
    let memory = Memory {
        passed: with_past(Past::PassedHere).map(name).collect(),
        ..Memory::default()
    };
    let last_working = with_past(Past::PassedHere)
        .next()
        .filter(|_| !firmware.is_bls() && !is_plain)
        .map(subvolume);

    // With no update to blame there is no fallback. Legacy GRUB can trust only what has passed,
    // and of that, a lost memory leaves the one in openSUSE's file.
    let mut fallbacks: Vec<_> = [Past::PassedHere, Past::Blessed, Past::Untried]
        .into_iter()
        .flat_map(with_past)
        .collect();
    fallbacks.retain(|n| *n != newest && pasts[newest] != Past::PassedHere);
    if !firmware.is_bls() {
        fallbacks.retain(|n| pasts[*n] == Past::PassedHere);
        fallbacks.truncate(if disk == Disk::SilentlyLost { 1 } else { 3 });
    }
    let opensuse = Records {
        last_working,
        rebooted: false,
    };
    let image = if disk == Disk::ResetToImage {
        (memory.clone(), opensuse.clone())
    } else {
        Default::default()
    };
    let machine = Machine {
        image,
        firmware,
        works: works.to_vec(),
        disk,
        memory,
        opensuse,
        max_reboots: 8,
        defect: None,
        sabotage: None,
    };
    Some(Scenario {
        machine,
        arrival: Arrival::ByLoader,
        fallbacks,
    })
}

/// A machine as it is, and with each circumstance changed in turn.
fn variations(
    Scenario {
        machine,
        arrival,
        fallbacks,
    }: Scenario,
) -> Vec<Scenario> {
    let newest = machine.works.len() - 1;
    let mut all = vec![
        (machine.clone(), arrival),
        (machine.clone(), Arrival::ByKexec),
    ];
    // Under @saved the admin's choice becomes the default; `must_spare` says when that still shows.
    if newest > 0 && machine.firmware.pin != Pin::Saved {
        all.push((machine.clone(), Arrival::ByAdmin(0)));
    }
    if !machine.works[newest] {
        all.push((machine.clone(), Arrival::ShuttingDown));
        all.extend([0, 1, 2].map(|max_reboots| {
            (
                Machine {
                    max_reboots,
                    ..machine.clone()
                },
                arrival,
            )
        }));
        use Action::*;
        let admitting = [
            Save, Rename, OneShot, Default, Note, Sdbootutil, Subvolume, Records,
        ]
        .map(|action| (action, false));
        let lying = [OneShot, Default, Sdbootutil, Subvolume].map(|action| (action, true));
        // The ESP is all that bounds a machine whose /var is reset.
        let is_bound = |(action, _): &(Action, bool)| {
            machine.disk != Disk::ResetToImage || ![Note, Rename].contains(action)
        };
        for (action, claims_success) in admitting.into_iter().chain(lying).filter(is_bound) {
            all.push((
                Machine {
                    defect: Some(Defect {
                        action,
                        claims_success,
                    }),
                    ..machine.clone()
                },
                arrival,
            ));
        }
    }
    all.into_iter()
        .map(|(machine, arrival)| Scenario {
            machine,
            arrival,
            fallbacks: fallbacks.clone(),
        })
        .collect()
}

fn machines() -> Vec<Scenario> {
    let mut machines = Vec::new();
    for loader in loaders() {
        for pasts in lists(&[Past::PassedHere, Past::Blessed, Past::Untried]) {
            for works in lists(&[true, false])
                .iter()
                .filter(|works| works.len() == pasts.len())
            {
                let disks = [
                    Disk::Writable,
                    Disk::Unwritable,
                    Disk::SilentlyLost,
                    Disk::ResetToImage,
                ];
                machines.extend(
                    disks
                        .into_iter()
                        .filter_map(|disk| machine(loader, &pasts, works, disk)),
                );
            }
        }
    }
    machines
}

/// Returns the numbers of runs and of boots, or the first run that breaks a rule.
fn simulate(sabotage: Option<Sabotage>) -> Result<(u64, u64), String> {
    let machines = machines();
    let next = AtomicUsize::new(0);
    let work = || {
        let mut explorer = Explorer::default();
        let mut runs = 0;
        while let Some(Scenario {
            machine,
            arrival,
            fallbacks,
        }) = machines.get(next.fetch_add(1, Ordering::Relaxed))
        {
            let machine = Machine {
                sabotage,
                ..machine.clone()
            };
            explorer.actions.clear();
            for scenario in variations(Scenario {
                machine,
                arrival: *arrival,
                fallbacks: fallbacks.clone(),
            }) {
                // An action that never comes up cannot fail.
                if scenario
                    .machine
                    .defect
                    .is_some_and(|defect| !explorer.actions.contains(&defect.action))
                {
                    continue;
                }
                let explored =
                    explorer.explore(scenario.machine, scenario.arrival, scenario.fallbacks);
                runs += explored.inspect_err(|_| next.store(machines.len(), Ordering::Relaxed))?;
            }
        }
        Ok::<_, String>((runs, explorer.boots))
    };
    thread::scope(|scope| {
        let workers: Vec<_> = (0..thread::available_parallelism().unwrap().get())
            .map(|_| scope.spawn(work))
            .collect();
        workers.into_iter().try_fold((0, 0), |sum, worker| {
            let (runs, boots) = worker.join().unwrap()?;
            Ok((sum.0 + runs, sum.1 + boots))
        })
    })
}

#[test]
fn no_run_breaks_a_rule() {
    let (runs, boots) = simulate(None).unwrap_or_else(|trace| panic!("{trace}"));
    // Not eprintln!, which the harness would swallow.
    let summary = format!("simulation: {runs} runs, over {boots} boots\n");
    io::stderr().write_all(summary.as_bytes()).unwrap();
    assert!(runs > 100_000);
}

#[test]
fn a_broken_decision_is_caught() {
    for (sabotage, rule) in [
        (Sabotage::ForgetsTheCount, "rule 1"),
        (Sabotage::TakesEveryEntryForTheDefault, "rule 2"),
        (Sabotage::OverlooksPins, "rule "),
        (Sabotage::KeepsItsPin, "rule 3: a good update"),
    ] {
        let trace = simulate(Some(sabotage)).unwrap_err();
        assert!(trace.starts_with(rule), "{sabotage:?}: {trace}");
    }
}
