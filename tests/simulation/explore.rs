//! Following a machine through every sequence of boots, and the rules that hold across them.

use std::collections::{HashMap, HashSet};

use healthbox::boot::recovery::Decision;

use crate::firmware::{Behaviour, Pin, number};
use crate::machine::{Action, Arrival, Disk, Ending, Fault, Machine};

/// Far more than any bounded sequence of three entries takes.
const ENDLESS: u32 = 30;

/// A run goes through these in order.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
enum Stage {
    Recovering,
    /// The admin has rebooted a machine that had landed.
    Staying,
    /// A good update is installed, and should boot after this many more boots at most.
    Updating(u8),
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
struct Run {
    machine: Machine,
    arrival: Arrival,
    stage: Stage,
    reboots: u32,
    landed_on: usize,
    /// By entry: it has failed its checks in this run.
    failed: [bool; 4],
    exhausted_before_boot: [bool; 4],
    had_power_cut: bool,
    had_failed_action: bool,
    /// The entries that a fallback could use, best first.
    fallbacks: Vec<usize>,
}

#[derive(Default)]
pub struct Explorer {
    /// How many runs go on from each state. Many faults lead to the same one.
    known: HashMap<Run, u64>,
    pub boots: u64,
    /// The kinds of action that the runs have taken.
    pub actions: HashSet<Action>,
}

type Runs = Result<u64, String>;

impl Explorer {
    pub fn explore(&mut self, machine: Machine, arrival: Arrival, fallbacks: Vec<usize>) -> Runs {
        self.known.clear();
        let had_failed_action = machine.defect.is_some();
        let stage = Stage::Recovering;
        let run = Run {
            machine,
            arrival,
            stage,
            reboots: 0,
            landed_on: 0,
            failed: [false; 4],
            exhausted_before_boot: [false; 4],
            had_power_cut: false,
            had_failed_action,
            fallbacks,
        };
        self.go_on(run.clone())
            .map_err(|trace| format!("{trace}\nfrom {run:?}"))
    }

    /// Boots with no fault, then once more for each fault that could have struck that boot.
    fn go_on(&mut self, run: Run) -> Runs {
        if let Some(runs) = self.known.get(&run) {
            return Ok(*runs);
        }
        let (mut runs, actions) = self.boot(run.clone(), None)?;
        if !run.had_power_cut && !run.had_failed_action && run.stage != Stage::Staying {
            for (at, action) in actions.into_iter().enumerate() {
                runs += self
                    .boot(
                        Run {
                            had_power_cut: true,
                            ..run.clone()
                        },
                        Some(Fault::PowerCut(at)),
                    )?
                    .0;
                if action != Action::Tell {
                    runs += self
                        .boot(
                            Run {
                                had_failed_action: true,
                                ..run.clone()
                            },
                            Some(Fault::FailsOnce(at)),
                        )?
                        .0;
                }
            }
        }
        self.known.insert(run, runs);
        Ok(runs)
    }

    fn boot(&mut self, mut run: Run, fault: Option<Fault>) -> Result<(u64, Vec<Action>), String> {
        self.boots += 1;
        let arrival = std::mem::replace(&mut run.arrival, Arrival::ByLoader);
        for n in 0..run.machine.works.len() {
            run.exhausted_before_boot[n] = run.machine.firmware.is_exhausted(n);
        }
        let boot = run.machine.boot(arrival, fault);
        let (ending, must_spare, broken) = (boot.ending, boot.must_spare, boot.broken);
        let (actions, decision, was_counted) = (boot.actions, boot.decision, boot.count_is_saved);
        let entry = run.machine.firmware.booted;
        self.actions.extend(&actions);

        let broken = broken
            .or_else(|| run.rule_broken_by(entry, arrival, ending, decision.as_ref(), must_spare));
        run.failed[entry] |=
            !run.machine.works[entry] && (ending != Ending::PowerCut || was_counted);
        if run.machine.works[entry] && actions.contains(&Action::Save) {
            // A pass on record ends the row.
            (run.reboots, run.failed) = (0, [false; 4]);
        }
        let runs = match (broken, ending) {
            (Some(rule), _) => Err(rule.to_owned()),
            (None, Ending::Reboot) => self.go_on(Run {
                reboots: run.reboots + 1,
                ..run
            }),
            // A cut after the count stands in for the reboot.
            (None, Ending::PowerCut) => self.go_on(Run {
                reboots: run.reboots + u32::from(was_counted),
                ..run
            }),
            (None, Ending::Passed) if arrival == Arrival::ByLoader => self.after_pass(run),
            (None, Ending::Passed | Ending::Spared | Ending::LastResort) => Ok(1),
        };
        let note = |trace| {
            format!("{trace}\nafter e{entry}: {ending:?}, {decision:?}, {actions:?}, {fault:?}")
        };
        Ok((runs.map_err(note)?, actions))
    }

