//! A modelled machine under the real recovery code, and the rules that hold within one boot.

use healthbox::boot::backend::Backend;
use healthbox::boot::backend::mark::{Marks, SetMark};
use healthbox::boot::model::{LastResort, RebootCount, Step, System};
use healthbox::boot::recovery::{
    self, Backend as _, Decision, Host, Memory, Outcome, Policy, Record, Recovery, Stored,
};

use crate::loaders::Loader;
use crate::sabotage::Sabotage;

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Fate {
    Passes,
    Fails,
    NoVerdict,
    /// Before the checker runs. The machine is then reset.
    Dies,
    /// Another operating system.
    Foreign,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Disk {
    Writable,
    /// What was there can still be read.
    Unwritable,
    /// Writes succeed, and our state is gone at the next boot.
    SilentlyLost,
    /// Writes succeed, and all of `/var` is back to an image at the next boot.
    ResetToImage,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Just before the action with this number.
    PowerCut(usize),
    FailsOnce(usize),
}

/// A kind of action that never works on this machine.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Defect {
    /// The first word of a step, or [`SAVE`].
    pub action: String,
    pub claims_success: bool,
}

pub const SAVE: &str = "save";
pub const ANNOUNCE: &str = "announce";

/// What is in `/var`.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct Var {
    memory: Memory,
    /// The generation of the last healthy boot. Two suffice to tell one from the next.
    last_pass: bool,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Machine<L> {
    pub loader: L,
    /// By system.
    pub fates: Vec<Fate>,
    pub disk: Disk,
    pub var: Var,
    pub image: Option<Box<(Var, L)>>,
    pub mark: Option<RebootCount>,
    /// What the checker has found to be running in this boot.
    pub booted: Option<System>,
    pub unit_is_enabled: bool,
    pub max_reboots: u32,
    pub defect: Option<Defect>,
    pub sabotage: Option<Sabotage>,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Arrival {
    ByLoader,
    ByAdmin(usize),
    /// The loader's variables are those of the boot before.
    ByKexec,
    /// Somebody powers the machine off while the checks run.
    ShuttingDown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Passed,
    /// It is up, but has not passed.
    Spared,
    Reboot,
    LastResort,
    PowerCut,
    Died,
}

/// What one boot did.
#[derive(Debug)]
pub struct Trace {
    pub system: usize,
    pub ending: Ending,
    pub actions: Vec<String>,
    pub decision: Option<Decision>,
    pub says_held_back: bool,
    pub broken: Option<&'static str>,
}

impl<L: Loader> Machine<L> {
    pub fn new(loader: L, sabotage: Option<Sabotage>) -> Self {
        Self {
            loader,
            fates: Vec::new(),
            disk: Disk::Writable,
            var: Var::default(),
            image: None,
            mark: None,
            booted: None,
            unit_is_enabled: true,
            max_reboots: 8,
            defect: None,
            sabotage,
        }
    }

    pub fn boot(&mut self, arrival: Arrival, fault: Option<Fault>) -> Trace {
        let system = match arrival {
            Arrival::ByLoader | Arrival::ShuttingDown => self.loader.boot(None),
            Arrival::ByAdmin(system) => self.loader.boot(Some(system)),
            Arrival::ByKexec => self.loader.next_boot(),
        };
        self.booted = None;
        if self.disk == Disk::SilentlyLost {
            self.var = Var::default();
        } else if let Some(image) = &self.image {
            self.var.clone_from(&image.0);
            self.loader.reset_var(&image.1);
        }
        let (fate, policy) = (self.fates[system], self.policy());
        let mut checker = Checker::new(self, system, arrival, fault);
        match fate {
            Fate::Dies => checker.end(Ending::Died),
            Fate::Foreign => {}
            _ if !policy.unit_is_enabled => checker.complete_boot(),
            _ => {
                Recovery::new(&mut checker, policy).judge_boot(&mut checker);
                if fate == Fate::Passes {
                    checker.complete_boot();
                }
            }
        }
        checker.trace
    }

    /// `health-checker unpin`, as the package manager and the unit call it.
    pub fn unpin(&mut self) -> Option<&'static str> {
        self.run_command(|mut recovery, checker| {
            recovery.prepare_next_boot(checker);
        })
    }

    pub fn retry(&mut self) -> Option<&'static str> {
        self.run_command(|recovery, checker| {
            let is_done = recovery.retry_update(checker).is_ok();
            checker.insist(is_done, "rule 3: the update cannot be retried");
        })
    }

    pub fn shut_down(&mut self) -> Option<&'static str> {
        self.loader.shut_down();
        self.unpin()
    }

    fn run_command(
        &mut self,
        command: impl FnOnce(Recovery, &mut Checker<L>),
    ) -> Option<&'static str> {
        let policy = self.policy();
        let mut checker = Checker::new(self, 0, Arrival::ByLoader, None);
        checker.judges_boot = false;
        command(Recovery::new(&mut checker, policy), &mut checker);
        checker.trace.broken
    }

    fn policy(&self) -> Policy {
        Policy {
            max_reboots: self.max_reboots,
            tries: None,
            last_resort: None,
            veto: None,
            veto_is_for_this_boot: false,
            unit_is_enabled: self.unit_is_enabled,
        }
    }

    fn backend(&self, loader: &L, booted: Option<&System>) -> Backend {
        let (chooser, deployment) = loader.survey(booted);
        let marks = Marks(vec![("/mark".into(), self.mark.clone())]);
        Backend {
            chooser,
            deployment,
            marks,
            bypassed_loader: false,
            has_recent_files: false,
            booted: None,
            chosen_by: None,
            unknown: None,
        }
    }
}

