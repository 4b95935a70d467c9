//! Following a machine through every sequence of boots, and the rules that hold across them.
//! The rules go by what the model did, never by what the product believed.

use std::collections::{BTreeSet, HashSet};

use healthbox::boot::recovery::Decision;

use crate::loaders::{Install, Loader};
use crate::machine::{ANNOUNCE, Arrival, Disk, Ending, Fate, Fault, Machine, Trace};
use crate::scenario::{Past, Scenario};

const TRIES: usize = 3;
/// More than any loader's tries.
const MANY_BOOTS: u8 = 5;

/// What is expected of the next boots.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
enum Stage {
    Recovering,
    /// The machine had landed on this system, and the admin has rebooted it.
    Staying(usize),
    /// This system works. It must boot, after so many other boots at most, or the rule is broken.
    Expecting(usize, u8, &'static str),
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Run<L> {
    pub machine: Machine<L>,
    pasts: Vec<Past>,
    /// The installer has given the newest system a counter, or left that to us.
    update_is_counted: bool,
    arrival: Arrival,
    stage: Stage,
    /// Since the last pass: the systems that we rebooted, and those that failed or died.
    reboots: Vec<usize>,
    failed: BTreeSet<usize>,
    /// The last system, and how often in a row it has booted.
    streak: (usize, u8),
    has_passed: bool,
    has_started_over: bool,
    had_power_cut: bool,
    had_failed_action: bool,
    had_kexec: bool,
}

pub struct Explorer<L> {
    /// Many faults lead to the same state.
    seen: HashSet<Run<L>>,
    injects_faults: bool,
    pub boots: u64,
    /// The first word of each action that the last exploration saw.
    pub actions: BTreeSet<String>,
}

type Verdict = Result<(), String>;

impl<L: Loader> Explorer<L> {
    pub fn new() -> Self {
        Self {
            seen: HashSet::new(),
            injects_faults: false,
            boots: 0,
            actions: BTreeSet::new(),
        }
    }

    pub fn explore(&mut self, mut run: Run<L>, injects_faults: bool) -> Verdict {
        self.seen.clear();
        self.actions.clear();
        self.injects_faults = injects_faults;
        run.had_failed_action = run.machine.defect.is_some();
        self.go_on(run.clone())
            .map_err(|trace| format!("{trace}\nfrom {:?}", run.machine))
    }

    /// Boots with no fault, then once more for each fault that could have struck that boot.
    fn go_on(&mut self, run: Run<L>) -> Verdict {
        if !self.seen.insert(run.clone()) {
            return Ok(());
        }
        let actions = self.boot(run.clone(), None)?;
        if self.injects_faults && run.is_faultless() && !run.has_started_over {
            for (at, action) in actions.iter().enumerate() {
                self.boot(
                    Run {
                        had_power_cut: true,
                        ..run.clone()
                    },
                    Some(Fault::PowerCut(at)),
                )?;
                if action != ANNOUNCE {
                    self.boot(
                        Run {
                            had_failed_action: true,
                            ..run.clone()
                        },
                        Some(Fault::FailsOnce(at)),
                    )?;
                }
            }
        }
        Ok(())
    }

    fn boot(&mut self, mut run: Run<L>, fault: Option<Fault>) -> Result<Vec<String>, String> {
        self.boots += 1;
        let arrival = std::mem::replace(&mut run.arrival, Arrival::ByLoader);
        let usual = run.machine.loader.next_boot();
        let trace = run.machine.boot(arrival, fault);
        self.actions.extend(
            trace
                .actions
                .iter()
                .map(|action| action.split(' ').next().unwrap().to_owned()),
        );
        run.note(&trace);

        let broken = trace
            .broken
            .or_else(|| run.rule_broken_by(&trace, arrival, usual));
        let verdict = match broken.map_or_else(|| run.sequels(&trace, arrival), Err) {
            Ok(sequels) => sequels
                .into_iter()
                .try_for_each(|sequel| self.go_on(sequel)),
            Err(rule) if run.had_power_cut => Err(format!("rule 4: after a power cut, {rule}")),
            Err(rule) => Err(rule.to_owned()),
        };
        verdict.map_err(|later| format!("{later}\nafter {trace:?}, {fault:?}, {:?}", run.stage))?;
        Ok(trace.actions)
    }
}

impl<L: Loader> Run<L> {
    pub fn new(machine: Machine<L>, scenario: &Scenario) -> Self {
        let (how, past, _) = scenario.systems[scenario.systems.len() - 1];
        Self {
            machine,
            pasts: scenario.systems.iter().map(|(_, past, _)| *past).collect(),
            update_is_counted: past == Past::Untried
                && matches!(how, Install::Update | Install::Twin),
            arrival: scenario.arrival,
            stage: Stage::Recovering,
            reboots: Vec::new(),
            failed: BTreeSet::new(),
            streak: (0, 0),
            has_passed: scenario
                .systems
                .iter()
                .any(|(_, past, _)| *past == Past::PassedHere),
            has_started_over: false,
            had_power_cut: false,
            had_failed_action: false,
            had_kexec: scenario.arrival == Arrival::ByKexec,
        }
    }

    fn is_faultless(&self) -> bool {
        !self.had_power_cut && !self.had_failed_action
    }

    /// Nothing keeps recovery from doing and remembering all that it wants to.
    fn is_sound(&self) -> bool {
        !self.had_failed_action && self.machine.disk == Disk::Writable
    }

    /// The system that was installed last, when the run began.
    fn update(&self) -> usize {
        self.pasts.len() - 1
    }

    fn note(&mut self, trace: &Trace) {
        self.streak = (
            trace.system,
            if self.streak.0 == trace.system {
                self.streak.1 + 1
            } else {
                1
            },
        );
        if matches!(self.machine.fates[trace.system], Fate::Fails | Fate::Dies) {
            self.failed.insert(trace.system);
        }
        self.has_passed |= self.machine.fates[trace.system] == Fate::Passes;
        match trace.ending {
            Ending::Reboot => self.reboots.push(trace.system),
            Ending::Passed => self.reboots.clear(),
            _ => {}
        }
    }

    fn must_spare(&self, system: usize, arrival: Arrival) -> bool {
        let is_counted = self.machine.loader.has_counted() && arrival != Arrival::ByKexec;
        self.machine.max_reboots == 0
            || self.machine.fates[system] != Fate::Fails
            || matches!(arrival, Arrival::ByAdmin(_) | Arrival::ShuttingDown)
            || (!is_counted && (!self.has_passed || self.machine.disk == Disk::Unwritable))
    }

    /// `usual` is what the loader would have booted by itself.
    fn rule_broken_by(
        &self,
        trace: &Trace,
        arrival: Arrival,
        usual: usize,
    ) -> Option<&'static str> {
        let Machine {
            loader,
            fates,
            max_reboots,
            disk,
            ..
        } = &self.machine;
        let (system, ending) = (trace.system, trace.ending);
        let next = loader.next_boot();
        // With our state lost and the mark unwritten, only the loader counts, and it counts by entry.
        let is_counted_by_entry = self.had_failed_action && *disk != Disk::Writable;
        let reboots = self
            .reboots
            .iter()
            .filter(|rebooted| !is_counted_by_entry || **rebooted == system);
        let known_good = self
            .pasts
            .iter()
            .rposition(|past| *past == Past::PassedHere);
        let is_first_rollback = matches!(trace.decision, Some(Decision::Rollback { .. }))
            && self.failed.iter().eq([&self.update()])
            && self.stage == Stage::Recovering;
        let lost_one_shot =
            loader.tries_by_one_shot() && (ending == Ending::Died || !self.is_faultless());
        let rules = [
            (
                reboots.count()
                    > *max_reboots as usize + if is_counted_by_entry { TRIES } else { 0 },
                "rule 1: more reboots in a row than MaxReboots=",
            ),
            (
                matches!(ending, Ending::Reboot | Ending::LastResort)
                    && self.must_spare(system, arrival),
                "rule 2: acted on a machine that must be spared",
            ),
            (
                matches!(arrival, Arrival::ByAdmin(_) | Arrival::ByKexec)
                    && next != usual
                    && !lost_one_shot,
                "rule 2: changed the default in a boot that the loader did not choose",
            ),
            (
                ending == Ending::Reboot && fates[next] == Fate::Foreign,
                "rule 3: rebooted into a foreign system",
            ),
            (
                is_first_rollback
                    && ending == Ending::Reboot
                    && self.is_sound()
                    && known_good.is_some_and(|good| good != next),
                "rule 3: passed over the known-good system",
            ),
        ];
        rules
            .into_iter()
            .find_map(|(is_broken, rule)| is_broken.then_some(rule))
    }

    /// The runs that go on from here, or the rule that this ending breaks.
    fn sequels(&self, trace: &Trace, arrival: Arrival) -> Result<Vec<Self>, &'static str> {
        let (system, mut run) = (trace.system, self.clone());
        let is_stuck = self.streak.1 >= MANY_BOOTS;
        match (self.stage, trace.ending) {
            (Stage::Expecting(wanted, ..), _) if system == wanted => self.after_update(trace),
            (_, Ending::PowerCut) => Ok(vec![run]),
            (Stage::Expecting(..), _) if self.had_failed_action => Ok(Vec::new()),
            // A cut may have taken a one-shot with it.
            (Stage::Expecting(wanted, 0, _), _)
                if self.had_power_cut && self.machine.loader.next_boot() == wanted =>
            {
                Ok(Vec::new())
            }
            (Stage::Expecting(_, 0, rule), _) => Err(rule),
            (Stage::Expecting(wanted, left, rule), _) => Ok(vec![Self {
                stage: Stage::Expecting(wanted, left - 1, rule),
                ..run
            }]),
            (Stage::Staying(landed), _)
                if system != landed
                    && self.is_sound()
                    && self.is_faultless()
                    && (system == self.update()
                        || system < landed
                        || self.machine.fates[system] == Fate::Foreign) =>
            {
                Err("rule 3: did not stay")
            }
            (Stage::Staying(landed), Ending::Passed) if system == landed => {
                self.after_landing(trace)
            }
            (Stage::Staying(_), _) => Ok(Vec::new()),
            (Stage::Recovering, Ending::Reboot) if run.machine.loader.always_unpins() => {
                Ok(vec![run.rebooted_by_admin(Stage::Recovering)?])
            }
            (Stage::Recovering, Ending::Reboot) => {
                run.machine.loader.shut_down();
                Ok(vec![run])
            }
            (Stage::Recovering, Ending::Died) if !is_stuck => Ok(vec![run]),
            (Stage::Recovering, _) if arrival != Arrival::ByLoader => Ok(Vec::new()),
            (Stage::Recovering, Ending::Passed) => run
                .rebooted_by_admin(Stage::Staying(system))
                .map(|run| vec![run]),
            (Stage::Recovering, Ending::Spared)
                if self.machine.fates[system] == Fate::NoVerdict =>
            {
                let is_update = system == self.update() && self.is_faultless();
                match is_update && !is_stuck {
                    true if self.machine.loader.next_boot() != system => {
                        Err("rule 2: gave up a system that had no verdict")
                    }
                    true => Ok(vec![run]),
                    false => Ok(Vec::new()),
                }
            }
            (Stage::Recovering, _) if self.should_have_landed(trace) => {
                Err("rule 3: gave up although a system works")
            }
            (Stage::Recovering, _) => self.after_giving_up(trace),
        }
    }

