//! ostree, also under bootc and rpm-ostree. It orders the loader's menu itself, so it answers for
//! the chooser too: the loader only counts the tries of an update.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::boot::chooser::{Chooser, marks};
use crate::boot::model::{
    self, Alternative, ChosenBy, Context, Counter, Cover, Intent, Plan, Protection, Scope,
    Situation, System,
};
use crate::boot::platform::{system, tools};

pub mod loader;
mod plan;
pub mod step;
pub mod sysroot;
pub mod trial;

use loader::Loader;
use step::Owner;
use sysroot::{Deployment, Sysroot, read};
use trial::{Armed, Slot, Trial};

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Ostree {
    /// One of its deployments is the booted one.
    pub sysroot: Sysroot,
    pub owner: Option<Owner>,
    pub armed: Armed,
    /// See [`step::PIN_NOTE`].
    pub pin_note: Option<String>,
    pub cmdline: String,
    /// Then the deployments are greenboot's business.
    pub has_greenboot: bool,
}

pub fn survey() -> Result<Option<Ostree>, String> {
    let cmdline = read("/proc/cmdline")?;
    if !Path::new("/run/ostree-booted").exists() {
        // Its entries look like anybody's, but bootc orders them, and a pin of ours would outlast that.
        return match marks::find(&cmdline, "composefs") {
            Some(_) => Err("bootc's composefs back end is not supported".to_owned()),
            None => Ok(None),
        };
    }
    let sysroot = Sysroot::read()?;
    let runs_container =
        (sysroot.deployments.iter()).any(|booted| booted.is_booted && booted.is_container);
    let owners = [Owner::Bootc, Owner::RpmOstree].into_iter();
    Ok(Some(Ostree {
        sysroot,
        owner: (owners.filter(|owner| runs_container || *owner != Owner::Bootc))
            .find(|owner| tools::is_installed(owner.program())),
        armed: Armed::read()?,
        pin_note: read(step::PIN_NOTE)?.lines().next().map(str::to_owned),
        cmdline,
        has_greenboot: system::greenboot_is_enabled(),
    }))
}

impl Ostree {
    fn default(&self) -> &Deployment {
        &self.sysroot.deployments[0]
    }

    fn booted(&self) -> &Deployment {
        let mut deployments = self.sysroot.deployments.iter();
        deployments
            .find(|deployment| deployment.is_booted)
            .unwrap_or(self.default())
    }

    /// One that a reboot would make the default.
    fn staged(&self) -> Option<&Deployment> {
        self.sysroot
            .staged
            .as_ref()
            .filter(|_| !self.sysroot.staged_is_locked)
    }

    fn find(&self, system: &System) -> Option<&Deployment> {
        self.sysroot
            .deployments
            .iter()
            .find(|deployment| deployment.system.is(system))
    }

    fn at(&self, slot: &Slot) -> Option<&Deployment> {
        self.sysroot
            .deployments
            .iter()
            .find(|deployment| Slot::of(deployment) == *slot)
    }

    /// The default's trial, unless the deployments have moved since it was armed.
    fn trial(&self) -> Option<&Trial> {
        let is_current = |trial: &&Trial| {
            trial.update == Slot::of(self.default()) && self.at(&trial.fallback).is_some()
        };
        self.armed.trial.as_ref().filter(is_current)
    }

    /// The loader would boot the fallback.
    fn is_spent(&self) -> bool {
        self.trial()
            .is_some_and(|trial| self.armed.tries_done >= trial.tries)
    }

    /// Where our entries lead now, even if the deployments have moved.
    fn diverted_to(&self) -> Option<&Deployment> {
        let trial = self.armed.trial.as_ref()?;
        let slot = if self.armed.tries_done < trial.tries {
            &trial.update
        } else {
            &trial.fallback
        };
        let mut deployments = self.sysroot.deployments.iter();
        deployments.find(|deployment| deployment.entry.link() == slot.link)
    }