/// The outside, as one run of the checker sees it.
struct Checker<'a, L> {
    machine: &'a mut Machine<L>,
    arrival: Arrival,
    fault: Option<Fault>,
    judges_boot: bool,
    has_announced: bool,
    /// Our count on disk, before this boot.
    reboots_before: u32,
    trace: Trace,
}

impl<'a, L: Loader> Checker<'a, L> {
    fn new(
        machine: &'a mut Machine<L>,
        system: usize,
        arrival: Arrival,
        fault: Option<Fault>,
    ) -> Self {
        let trace = Trace {
            system,
            ending: Ending::Spared,
            actions: Vec::new(),
            decision: None,
            says_held_back: false,
            broken: None,
        };
        let reboots_before = machine.mark.as_ref().map_or(0, |mark| mark.reboots);
        Self {
            machine,
            arrival,
            fault,
            judges_boot: true,
            has_announced: false,
            reboots_before,
            trace,
        }
    }

    /// Whether the action takes effect; if not, `None` when it admits as much.
    fn attempt(&mut self, action: &str) -> Option<bool> {
        let number = self.trace.actions.len();
        if self.trace.ending == Ending::PowerCut || self.fault == Some(Fault::PowerCut(number)) {
            self.trace.ending = Ending::PowerCut;
            return None;
        }
        self.trace.actions.push(action.to_owned());
        match self
            .machine
            .defect
            .as_ref()
            .filter(|defect| action.split(' ').next() == Some(&defect.action))
        {
            _ if self.fault == Some(Fault::FailsOnce(number)) => None,
            Some(defect) => defect.claims_success.then_some(false),
            None => Some(true),
        }
    }

    fn end(&mut self, ending: Ending) {
        if self.trace.ending != Ending::PowerCut {
            self.trace.ending = ending;
        }
    }

    fn insist(&mut self, holds: bool, rule: &'static str) {
        if !holds && self.trace.ending != Ending::PowerCut {
            self.trace.broken.get_or_insert(rule);
        }
    }

    fn complete_boot(&mut self) {
        if self.attempt("bless") == Some(true) && self.arrival != Arrival::ByKexec {
            self.machine.loader.complete_boot();
        }
        self.end(Ending::Passed);
    }

