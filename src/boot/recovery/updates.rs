//! Between boots: letting updates through, and giving one that failed another chance.

use super::machine::Machine;
use super::{Episode, Recovery};
use crate::boot::model::{Intent, System};

impl Recovery {
    /// For shutdown and for the package manager's hooks. Returns whether every step succeeded.
    pub fn prepare_next_boot(&mut self, machine: &mut impl Machine) -> bool {
        if !self.policy.unit_is_enabled {
            let succeeded =
                self.apply(machine, &Intent::Withdraw) & self.apply(machine, &Intent::Mark(None));
            self.boot.clone_from(&self.now);
            return succeeded;
        }
        self.admit_in_place_update(machine);
        self.apply(machine, &Intent::UpdateInstalled)
    }

    /// Has the update that is held back boot next, with fresh tries. Returns which that is.
    pub fn retry_update(mut self, machine: &mut impl Machine) -> Result<System, String> {
        if let Some(unknown) = &self.boot.unknown {
            return Err(format!("nothing was changed, as {unknown}"));
        }
        let held_back = self.memory.held_back.as_ref().map(|held| &held.system);
        let failed = (self
            .memory
            .episode
            .abandoned
            .first()
            .or(self.dropped.as_ref())
            .or(held_back))
        .ok_or("no update is held back, so there is nothing to retry")?;
        let update = (self
            .memory
            .rebuilt_update(&self.boot)
            .or(self.installed(failed))
            .cloned())
        .ok_or_else(|| format!("{} is no longer installed", failed.name))?;
        if !self.restore(machine, &update) {
            return Err(format!(
                "the loader does not take {} for the next boot",
                update.name
            ));
        }
        self.memory.episode = Episode {
            sent_to: Some(update.clone()),
            ..self.memory.episode.next()
        };
        machine.save(&self.memory);
        Ok(update)
    }

    /// Returns whether the system boots next.
    pub(super) fn restore(&mut self, machine: &mut impl Machine, system: &System) -> bool {
        let mut context = self.context();
        context.abandoned.retain(|abandoned| !abandoned.is(system));
        self.apply_in(machine, &Intent::Restore(system.clone()), &context);
        // Which of two twins with tries left comes first is up to the loader.
        let is_next = |next: &System| next.is(system) || next.name == system.name;
        let is_restored = self.now.next_boot.as_ref().is_some_and(is_next)
            && !self.now.exhausted().any(|out| out.is(system));
        if is_restored {
            self.memory.record_restore(system);
        }
        is_restored
    }

    /// A new kernel behind the name that we marked bad is an update, and must get its tries.
    pub(super) fn admit_in_place_update(&mut self, machine: &mut impl Machine) {
        let stays_here = self.boot.waiting_update.is_none()
            && self
                .boot
                .default
                .as_ref()
                .is_some_and(|default| default.is(&self.boot.booted));
        let Some(update) = self
            .memory
            .rebuilt_update(&self.boot)
            .filter(|_| stays_here)
            .cloned()
        else {
            return;
        };
        // First, so that an update which then dies at every try is not admitted again.
        self.memory.held_back = None;
        if machine.save(&self.memory) && self.restore(machine, &update) {
            machine.save(&self.memory);
        }
    }

    fn installed(&self, system: &System) -> Option<&System> {
        let other = self.boot.other(system).map(|other| &other.system);
        other.or(Some(&self.boot.booted).filter(|booted| booted.is(system)))
    }
}
