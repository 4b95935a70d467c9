//! The chooser's verbs. Each comes down to what our script should do from now on. Pure.

use std::path::PathBuf;

use super::record::{Diversion, Record};
use super::{Entry, Menu, Step, files, script};
use crate::boot::chooser::Chooser;
use crate::boot::model::{self, Context, Intent, Plan, Situation, System};
use crate::boot::platform::system;

/// The script has a line for each try.
const MOST_TRIES: u32 = 20;

impl Chooser for Menu {
    fn describe(&self) -> String {
        match self.uses_blscfg {
            true => "GRUB, with blscfg",
            false => "GRUB, with a generated menu",
        }
        .to_owned()
    }

    fn situation(&self) -> Situation {
        self.as_situation()
    }

    fn plan(&self, intent: &Intent, context: &Context) -> Plan {
        model::plan(self.steps(intent, context))
    }

    fn mark_file(&self) -> Option<PathBuf> {
        Some(self.files.directory.join(files::MARK))
    }
}

impl Menu {
    fn steps(&self, intent: &Intent, context: &Context) -> Vec<Step> {
        if matches!(intent, Intent::Survived | Intent::Mark(_)) {
            return Vec::new();
        }
        let record = self.wanted(intent, context);
        let is_in_use = self.may_reboot(context) && passes(context).next().is_some();
        let is_idle = record.diversion.is_none() && !is_in_use;
        if *intent == Intent::Withdraw || is_idle || !self.files.reads_custom {
            return self.files.removal();
        }
        let good = match &record.diversion {
            Some(diversion) => self.entry(&diversion.fallback),
            None => self.fallback_for(&System::default(), context),
        };
        let version = good.and_then(|entry| entry.version.as_deref());
        let commands = self.commands(&record).unwrap_or_default();
        self.files.installation(&record, &commands, version)
    }

    fn wanted(&self, intent: &Intent, context: &Context) -> Record {
        let tries = context.tries.unwrap_or(self.tries).clamp(1, MOST_TRIES);
        let old = &self.files.record;
        let good = passes(context).next().and_then(|good| self.entry(good));
        let good = good.and_then(|entry| entry.commands.kernel_line());
        let keep = |diversion: Option<Diversion>| Record {
            trial: old.trial,
            // GRUB has ignored a script that was stale.
            since_boot: match diversion.as_ref().and(self.files.changed_since) {
                Some(_) => self.boot_id.clone(),
                None => old.since_boot.clone(),
            },
            good_kernel_line: (good.map(str::to_owned)).or(old.good_kernel_line.clone()),
            diversion,
        };
        let start = |tries| match self.trial_of_default(tries, context) {
            None => keep(None),
            diversion => Record {
                trial: old.trial.wrapping_add(1),
                since_boot: self.boot_id.clone(),
                ..keep(diversion)
            },
        };
        let current = self.diversion_of_default();
        let is_spent = current.is_some_and(|diversion| self.tries_left(diversion) == 0);
        let is_last_try = is_spent && self.this_try().is_some();
        match (intent, current) {
            (Intent::Abandon { to, .. }, _) if self.is_default(to) => keep(None),
            (Intent::Abandon { to, .. }, _) => {
                let update = current.map_or(&self.booted, |diversion| &diversion.update);
                keep(Some(self.divert(update, 0, to)))
            }
            (Intent::Passed { .. }, _) if self.is_default(&self.booted) => keep(None),
            (Intent::Restore(system), _) if is_spent && self.is_default(system) => start(tries),
            (Intent::NoVerdict, _) if is_last_try => start(1),
            (_, Some(diversion)) if self.has_resumed(diversion) => start(diversion.tries),
            // The last try is not over until it has a verdict.
            (_, Some(diversion)) if is_last_try => keep(Some(diversion.clone())),
            (_, Some(diversion)) if is_spent => keep(self.hold_back(diversion, context)),
            (_, Some(diversion)) => keep(self.trial_of_default(diversion.tries, context)),
            (_, None) => start(tries),
        }
    }

    fn may_reboot(&self, context: &Context) -> bool {
        let default = self.default.as_ref().and_then(|system| self.entry(system));
        let options = default.and_then(|entry| entry.commands.kernel_line());
        context.may_reboot_later && options.and_then(system::word_against_reboots_in).is_none()
    }

    /// If it needs one, and may have one.
    fn trial_of_default(&self, tries: u32, context: &Context) -> Option<Diversion> {
        let entry = self.entry(self.default.as_ref()?)?;
        let is_allowed = self.may_reboot(context) && !self.is_pinned;
        if !is_allowed || !entry.is_ours || entry.system.is_among(&context.passed) {
            return None;
        }
        let fallback = self.fallback_for(&entry.system, context)?;
        Some(self.divert(&entry.system, tries, &fallback.system))
    }

    /// Keeps the update from booting, if there is anything else to boot.
    fn hold_back(&self, diversion: &Diversion, context: &Context) -> Option<Diversion> {
        let fallback = (self.entry(&diversion.fallback))
            .or_else(|| self.fallback_for(&diversion.update, context))?;
        Some(self.divert(&diversion.update, 0, &fallback.system))
    }

    fn divert(&self, update: &System, tries: u32, fallback: &System) -> Diversion {
        Diversion {
            update: update.clone(),
            default_value: self.default_value.clone(),
            tries,
            fallback: fallback.clone(),
        }
    }

    /// The best entry but `update`: one that has passed, then one whose kernel has passed with
    /// another initrd, then any other kernel of ours. There is none before the first pass.
    fn fallback_for(&self, update: &System, context: &Context) -> Option<&Entry> {
        // The update may have broken /var, and with it the record of the passes.
        let recorded = (self.files.record.diversion.iter()).map(|diversion| &diversion.fallback);
        let passed = || passes(context).chain(recorded.clone());
        let is_out = |system: &System| system.is(update) || system.is_among(&context.abandoned);
        let usable = || self.entries.iter().filter(|entry| !is_out(&entry.system));
        let other_kernels =
            || usable().filter(|entry| entry.is_ours && entry.system.name != update.name);
        let same = |good: &System| usable().find(|entry| entry.system.is(good));
        let namesake = |good: &System| other_kernels().find(|entry| entry.system.name == good.name);
        (passed().find_map(same))
            .or_else(|| passed().find_map(namesake))
            .or_else(|| passed().next().and(other_kernels().next()))
    }

    fn commands(&self, record: &Record) -> Option<String> {
        let diversion = record.diversion.as_ref()?;
        let fallback = self.entry(&diversion.fallback)?;
        let update = (self.entry(&diversion.update)).filter(|_| diversion.tries > 0);
        let trial = update.map(|update| script::Trial {
            token: record.token(),
            tries: diversion.tries,
            entry: update.commands.clone(),
        });
        let counter = format!("$prefix/{}", files::COUNTER);
        let guard = script::Guard {
            default_value: &diversion.default_value,
            sources: &self.files.sources,
            stale_default: trial.is_none().then_some(&fallback.path),
        };
        Some(guard.around(&script::entries(
            trial.as_ref(),
            &fallback.commands,
            &counter,
        )))
    }
}

/// The passes that saw the menu. Where boots do not, as `/boot` is mounted only for updates, no
/// trial could ever pass.
fn passes(context: &Context) -> impl Iterator<Item = &System> {
    (context.passed.iter()).filter(|system| system.fingerprint.is_some())
}