    fn should_have_landed(&self, trace: &Trace) -> bool {
        let Machine {
            loader,
            fates,
            max_reboots,
            ..
        } = &self.machine;
        let (abilities, system) = (loader.abilities(), trace.system);
        let can_land = |(n, past): (usize, &Past)| {
            fates[n] == Fate::Passes && (abilities.proves_fallbacks || *past == Past::PassedHere)
        };
        let could_land = abilities.can_roll_back
            && self.pasts[self.update()] != Past::PassedHere
            && self.pasts.iter().enumerate().any(can_land);
        let is_excused = match trace.ending {
            // Nothing counts the tries of a system that has run before.
            Ending::Died => {
                !abilities.survives_panics
                    || system != self.update()
                    || !self.update_is_counted
                    || *max_reboots == 0
                    || self.pasts.iter().rfind(|past| **past != Past::Untried)
                        != Some(&Past::PassedHere)
            }
            _ if self.must_spare(system, Arrival::ByLoader) => true,
            // The only pass was cut off before it was on record.
            Ending::Spared if !self.pasts.contains(&Past::PassedHere) && !loader.has_counted() => {
                true
            }
            // Rule 1 comes first: every reboot went into getting away from some system, or a cut or kexec cost one.
            _ if self.reboots.len() + usize::from(self.had_power_cut) >= *max_reboots as usize => {
                self.had_power_cut || self.had_kexec || self.failed.len() > self.reboots.len()
            }
            // Rule 2 comes first: with no memory, or under @saved, the boot may be the admin's choice.
            Ending::Spared => !self.is_sound() || abilities.follows_menu,
            // With no memory either, a failing fallback looks like a machine where nothing has changed.
            _ => !self.is_sound() && !loader.shows_failures() && system != self.update(),
        };
        could_land && !is_excused && !self.had_failed_action
    }

