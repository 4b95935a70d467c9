//! The options with which an update reboots from a panic, or from a boot that is stuck. Pure.
//!
//! The loader has no say in an entry's options, so they are in its file while it is on trial.

use super::entry::Entry;
use super::{Menu, Step, pin};
use crate::boot::chooser::ordinary;
use crate::boot::model::{Context, Counter, Cover};
use crate::boot::platform::system;

/// The value of the mark. The count itself is in the file's name.
pub const TOKEN: &str = "entry";

impl Menu {
    /// Gives the options to the one entry that should have them, and takes them from any other.
    pub(super) fn settle_try_options(&self, context: Option<&Context>) -> Vec<Step> {
        let on_trial = context.and_then(|context| self.update_on_trial(context));
        let step = |entry: &Entry| {
            let is_wanted = on_trial.is_some_and(|update| std::ptr::eq(update, entry));
            let path = entry.directory.as_ref()?.join(entry.file_name());
            (is_wanted != entry.has_try_options).then_some(Step::SetTryOptions(path, is_wanted))
        };
        self.entries.iter().filter_map(step).collect()
    }

    /// The reboots end only if the loader then turns to another system, which lacks the options.
    fn update_on_trial(&self, context: &Context) -> Option<&Entry> {
        let update = self.default_entry()?;
        let is_untried = update.counter.is_some_and(|counter| counter.left > 0)
            && !update.system().is_among(&context.passed);
        let may_reboot = context.may_reboot_later
            && system::word_against_reboots_in(&update.payload.options).is_none();
        if !is_untried || !may_reboot || self.obstacle(update).is_some() {
            return None;
        }
        let mut later = self.clone();
        for entry in &mut later.entries {
            if entry.file_name() == update.file_name() {
                entry.set_counter(Some(Counter { left: 0, done: 1 }));
            }
        }
        let next = later
            .default_entry()
            .filter(|next| !next.is_exhausted() && !next.has_try_options)?;
        (self.is_ours(next) || next.system().is_among(&context.passed)).then_some(update)
    }

    fn obstacle(&self, entry: &Entry) -> Option<&'static str> {
        if entry.suffix() != ".conf" {
            Some("a unified kernel image has fixed options")
        } else if self.has_pcr_policy {
            Some("the TPM's policy fixes the options")
        } else if self.is_grub() || self.choices.is_saved {
            Some("the loader stays on its default")
        } else {
            None
        }
    }

    /// What becomes of an update that dies before the checker, if it is like the running entry.
    pub(super) fn early_cover(&self) -> Cover {
        let admins_variable =
            (self.choices.variable.as_ref()).filter(|_| pin::our_pin(self).is_none());
        let default = admins_variable.or(self.choices.file.as_ref());
        let names_one_entry = default.is_some_and(|pattern| !pattern.contains(['*', '?', '[']));
        let panic = ordinary::last_value(&self.running().payload.options, "panic");
        let gap = match (self.obstacle(self.running()), panic) {
            _ if self.running().is_updated_in_place() => {
                "an update in place gets no counter; have kernel-install make an entry for each kernel".to_owned()
            }
            _ if names_one_entry => {
                "the loader boots a named default even when it is out of tries; use a pattern, or no default".to_owned()
            }
            (_, Some("0")) => "with panic=0 each try waits for a reset; remove that option".to_owned(),
            (Some(obstacle), None) => {
                format!("each try waits for a reset, as {obstacle}; add panic=10 to the kernel's options")
            }
            _ => return Cover::Covered,
        };
        Cover::Gap(gap)
    }
}
