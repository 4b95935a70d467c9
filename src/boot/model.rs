//! The words that recovery shares with every loader and every kind of deployment.

use std::any::Any;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

/// What runs in a boot: a kernel, its initrd and options, and a snapshot or deployment.
#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct System {
    /// For people. An update may keep the name, and two systems may share one.
    pub name: String,
    /// A digest of the contents, unless they cannot be read or the name says it all.
    pub fingerprint: Option<String>,
}

impl System {
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            fingerprint: None,
        }
    }

    /// Use this, not `==`. The names count only for want of a fingerprint.
    pub fn is(&self, other: &Self) -> bool {
        match (&self.fingerprint, &other.fingerprint) {
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => self.name == other.name,
        }
    }

    pub fn is_among(&self, systems: &[Self]) -> bool {
        systems.iter().any(|system| system.is(self))
    }
}

/// This boot and the next, in terms that hold for every machine.
#[derive(Clone, Debug)]
pub struct Situation {
    pub booted: System,
    /// The btrfs subvolume that it has for a root, if its entry names one.
    pub subvolume: Option<String>,
    /// Packages change that subvolume in place.
    pub subvolume_is_writable: bool,
    pub chosen_by: ChosenBy,
    /// A fact that the decision needs, and why it could not be read.
    pub unknown: Option<String>,
    /// This boot came by kexec or a soft-reboot, so the loader speaks of an earlier one.
    pub bypassed_loader: bool,
    /// If the loader counted this boot.
    pub counter: Option<Counter>,
    /// What a system gets that has never passed, and that the loader does not count.
    pub tries: u32,
    /// In the loader's order.
    pub others: Vec<Alternative>,
    /// Those of the others that are known to be newer than the booted one.
    pub newer: Vec<System>,
    /// What boots when nobody interferes, and after any one-shot.
    pub default: Option<System>,
    /// The same, with a one-shot taken into account. A rollback is confirmed by this.
    pub next_boot: Option<System>,
    /// An update that a pin of ours keeps from booting.
    pub waiting_update: Option<System>,
    pub mark: Mark,
    pub imported: Imported,
    pub last_resort: LastResort,
    pub protection: Protection,
}

impl Situation {
    /// A machine that always boots the same.
    pub fn with_no_alternative(booted: System, why: &str) -> Self {
        Self {
            default: Some(booted.clone()),
            next_boot: Some(booted.clone()),
            booted,
            subvolume: None,
            subvolume_is_writable: false,
            chosen_by: ChosenBy::Loader,
            unknown: None,
            bypassed_loader: false,
            counter: None,
            tries: 1,
            others: Vec::new(),
            newer: Vec::new(),
            waiting_update: None,
            mark: Mark::Impossible,
            imported: Imported::default(),
            last_resort: LastResort::Stop,
            protection: Protection::none(why),
        }
    }

    /// Whether the loader's counter bounds the boots that follow.
    pub fn loader_counts(&self) -> bool {
        self.counter.is_some() && !self.bypassed_loader
    }

    pub fn other(&self, system: &System) -> Option<&Alternative> {
        self.others.iter().find(|other| other.system.is(system))
    }

    pub fn exhausted(&self) -> impl Iterator<Item = &System> {
        let exhausted = self.others.iter().filter(|other| other.is_exhausted);
        exhausted.map(|other| &other.system)
    }
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum ChosenBy {
    /// As its default, or its fallback.
    Loader,
    /// The default is whatever booted last, so it may have come from the menu.
    LoaderOrAdmin,
    /// From the menu, or by a one-shot. Recovery remembers which one-shots were its own.
    Admin,
}

/// The loader counts first, so the last try runs with none left.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Counter {
    pub left: u32,
    pub done: u32,
}

/// A system that could have booted in place of this one.
#[derive(Clone, Debug)]
pub struct Alternative {
    pub system: System,
    /// Shown to be this installation, booted the ordinary way. Without that, it takes a pass.
    pub is_ours: bool,
    /// The loader still counts its tries.
    pub is_counted: bool,
    /// Out of tries, or marked bad.
    pub is_exhausted: bool,
    /// The btrfs subvolume that it has for a root, if its entry names one.
    pub subvolume: Option<String>,
}

/// The count of reboots that is kept outside `/var`, in case that is reset at each boot.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Mark {
    /// There is no place for one.
    Impossible,
    Absent,
    Present(RebootCount),
}