    fn act_finally(&mut self, ending: Ending) {
        self.insist(self.has_announced, "rule 5: acted before announcing it");
        self.insist(
            self.trace.ending == Ending::Spared,
            "rule 1: acted twice in one boot",
        );
        if self.attempt("finish") == Some(true) {
            self.end(ending);
        }
    }
}

impl<L: Loader> recovery::Machine for Checker<'_, L> {
    fn survey(&mut self) -> Box<dyn recovery::Backend> {
        let machine = &mut *self.machine;
        let mut backend = machine.backend(&machine.loader, machine.booted.as_ref());
        backend.bypassed_loader = self.arrival == Arrival::ByKexec;
        if self.judges_boot {
            backend.booted = Some(
                machine
                    .booted
                    .get_or_insert_with(|| backend.situation().booted)
                    .clone(),
            );
        }
        match machine.sabotage {
            Some(sabotage) => sabotage.bend(backend),
            None => Box::new(backend),
        }
    }

    fn perform(&mut self, step: &dyn Step) -> bool {
        let result = self.attempt(&step.to_string());
        if result == Some(true) {
            if let Some(SetMark(_, count)) = step.as_any().downcast_ref() {
                self.machine.mark.clone_from(count);
            } else if let Err(rule) = self.machine.loader.perform(step.as_any()) {
                self.insist(false, rule);
            }
        }
        result.is_some()
    }

    fn load(&mut self) -> Stored {
        let Var {
            mut memory,
            last_pass,
        } = self.machine.var.clone();
        self.machine
            .sabotage
            .inspect(|sabotage| sabotage.bend_memory(&mut memory, &mut self.machine.mark));
        Stored {
            memory,
            is_writable: self.machine.disk != Disk::Unwritable,
            last_pass: last_pass.to_string(),
        }
    }

    fn save(&mut self, memory: &Memory) -> bool {
        let is_saved = self.machine.disk != Disk::Unwritable && self.attempt(SAVE) == Some(true);
        if is_saved {
            self.machine.var.memory.clone_from(memory);
        }
        is_saved
    }
}

impl<L: Loader> Host for Checker<'_, L> {
    fn run_checks(&mut self, _: bool) -> Outcome {
        match self.machine.fates[self.trace.system] {
            Fate::Passes => Outcome::Passed,
            Fate::Fails => Outcome::Failed,
            _ => Outcome::NoVerdict,
        }
    }

    fn record(&mut self, record: &Record) -> bool {
        let is_saved = recovery::Machine::save(self, record.facts.memory);
        self.machine.var.last_pass ^=
            is_saved && self.machine.fates[self.trace.system] == Fate::Passes;
        is_saved
    }

    fn may_act(&mut self) -> bool {
        self.arrival != Arrival::ShuttingDown
    }

    fn announce(&mut self, record: &Record) {
        self.attempt(ANNOUNCE);
        self.has_announced = true;
        self.trace.decision = record.decision.cloned();
        self.trace.says_held_back = record.facts.held_back().is_some();
        if let Some(Decision::Rollback { to }) = record.decision {
            let mut loader = self.machine.loader.clone();
            loader.shut_down();
            let next = loader.boot(None);
            let is_true = next != self.trace.system
                && self
                    .machine
                    .backend(&loader, None)
                    .situation()
                    .booted
                    .is(to);
            self.insist(is_true, "rule 5: claimed a rollback that will not happen");
        }
    }

    fn reboot(&mut self) {
        let loader_counts = self.machine.loader.has_counted() && self.arrival != Arrival::ByKexec;
        let is_marked = self
            .machine
            .mark
            .as_ref()
            .is_some_and(|mark| mark.reboots != self.reboots_before || mark.reboots == 1);
        self.insist(
            is_marked || loader_counts,
            "rule 1: rebooted with no bound on disk",
        );
        self.act_finally(Ending::Reboot);
    }

    fn last_resort(&mut self, _: LastResort) {
        self.act_finally(Ending::LastResort);
    }
}
