//! GRUB's menu, and which entry it picks with our script in place. Pure.

use serde::{Deserialize, Serialize};

use super::files::Files;
use super::record::Diversion;
use super::script::{self, Commands};
use crate::boot::chooser::{marks, ordinary};
use crate::boot::model::{
    Alternative, ChosenBy, Counter, Cover, Protection, Scope, Situation, System,
};
use crate::boot::platform::system;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Menu {
    pub uses_blscfg: bool,
    /// Those that load a kernel, in the menu's order. Several may be one system.
    pub entries: Vec<Entry>,
    /// What GRUB boots without us, unless that is no kernel.
    pub default: Option<System>,
    /// The value of GRUB's `default` that selects it.
    pub default_value: String,
    /// The admin has made one release the default, so updates do not boot.
    pub is_pinned: bool,
    /// What `grub-reboot` has asked for.
    pub one_shot: Option<System>,
    pub booted: System,
    pub boot_id: String,
    pub command_line: String,
    /// The running kernel came by kexec.
    pub is_bypassed: bool,
    /// From `/etc/kernel/tries`.
    pub tries: u32,
    /// What keeps GRUB from writing to its directory, as in "LVM".
    pub unwritable: Option<String>,
    /// GRUB counts in a block of btrfs, which Linux does not show as a file.
    pub counts_in_block: bool,
    pub files: Files,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Entry {
    pub system: System,
    /// The value of GRUB's `default` that selects it.
    pub path: String,
    pub commands: Commands,
    pub is_ours: bool,
    /// The kernel's release, if its file's name has one.
    pub version: Option<String>,
}

impl Menu {
    pub(super) fn entry(&self, system: &System) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.system.is(system))
    }

    pub(super) fn is_default(&self, system: &System) -> bool {
        (self.default.as_ref()).is_some_and(|default| default.is(system))
    }

    /// The diversion that GRUB would follow now.
    fn diversion(&self) -> Option<&Diversion> {
        let diversion = self.files.record.diversion.as_ref()?;
        (self.files.is_sourced() && diversion.default_value == self.default_value)
            .then_some(diversion)
    }

    /// The same, unless another update has taken the default's place since.
    pub(super) fn diversion_of_default(&self) -> Option<&Diversion> {
        (self.diversion()).filter(|diversion| self.is_default(&diversion.update))
    }

    /// The try that this boot is, if GRUB counted it for the present trial.
    pub(super) fn this_try(&self) -> Option<u32> {
        self.files.record.try_in(&self.command_line)
    }

    pub(super) fn tries_left(&self, diversion: &Diversion) -> u32 {
        let token = self.files.record.token();
        // Where GRUB counts in a block of btrfs, or not at all, the command line is all we know.
        if marks::find(&self.command_line, marks::FALLBACK) == Some(&token) {
            return 0;
        }
        let on_disk = script::tries_done(self.files.counter.as_deref().unwrap_or(""), &token);
        (diversion.tries).saturating_sub(on_disk.max(self.this_try().unwrap_or(0)))
    }

    /// The diversion, once its update has no tries left.
    fn hold(&self) -> Option<&Diversion> {
        (self.diversion())
            .filter(|diversion| self.tries_left(diversion) == 0 && !self.has_resumed(diversion))
    }

    /// What boots when nobody interferes.
    fn effective_default(&self) -> Option<&System> {
        let fallback = self.hold().and_then(|hold| self.entry(&hold.fallback));
        (fallback.map(|entry| &entry.system)).or(self.default.as_ref())
    }

    /// Left alone, GRUB would have counted a try of the default, and marked this boot.
    fn has_bypassed_trial(&self) -> bool {
        let is_trial = |diversion: &Diversion| self.tries_left(diversion) > 0;
        self.diversion_of_default().is_some_and(is_trial)
            && self.files.record.since_boot != self.boot_id
            && self.files.changed_since.is_none()
            && self.unwritable.is_none()
    }

    /// GRUB may have counted tries within this one boot, which were resumes from hibernation.
    pub(super) fn has_resumed(&self, diversion: &Diversion) -> bool {
        let token = self.files.record.token();
        let has_counted = self.tries_left(diversion) < diversion.tries;
        self.files.record.since_boot == self.boot_id
            && (has_counted || (self.counts_in_block && diversion.tries > 0))
            && self.this_try().is_none()
            && marks::find(&self.command_line, marks::FALLBACK) != Some(&token)
    }

    fn chosen_by(&self) -> ChosenBy {
        let has = |mark| marks::find(&self.command_line, mark).is_some();
        let is_booted = |system: &System| system.is(&self.booted);
        let saves_default = |entry: &Entry| entry.commands.saves_default();
        let is_edited = self.entry(&self.booted).is_none();
        if (has(marks::TRY) || has(marks::FALLBACK)) && !is_edited {
            ChosenBy::Loader
        } else if !self.effective_default().is_some_and(is_booted) || self.has_bypassed_trial() {
            ChosenBy::Admin
        } else if self.is_pinned || self.entry(&self.booted).is_some_and(saves_default) {
            ChosenBy::LoaderOrAdmin
        } else {
            ChosenBy::Loader
        }
    }

    fn others(&self) -> Vec<Alternative> {
        let mut others: Vec<Alternative> = Vec::new();
        for entry in &self.entries {
            let system = &entry.system;
            if !system.is(&self.booted) && !others.iter().any(|other| other.system.is(system)) {
                others.push(Alternative {
                    system: system.clone(),
                    is_ours: entry.is_ours,
                    is_counted: false,
                    is_exhausted: self.hold().is_some_and(|hold| hold.update.is(system)),
                    subvolume: None,
                });
            }
        }
        others
    }

    /// A kernel of ours other than the default's.
    fn has_spare_kernel(&self, default: &System) -> bool {
        (self.entries.iter()).any(|entry| entry.is_ours && entry.system.name != default.name)
    }

    /// Why the default, or the update that replaces it, would boot with no trial.
    fn obstacle_to_trial(&self, default: &Entry) -> Option<String> {
        let name = &default.system.name;
        let ours = || self.entries.iter().filter(|entry| entry.is_ours);
        let options = default.commands.kernel_line();
        Some(if !self.files.reads_custom {
            "grub.cfg does not source custom.cfg; restore 41_custom".to_owned()
        } else if self.is_pinned {
            format!("GRUB's default is pinned to {name}; set it to 0")
        } else if !default.is_ours {
            format!("GRUB's default, {name}, is no ordinary entry of this system")
        } else if let Some(word) = options.and_then(system::word_against_reboots_in) {
            format!("GRUB's default has {word}; remove that option")
        } else if !self.has_spare_kernel(&default.system) && default.version.is_none() {
            "an update replaces the only kernel; install a second one".to_owned()
        } else if !default.system.is(&self.booted) && ours().all(|it| it.system.is(&default.system))
        {
            format!("{name} boots next, with no kernel to go back to; install a second one")
        } else {
            return None;
        })
    }

    fn protection(&self) -> Protection {
        let Some(default) = self.default.as_ref().and_then(|system| self.entry(system)) else {
            return Protection::none("GRUB's default is not one of this system's kernels");
        };
        if let Some(why) = self.obstacle_to_trial(default) {
            return Protection::none(&why);
        }
        let waits_at_panic = ordinary::last_value(&self.command_line, "panic") == Some("0");
        let early = match &self.unwritable {
            None if waits_at_panic => {
                Cover::Gap("with panic=0 each try waits for a reset; remove that option".to_owned())
            }
            None => Cover::Covered,
            Some(what) => Cover::Gap(format!(
                "GRUB cannot write to {what}, so it counts no tries; move /boot to a plain ext4 or XFS partition"
            )),
        };
        Protection {
            goes_back: Scope::Kernel,
            failed_check: Cover::Covered,
            panic: early.clone(),
            broken_initrd: match self.has_spare_kernel(&default.system) {
                true => early,
                false => Cover::Gap(
                    "rebuilding the only kernel's initrd leaves none to go back to; install a second kernel".to_owned(),
                ),
            },
        }
    }

    pub(super) fn as_situation(&self) -> Situation {
        let default = self.effective_default().cloned();
        let counter = |(diversion, done)| Counter {
            left: self.tries_left(diversion),
            done,
        };
        let hold_is_outdated = self.hold().is_some() && self.diversion_of_default().is_none();
        Situation {
            chosen_by: self.chosen_by(),
            bypassed_loader: self.is_bypassed,
            counter: self.diversion().zip(self.this_try()).map(counter),
            tries: self.tries,
            others: self.others(),
            next_boot: self.one_shot.clone().or(default.clone()),
            default,
            waiting_update: self.default.clone().filter(|_| hold_is_outdated),
            protection: self.protection(),
            ..Situation::with_no_alternative(self.booted.clone(), "")
        }
    }
}
