//! One boot of a modelled machine under the real recovery code, and the rules that hold within it.

use healthbox::boot::loader::opensuse::Records;
use healthbox::boot::loader::{Kind, Loader, Step};
use healthbox::boot::recovery::{Decision, Host, LastResort, Memory, Policy, Recovery};

use crate::firmware::{self, Behaviour, Firmware};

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

/// Breaks the decision on purpose, by bending what it goes by.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Sabotage {
    ForgetsTheCount,
    TakesEveryEntryForTheDefault,
    OverlooksPins,
    KeepsItsPin,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Action {
    Save,
    Rename,
    OneShot,
    Default,
    Note,
    Sdbootutil,
    Subvolume,
    Records,
    Tell,
    Finish,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Just before the action with this number.
    PowerCut(usize),
    FailsOnce(usize),
}

/// An action that never works on this machine.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Defect {
    pub action: Action,
    pub claims_success: bool,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Machine {
    pub firmware: Firmware,
    pub works: Vec<bool>,
    pub disk: Disk,
    pub memory: Memory,
    pub opensuse: Records,
    pub image: (Memory, Records),
    pub max_reboots: u32,
    pub defect: Option<Defect>,
    pub sabotage: Option<Sabotage>,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Arrival {
    ByLoader,
    ByAdmin(usize),
    /// The loader's variables are those of a boot of entry 0.
    ByKexec,
    /// Somebody powers the machine off while the checks run.
    ShuttingDown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Passed,
    Spared,
    Reboot,
    LastResort,
    PowerCut,
}

pub struct Boot<'a> {
    machine: &'a mut Machine,
    arrival: Arrival,
    fault: Option<Fault>,
    pub actions: Vec<Action>,
    pub ending: Ending,
    pub decision: Option<Decision>,
    /// Rule 2, by the model's own reckoning.
    pub must_spare: bool,
    pub broken: Option<&'static str>,
    pub count_is_saved: bool,
    told: bool,
}

impl Machine {
    pub fn boot(&mut self, arrival: Arrival, fault: Option<Fault>) -> Boot<'_> {
        let expected = self.firmware.next_entry();
        match arrival {
            Arrival::ByLoader | Arrival::ShuttingDown => self.firmware.boot(None),
            Arrival::ByAdmin(entry) => self.firmware.boot(Some(entry)),
            Arrival::ByKexec => self.firmware.booted = expected,
        }
        match self.disk {
            Disk::SilentlyLost => self.memory = Memory::default(),
            Disk::ResetToImage => (self.memory, self.opensuse) = self.image.clone(),
            Disk::Writable | Disk::Unwritable => {}
        }
        let counted = self.firmware.counted && arrival != Arrival::ByKexec;
        let no_pass = self.memory.passed.is_empty() && self.opensuse.last_working.is_none();
        let booted = Some(firmware::id(self.firmware.booted));
        let is_expected =
            self.memory.passed.first() == booted.as_ref() || self.memory.episode.sent_to == booted;
        let may_be_from_menu =
            self.firmware.follows_menu() && !counted && !is_expected && arrival != Arrival::ByKexec;
        let must_spare = self.max_reboots == 0
            || may_be_from_menu
            || matches!(arrival, Arrival::ByAdmin(_) | Arrival::ShuttingDown)
            || (!counted && (no_pass || self.disk == Disk::Unwritable));

        let mut boot = Boot {
            machine: self,
            arrival,
            fault,
            actions: Vec::new(),
            ending: Ending::Spared,
            decision: None,
            must_spare,
            broken: None,
            count_is_saved: false,
            told: false,
        };
        boot.run_checker();
        boot
    }

    /// The unit's `ExecStop=`.
    pub fn shut_down(&mut self) {
        if let (Kind::Bls(menu), false) = (
            self.firmware.survey(),
            self.sabotage == Some(Sabotage::KeepsItsPin),
        ) {
            healthbox::boot::loader::pin::release(&menu)
                .iter()
                .for_each(|step| self.firmware.perform(step));
        }
    }
}