    /// If an older system has failed too, the cause was outside. Once that is mended, the update boots.
    fn after_giving_up(&self, trace: &Trace) -> Result<Vec<Self>, &'static str> {
        let update = self.update();
        let was_rolled_back = self.machine.fates[update] == Fate::Fails
            && self.reboots.contains(&update)
            && trace.system != update;
        if !(trace.ending == Ending::LastResort
            && was_rolled_back
            && self.is_sound()
            && self.is_faultless())
        {
            return Ok(Vec::new());
        }
        let mut run = self.clone();
        run.machine.fates[update] = Fate::Passes;
        run.stage = Stage::Expecting(
            update,
            0,
            "rule 3: an update that was not the cause is held back",
        );
        Ok(vec![run])
    }

    /// Everything that an admin may do next.
    fn after_landing(&self, trace: &Trace) -> Result<Vec<Self>, &'static str> {
        let (update, mut sequels) = (self.update(), Vec::new());
        let is_held_back =
            trace.system != update && self.pasts.contains(&Past::PassedHere) && self.is_sound();
        if is_held_back && !trace.says_held_back {
            return Err("rule 5: silent about an update that is held back");
        }
        if is_held_back {
            let mut run = self.clone();
            run.machine.fates[update] = Fate::Passes;
            run.machine.retry().map_or(Ok(()), Err)?;
            sequels.push(run.rebooted_by_admin(Stage::Expecting(
                update,
                0,
                "rule 3: a retried update does not boot",
            ))?);
        }
        let (newer, rule) = (
            self.machine.fates.len(),
            "rule 3: a good update does not boot",
        );
        for (how, is_enabled, shuts_down) in [
            (Install::Update, true, true),
            (Install::Update, true, false),
            (Install::Unpinned, true, true),
            (Install::Rebuilt, true, true),
            (Install::Update, false, true),
        ] {
            let mut run = self.clone();
            run.machine.unit_is_enabled = is_enabled;
            run.machine.fates.push(Fate::Passes);
            // Under @saved, a boot of the old entry undoes the installer's choice, with or without us.
            if !run.machine.loader.install(newer, how)
                || (!shuts_down && run.machine.loader.abilities().follows_menu)
            {
                continue;
            }
            sequels.push(if shuts_down {
                run.rebooted_by_admin(Stage::Expecting(newer, 0, rule))?
            } else {
                run.machine.loader.shut_down();
                Self {
                    stage: Stage::Expecting(newer, 1, rule),
                    ..run
                }
            });
        }
        if is_held_back && self.is_faultless() {
            self.add_foreign_system()?;
            sequels.extend(self.with_second_bad_update(trace.system)?);
        }
        Ok(sequels)
    }

    fn add_foreign_system(&self) -> Result<(), &'static str> {
        let (mut machine, foreign) = (self.machine.clone(), self.machine.fates.len());
        machine.fates.push(Fate::Foreign);
        let is_passed_over = machine.loader.install(foreign, Install::Foreign)
            && machine.loader.next_boot() != foreign;
        match is_passed_over
            && machine.shut_down().is_none()
            && machine.loader.next_boot() == foreign
        {
            true => Err("rule 3: made way for a foreign system"),
            false => Ok(()),
        }
    }

    /// The run starts over, so only short ones get this.
    fn with_second_bad_update(&self, landed: usize) -> Result<Vec<Self>, &'static str> {
        let mut sequels = Vec::new();
        for how in [Install::Update, Install::Rebuilt] {
            let mut run = Self {
                has_started_over: true,
                update_is_counted: false,
                failed: BTreeSet::new(),
                ..self.clone()
            };
            if self.pasts.len() == 2 && run.machine.loader.install(2, how) {
                run.machine.fates.push(Fate::Fails);
                run.pasts[landed] = Past::PassedHere;
                run.pasts.push(Past::Untried);
                sequels.push(run.rebooted_by_admin(Stage::Recovering)?);
            }
        }
        Ok(sequels)
    }

    fn after_update(&self, trace: &Trace) -> Result<Vec<Self>, &'static str> {
        if !self.is_sound() || !self.is_faultless() {
            Ok(Vec::new())
        } else if trace.says_held_back {
            Err("rule 5: speaks of an update that has been replaced")
        } else if self.machine.loader.next_boot() != trace.system {
            Err("rule 3: did not stay on a good update")
        } else {
            Ok(Vec::new())
        }
    }

    fn rebooted_by_admin(mut self, stage: Stage) -> Result<Self, &'static str> {
        self.machine
            .shut_down()
            .map_or(Ok(Self { stage, ..self }), Err)
    }
}