#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct RebootCount {
    pub reboots: u32,
    /// Names the last healthy boot and the episode. An older healthbox may leave the mark behind.
    pub since: Option<String>,
}

/// What another program has on record about this machine.
#[derive(Clone, Debug, Default)]
pub struct Imported {
    pub known_good: Option<System>,
    /// The record is written at each pass, so it may be newer than ours.
    pub is_current: bool,
    /// The one retry has been used.
    pub has_retried: bool,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum LastResort {
    Emergency,
    Stop,
}

/// What the machine gets itself back from. A gap says why not, and what would close it.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Protection {
    pub goes_back: Scope,
    pub failed_check: Cover,
    pub panic: Cover,
    pub broken_initrd: Cover,
}

impl Protection {
    pub fn none(why: &str) -> Self {
        let gap = Cover::Gap(why.to_owned());
        Self {
            goes_back: Scope::Nothing,
            failed_check: gap.clone(),
            panic: gap.clone(),
            broken_initrd: gap,
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    Nothing,
    Kernel,
    System,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cover {
    Covered,
    Gap(String),
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Passed,
    Failed,
    None,
}

/// Why the checks run.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    DryRun,
    ByHand,
    Boot,
    Recover,
}

impl Mode {
    /// Whether the verdict counts as the boot's.
    pub fn judges_boot(self) -> bool {
        matches!(self, Self::Boot | Self::Recover)
    }
}

/// What recovery wants of the machine.
#[derive(Clone, Debug, PartialEq)]
pub enum Intent {
    /// The boot has reached the checker, and the checks are about to run.
    Arrived,
    /// The machine has lived through the checks, whatever they found.
    Survived,
    /// The booted system is known-good. After a fallback, or any other one-shot of ours, later
    /// boots must stay there.
    Passed { is_fallback: bool },
    /// The checker could not judge this boot, which must not cost the system its last try.
    NoVerdict,
    /// Boot this same system again.
    Retry,
    /// Boot `to` next. With `failed_tries`, the booted system is to blame, and must not boot again.
    Abandon {
        to: System,
        failed_tries: Option<u32>,
    },
    /// Give a system that was abandoned fresh tries, and boot it next.
    Restore(System),
    /// An update may have been installed. Let it boot, with its tries counted.
    UpdateInstalled,
    /// The unit is disabled. Leave the machine as if we had never been there.
    Withdraw,
    /// Set or remove the mark outside `/var`. Choosers only say where it goes.
    Mark(Option<RebootCount>),
}

/// What recovery knows that the loader does not.
#[derive(Clone, Debug, Default)]
pub struct Context {
    /// The systems that have passed here, the latest first. At `Passed`, it has the booted one.
    pub passed: Vec<System>,
    /// The systems that were abandoned since the last pass, and the one that is held back.
    pub abandoned: Vec<System>,
    /// Those and the others that a fallback went past. Any further one is an update.
    pub passed_over: Vec<System>,
    /// The unit is enabled, and nothing forbids automatic reboots.
    pub may_reboot: bool,
    /// The same, whatever this boot's command line says. For a chooser that reads the next one's.
    pub may_reboot_later: bool,
    /// The admin's limit on the tries of an update, if not the loader's own.
    pub tries: Option<u32>,
}

/// One change to a loader or a deployment. After a power cut it has happened, or it has not.
///
/// It displays as what it does, such as "pin old.conf as the default". Those words tell it from
/// the other steps of a plan.
pub trait Step: fmt::Display + Any {
    fn perform(&self) -> io::Result<()>;

    /// For the simulation, which applies steps to its models.
    fn as_any(&self) -> &dyn Any;

    /// Bookkeeping, which is logged only if it fails.
    fn is_routine(&self) -> bool {
        false
    }
}

/// What remains to be done about an intent, going by the latest survey.
///
/// Recovery takes the first step that it has not tried yet, surveys the machine, and asks for a
/// new plan. So a step that depends on another is planned only once the other shows, and a second
/// way to the same end is simply listed after the first.
pub type Plan = Vec<Box<dyn Step>>;

pub fn plan<S: Step>(steps: impl IntoIterator<Item = S>) -> Plan {
    let boxed = |step: S| Box::new(step) as Box<dyn Step>;
    steps.into_iter().map(boxed).collect()
}