impl Boot<'_> {
    fn run_checker(&mut self) {
        let mut memory = self.machine.memory.clone();
        if self.machine.sabotage == Some(Sabotage::ForgetsTheCount) {
            memory.episode.reboots = 0;
            memory.episode.retries.clear();
        }
        let mut recovery =
            Recovery::new(self.survey(), memory, self.machine.disk != Disk::Unwritable);
        recovery.boot.is_default |=
            self.machine.sabotage == Some(Sabotage::TakesEveryEntryForTheDefault);
        if self.machine.sabotage != Some(Sabotage::KeepsItsPin) {
            recovery.release_pin(self);
        }
        if self.machine.works[self.machine.firmware.booted] {
            recovery.pass(self);
            if self.attempt(Action::Finish) == Some(true) && self.arrival != Arrival::ByKexec {
                self.machine.firmware.bless();
            }
            self.end(Ending::Passed);
        } else {
            let policy = Policy {
                max_reboots: self.machine.max_reboots,
                last_resort: None,
                veto: None,
            };
            recovery.fail(self, &policy);
        }
    }

    /// Whether the action takes effect; if not, `None` when it admits as much.
    fn attempt(&mut self, action: Action) -> Option<bool> {
        let number = self.actions.len();
        if self.ending == Ending::PowerCut || self.fault == Some(Fault::PowerCut(number)) {
            self.ending = Ending::PowerCut;
            return Some(false);
        }
        self.actions.push(action);
        match self.machine.defect.filter(|defect| defect.action == action) {
            _ if self.fault == Some(Fault::FailsOnce(number)) => None,
            Some(defect) => defect.claims_success.then_some(false),
            None => Some(true),
        }
    }

    fn end(&mut self, ending: Ending) {
        if self.ending != Ending::PowerCut {
            self.ending = ending;
        }
    }

    fn insist(&mut self, holds: bool, rule: &'static str) {
        if !holds && self.ending != Ending::PowerCut {
            self.broken.get_or_insert(rule);
        }
    }

    fn act_finally(&mut self, ending: Ending) {
        self.insist(
            !self.must_spare,
            "rule 2: acted on a machine that must be spared",
        );
        self.insist(self.told, "rule 5: acted before telling");
        self.insist(
            self.ending == Ending::Spared,
            "rule 1: acted twice in one boot",
        );
        if self.attempt(Action::Finish) == Some(true) {
            self.end(ending);
        }
    }

    fn check_step(&mut self, step: &Step) {
        let firmware = &self.machine.firmware;
        let is_bad = |n: usize| firmware.is_exhausted(n) || !self.machine.works[n];
        let (holds, rule) = match step {
            Step::SetNote(None) => return,
            _ if matches!(self.arrival, Arrival::ByAdmin(_) | Arrival::ByKexec) => (
                false,
                "rule 2: marked something on a boot that the loader did not choose",
            ),
            Step::SetOneShot(name) => (
                !firmware.is_exhausted(firmware::number(name)),
                "rule 3: chose an exhausted entry",
            ),
            Step::SetDefault(Some(name)) => {
                let n = firmware::number(name);
                let is_proven = firmware.counters[n].is_none()
                    || (n == firmware.booted && self.machine.works[n]);
                let mut later = firmware.clone();
                if self.machine.works[later.booted] {
                    later.bless();
                }
                let is_needed = is_bad(later.default_entry())
                    || firmware
                        .note
                        .as_ref()
                        .is_some_and(|note| note.pinned.len() > 1);
                (
                    is_needed && is_proven,
                    "rule 3: pinned without need, or an untried entry",
                )
            }
            Step::Rename { .. } => (
                !self.machine.works[firmware.booted],
                "marked a working entry bad",
            ),
            _ => return,
        };
        self.insist(holds, rule);
    }
}

impl Host for Boot<'_> {
    fn survey(&mut self) -> Loader {
        let mut kind = self.machine.firmware.survey();
        if let (Kind::Bls(menu), Some(Sabotage::OverlooksPins)) = (&mut kind, self.machine.sabotage)
        {
            (menu.choices.variable, menu.choices.file) = (None, None);
        }
        Loader {
            kind,
            opensuse: self.machine.opensuse.clone(),
            stale: self.arrival == Arrival::ByKexec,
        }
    }

    fn perform(&mut self, step: &Step) -> bool {
        let action = match step {
            Step::Rename { .. } => Action::Rename,
            Step::SetOneShot(_) => Action::OneShot,
            Step::SetDefault(_) => Action::Default,
            Step::SetNote(_) | Step::SetRetriedMark(_) => Action::Note,
            Step::SetDefaultSnapshot(_) => Action::Sdbootutil,
            Step::SetDefaultSubvolume(_) => Action::Subvolume,
            Step::RecordWorking(_) | Step::SetRebootedMark(_)
                if self.machine.disk == Disk::Unwritable =>
            {
                return false;
            }
            Step::RecordWorking(_) | Step::SetRebootedMark(_) => Action::Records,
        };
        self.check_step(step);
        let result = self.attempt(action);
        if result == Some(true) {
            match step {
                Step::RecordWorking(subvolume) => {
                    self.machine.opensuse.last_working = Some(subvolume.clone())
                }
                Step::SetRebootedMark(is_set) => self.machine.opensuse.rebooted = *is_set,
                _ => self.machine.firmware.perform(step),
            }
        }
        result.is_some()
    }

    fn save(&mut self, memory: &Memory, _: Option<&Decision>) -> bool {
        let saved =
            self.machine.disk != Disk::Unwritable && self.attempt(Action::Save) == Some(true);
        if saved {
            self.count_is_saved = memory.episode.reboots > self.machine.memory.episode.reboots;
            self.machine.memory.clone_from(memory);
        }
        saved
    }

    fn may_act(&mut self) -> bool {
        self.arrival != Arrival::ShuttingDown
    }

    fn tell(&mut self, decision: Option<&Decision>) {
        self.attempt(Action::Tell);
        self.told = true;
        self.decision = decision.cloned();
        if let Some(Decision::Rollback { to }) = decision {
            let firmware = &self.machine.firmware;
            let is_true = firmware.next_entry() == firmware::number(to)
                && firmware.behaviour != Behaviour::LegacyPinned;
            self.insist(is_true, "rule 5: claimed a rollback that will not happen");
        }
    }

    fn reboot(&mut self) {
        let loader_counts = self.machine.firmware.counted && self.arrival != Arrival::ByKexec;
        self.insist(
            self.count_is_saved || loader_counts,
            "rule 1: rebooted with no bound on disk",
        );
        self.act_finally(Ending::Reboot);
    }

    fn last_resort(&mut self, kind: LastResort) {
        let usual = if self.machine.firmware.is_bls() {
            LastResort::Emergency
        } else {
            LastResort::Stop
        };
        self.insist(kind == usual, "the wrong last resort");
        self.act_finally(Ending::LastResort);
    }
}
