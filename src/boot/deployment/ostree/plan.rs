//! The steps for each intent. Pure.

use super::Ostree;
use super::loader::Loader;
use super::step::{Owner, Step};
use super::sysroot::Deployment;
use super::trial::{Slot, Trial};
use crate::boot::model::{Context, Intent};

pub const TRIES: u32 = 3;

impl Ostree {
    pub fn steps(&self, intent: &Intent, context: &Context) -> Vec<Step> {
        let (booted, default) = (self.booted(), self.default());
        // ostree prunes all but the booted deployment when it writes the next one.
        let to_keep = self
            .known_good(context, booted)
            .filter(|_| !has_passed(booted, context) && !self.has_greenboot);
        let steps = match intent {
            Intent::Arrived => Vec::new(),
            Intent::UpdateInstalled => self.arming(context, self.try_was_skipped().then_some(1)),
            Intent::Retry | Intent::NoVerdict => {
                self.arming(context, (default.is_booted && self.is_spent()).then_some(1))
            }
            Intent::Passed { .. } if self.fell_back() && self.staged().is_none() => {
                self.moving(booted, context).unwrap_or_default()
            }
            Intent::Passed { .. } => self.arming(context, None),
            Intent::Abandon { to, .. } => {
                let moving = self.find(to).and_then(|to| self.moving(to, context));
                moving.unwrap_or_else(|| self.arming(context, None))
            }
            Intent::Restore(system) => {
                let moving = self.find(system).and_then(|to| self.moving(to, context));
                let fresh_tries = (self.armed.tries_done > 0).then(|| tries_of(default, context));
                moving.unwrap_or_else(|| self.arming(context, fresh_tries))
            }
            Intent::Withdraw => return self.withdrawal(),
            Intent::Survived | Intent::Mark(_) => return Vec::new(),
        };
        [steps, self.pinning(to_keep)].concat()
    }

    /// The deployment that passed last, other than this one.
    fn known_good(&self, context: &Context, except: &Deployment) -> Option<&Deployment> {
        let installed = context.passed.iter().filter_map(|system| self.find(system));
        let mut good = installed.filter(|deployment| has_passed(deployment, context));
        good.find(|deployment| !deployment.system.is(&except.system))
    }

    /// Makes `target` the default, unless it is. A staged deployment is dropped.
    fn moving(&self, target: &Deployment, context: &Context) -> Option<Vec<Step>> {
        if target.id == self.default().id && self.staged().is_none() {
            return None;
        }
        // If ostree swaps only its links, our two entries swap their deployments. So the loader
        // must be about to take the first of them, in case the power fails before we remove both.
        if self.is_spent() && context.may_reboot_later && target.looks_like(self.default()) {
            return Some(self.arming(context, Some(1)));
        }
        let name = target.system.name.clone();
        let leads_there = |owner: &Owner| {
            self.rollback_of(*owner)
                .is_some_and(|to| to.index == target.index)
        };
        // The update may have broken the owner, or its daemon.
        let by_ostree = Step::SetDefault {
            index: target.index,
            name: name.clone(),
        };
        let by_owner = self
            .owner
            .filter(leads_there)
            .map(|owner| Step::Rollback(owner, name));
        Some(by_owner.into_iter().chain([by_ostree]).collect())
    }

    /// What the owner's `rollback` would make the default.
    fn rollback_of(&self, owner: Owner) -> Option<&Deployment> {
        let booted = self.booted();
        let mut siblings = (self.sysroot.deployments.iter())
            .filter(|deployment| deployment.stateroot == booted.stateroot && !deployment.is_booted);
        match owner {
            Owner::Bootc => {
                let first = siblings.next().filter(|first| first.is_container)?;
                Some(if first.index < booted.index {
                    booted
                } else {
                    first
                })
            }
            Owner::RpmOstree if self.sysroot.staged.is_some() => None,
            Owner::RpmOstree => siblings
                .find(|other| other.index > booted.index)
                .or(Some(booted)),
        }
    }

    /// Puts an unproven default on trial, and ends any other trial. One that is under way keeps
    /// its count, unless it is to have `fresh_tries`.
    fn arming(&self, context: &Context, fresh_tries: Option<u32>) -> Vec<Step> {
        // The fallback has its own /etc, and so its own settings. They must not bring the update back.
        if self.fell_back() && self.is_spent() && fresh_tries.is_none() {
            return Vec::new();
        }
        let update = self.default();
        let needs_trial = context.may_reboot_later
            && update.has_checker
            && !update.entry.forbids_reboots()
            && !has_passed(update, context)
            && !matches!(self.armed.loader, Loader::Other(_));
        let Some(fallback) = self.known_good(context, update).filter(|_| needs_trial) else {
            return self.disarming();
        };
        let is_under_way = self
            .trial()
            .is_some_and(|trial| trial.fallback.id == fallback.id);
        let tries = match fresh_tries {
            None if is_under_way => return Vec::new(),
            _ if self.armed.loader == Loader::SystemdBoot => 1,
            _ => fresh_tries.unwrap_or(tries_of(update, context)),
        };
        vec![Step::Arm {
            loader: self.armed.loader.clone(),
            trial: Box::new(Trial {
                update: Slot::of(update),
                fallback: Slot::of(fallback),
                token: update.short_checksum().to_owned(),
                tries,
            }),
            update: (update.system.name.clone(), update.entry.clone()),
            fallback: (fallback.system.name.clone(), fallback.entry.clone()),
        }]
    }

    fn disarming(&self) -> Vec<Step> {
        Vec::from_iter(self.armed.has_files.then_some(Step::Disarm))
    }

    /// systemd-boot uses the one-shot up even when the admin picks another entry.
    fn try_was_skipped(&self) -> bool {
        self.armed.loader == Loader::SystemdBoot && self.is_spent() && !self.is_marked()
    }

    /// Leaves our pin on `wanted` alone. The note comes before the pin, and goes after it.
    fn pinning(&self, wanted: Option<&Deployment>) -> Vec<Step> {
        let set = |deployment: &Deployment, is_pinned| Step::SetPinned {
            index: deployment.index,
            name: deployment.system.name.clone(),
            is_pinned,
        };
        let noted = (self.sysroot.deployments.iter())
            .find(|noted| Some(&noted.id) == self.pin_note.as_ref());
        Vec::from_iter(match (noted, wanted) {
            (Some(noted), Some(wanted)) if noted.id == wanted.id => {
                (!noted.is_pinned).then(|| set(noted, true))
            }
            (Some(noted), _) if noted.is_pinned => Some(set(noted, false)),
            (_, Some(wanted)) if !wanted.is_pinned => Some(Step::NotePin(Some(wanted.id.clone()))),
            _ => self.pin_note.is_some().then_some(Step::NotePin(None)),
        })
    }

    fn withdrawal(&self) -> Vec<Step> {
        let unsource = Vec::from_iter(self.armed.sourced_by.clone().map(Step::Unsource));
        [self.disarming(), unsource, self.pinning(None)].concat()
    }
}

fn has_passed(deployment: &Deployment, context: &Context) -> bool {
    deployment.system.is_among(&context.passed) && !deployment.system.is_among(&context.abandoned)
}

/// An image that comes back after a rollback gets one, as `/etc` or the world may have changed.
fn tries_of(update: &Deployment, context: &Context) -> u32 {
    match update.system.is_among(&context.abandoned) {
        true => 1,
        false => context.tries.unwrap_or(TRIES).max(1),
    }
}