    /// This boot came by one of our entries.
    fn is_marked(&self) -> bool {
        [marks::TRY, marks::FALLBACK]
            .iter()
            .any(|mark| marks::find(&self.cmdline, mark).is_some())
    }

    /// At this boot the loader gave up on the default.
    fn fell_back(&self) -> bool {
        let token = marks::find(&self.cmdline, marks::FALLBACK);
        (self.trial()).is_some_and(|trial| {
            trial.fallback.id == self.booted().id && token == Some(&trial.token)
        })
    }

    /// systemd-boot has no count: it is told of one try at a time.
    fn counter(&self) -> Option<Counter> {
        let trial = self
            .trial()
            .filter(|_| self.default().is_booted && self.armed.loader != Loader::SystemdBoot)?;
        let (token, done) = marks::find(&self.cmdline, marks::TRY)?.split_once('.')?;
        Some(Counter {
            left: trial.tries.saturating_sub(self.armed.tries_done),
            done: done.parse().ok().filter(|_| token == trial.token)?,
        })
    }

    fn others(&self) -> Vec<Alternative> {
        let mut others: Vec<Alternative> = Vec::new();
        for deployment in &self.sysroot.deployments {
            let is_twin = |system: &System| system.is(&deployment.system);
            if is_twin(&self.booted().system) || others.iter().any(|other| is_twin(&other.system)) {
                continue;
            }
            let is_on_trial = self
                .trial()
                .is_some_and(|trial| trial.update.id == deployment.id);
            others.push(Alternative {
                system: deployment.system.clone(),
                is_ours: deployment.is_ours,
                is_counted: is_on_trial,
                is_exhausted: is_on_trial && self.is_spent() && self.is_marked(),
                subvolume: None,
            });
        }
        others
    }

    fn protection(&self) -> Protection {
        let before_checker = match &self.armed.loader {
            Loader::Other(why) => Cover::Gap(why.clone()),
            Loader::Grub(_) | Loader::SystemdBoot => Cover::Covered,
        };
        Protection {
            goes_back: Scope::System,
            failed_check: Cover::Covered,
            panic: before_checker.clone(),
            broken_initrd: before_checker,
        }
    }
}

impl super::Deployment for Ostree {
    fn describe(&self) -> String {
        match self.owner {
            Some(owner) => format!("ostree deployments, managed by {}", owner.program()),
            None => "ostree deployments".to_owned(),
        }
    }

    fn own_chooser(&self) -> Option<&dyn Chooser> {
        Some(self)
    }
}

impl Chooser for Ostree {
    fn describe(&self) -> String {
        match self.armed.loader {
            Loader::Grub(_) => "GRUB, in ostree's order",
            Loader::SystemdBoot => "systemd-boot, in ostree's order",
            Loader::Other(_) => "ostree's order",
        }
        .to_owned()
    }

    fn situation(&self) -> Situation {
        let system = |deployment: &Deployment| deployment.system.clone();
        let next = self
            .staged()
            .or(self.diverted_to())
            .unwrap_or(self.default());
        let chosen_by = match (self.is_marked(), self.default().is_booted) {
            (false, false) => ChosenBy::Admin,
            // Its own entry from the menu, unless the loader could not run or count our copy.
            (false, true) if self.trial().is_some() => ChosenBy::LoaderOrAdmin,
            _ => ChosenBy::Loader,
        };
        Situation {
            chosen_by,
            counter: self.counter(),
            tries: plan::TRIES,
            others: self.others(),
            default: Some(system(next)),
            next_boot: Some(system(next)),
            waiting_update: self.staged().map(system),
            protection: self.protection(),
            ..Situation::with_no_alternative(system(self.booted()), "")
        }
    }

    fn plan(&self, intent: &Intent, context: &Context) -> Plan {
        model::plan(self.steps(intent, context))
    }

    fn mark_file(&self) -> Option<PathBuf> {
        Some("/boot/health-checker.reboots".into())
    }
}