    fn after_pass(&mut self, run: Run) -> Runs {
        let newest = run.machine.works.len() - 1;
        match run.stage {
            Stage::Recovering => self.go_on(Run {
                stage: Stage::Staying,
                landed_on: run.machine.firmware.booted,
                ..run
            }),
            // A newer entry that has never been tried may have its turn.
            Stage::Staying
                if run.machine.firmware.booted < run.landed_on && !run.had_failed_action =>
            {
                Err("rule 3: did not stay".to_owned())
            }
            Stage::Staying => self.install_update(run),
            Stage::Updating(_)
                if run.machine.firmware.booted == newest || run.had_failed_action =>
            {
                Ok(1)
            }
            // A cut may have taken the one-shot with it.
            Stage::Updating(0)
                if run.had_power_cut && run.machine.firmware.next_entry() == newest =>
            {
                Ok(1)
            }
            Stage::Updating(0) => Err("rule 3: a good update does not boot".to_owned()),
            Stage::Updating(left) => self.go_on(Run {
                stage: Stage::Updating(left - 1),
                ..run
            }),
        }
    }

    fn install_update(&mut self, run: Run) -> Runs {
        let firmware = &run.machine.firmware;
        // An installer that pins nothing must still get past our pin.
        let is_pin_ours =
            firmware.note.is_some() && firmware.pin != Pin::Saved && !firmware.has_sdbootutil();
        let mut runs = 0;
        for (and_pin, shuts_down) in [(true, true), (true, false), (false, true)] {
            // Under @saved, a boot of the old entry undoes the installer's choice, with or without us.
            if (!and_pin && !is_pin_ours) || (!shuts_down && firmware.pin == Pin::Saved) {
                continue;
            }
            let mut run = run.clone();
            run.machine
                .firmware
                .install(run.machine.firmware.is_bls().then_some(3), and_pin);
            run.machine.works.push(true);
            if shuts_down {
                run.machine.shut_down();
            }
            runs += self.go_on(Run {
                stage: Stage::Updating(u8::from(!shuts_down)),
                ..run
            })?;
        }
        Ok(runs)
    }
}

impl Run {
    fn rule_broken_by(
        &self,
        entry: usize,
        arrival: Arrival,
        ending: Ending,
        decision: Option<&Decision>,
        must_spare: bool,
    ) -> Option<&'static str> {
        let Machine {
            firmware,
            works,
            disk,
            max_reboots,
            ..
        } = &self.machine;
        let can_count = *disk == Disk::Writable && !self.had_failed_action;
        if ending == Ending::Reboot
            && self.reboots >= if can_count { *max_reboots } else { ENDLESS }
        {
            return Some("rule 1: too many reboots in a row");
        }
        if self.had_failed_action {
            return None;
        }
        let best = self
            .fallbacks
            .iter()
            .find(|n| **n != entry && !self.failed[**n] && !firmware.is_exhausted(**n));
        let is_first_failure = self
            .failed
            .iter()
            .enumerate()
            .all(|(n, failed)| !failed || n == entry);
        if let (Some(Decision::Rollback { to }), true) = (
            decision,
            can_count && is_first_failure && !self.had_power_cut,
        ) {
            if self.stage == Stage::Recovering && Some(&number(to)) != best {
                return Some("rule 3: not the best fallback");
            }
        }
        let was_exhausted = self.exhausted_before_boot[entry];
        // Where names have counters, a pin holds only once the entry is blessed. A cut before that
        // costs a detour through the bad entry.
        let is_detour = self.had_power_cut
            && firmware.behaviour == Behaviour::CountersInNames
            && firmware.pin == Pin::FileGlob;
        if self.stage != Stage::Recovering && was_exhausted && !works[entry] && !is_detour {
            return Some("rule 3: went back to the bad entry");
        }

        // Rule 1 wins when every reboot went into getting away from a failing entry, or a power
        // cut cost one. Rule 2 wins when a lost memory hides that the entry is our choice.
        let entries_left_behind = self
            .failed
            .iter()
            .enumerate()
            .filter(|(n, failed)| **failed && *n != entry)
            .count();
        let out_of_reboots = self.reboots >= *max_reboots
            && (self.had_power_cut || entries_left_behind as u32 >= self.reboots);

        let looks_like_admin =
            !can_count && ending == Ending::Spared && entry != firmware.default_before_boot;
        let is_forced = must_spare
            || out_of_reboots
            || looks_like_admin
            || (arrival == Arrival::ByKexec && !can_count);
        let could_land = self.fallbacks.iter().any(|n| works[*n])
            && !matches!(
                firmware.behaviour,
                Behaviour::LegacyPinned | Behaviour::Plain
            );
        (matches!(ending, Ending::Spared | Ending::LastResort) && could_land && !is_forced)
            .then_some("rule 3: gave up although an entry works")
    }
}
