//! Legacy GRUB on btrfs. System `n` is the subvolume with the ID `n`.

use std::any::Any;

use healthbox::boot::chooser::default_subvolume::{Root, Step, Subvolumes};
use healthbox::boot::model::System;
use healthbox::boot::records::opensuse::{Records, Subvolume};
use healthbox::boot::{chooser, deployment};

use super::{Abilities, Install, Loader};

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct Btrfs {
    /// The kernel command line names the newest subvolume.
    is_named: bool,
    newest: usize,
    default: usize,
    booted: usize,
    opensuse: Records,
}

pub fn variants() -> Vec<Btrfs> {
    [false, true]
        .map(|is_named| Btrfs {
            is_named,
            ..Btrfs::default()
        })
        .into()
}

fn subvolume(n: usize) -> Subvolume {
    Subvolume {
        id: n as u64,
        path: format!("@/.snapshots/{n}/snapshot"),
    }
}

impl Loader for Btrfs {
    fn abilities(&self) -> Abilities {
        Abilities {
            can_roll_back: !self.is_named,
            proves_fallbacks: false,
            survives_panics: false,
            follows_menu: false,
        }
    }

    fn install(&mut self, system: usize, how: Install) -> bool {
        self.newest = system;
        if how == Install::Update {
            self.default = system;
        }
        matches!(how, Install::Update | Install::Foreign)
    }

    fn boot(&mut self, from_menu: Option<usize>) -> usize {
        self.booted = from_menu.unwrap_or(self.default);
        self.booted
    }

    fn has_counted(&self) -> bool {
        false
    }

    fn reset_var(&mut self, image: &Self) {
        self.opensuse.clone_from(&image.opensuse);
    }

    fn survey(&self, _: Option<&System>) -> (chooser::Detected, deployment::Detected) {
        let subvolumes = Subvolumes {
            booted: subvolume(self.booted),
            root: match self.is_named {
                true => Root::Named {
                    is_usual: self.booted == self.default,
                },
                false => Root::Default(self.default as u64),
            },
            existing: (0..=self.newest).map(subvolume).collect(),
            opensuse: self.opensuse.clone(),
            flag_is_set: false,
        };
        (
            chooser::Detected::DefaultSubvolume(subvolumes),
            deployment::Detected::Plain(deployment::Plain),
        )
    }

    fn perform(&mut self, step: &dyn Any) -> Result<(), &'static str> {
        match step.downcast_ref().unwrap() {
            Step::SetDefault(_) if self.is_named => {
                return Err("rule 5: set a default that has no say");
            }
            Step::SetDefault(id) => self.default = *id as usize,
            Step::RecordWorking(subvolume) => self.opensuse.last_working = Some(subvolume.clone()),
            Step::SetRebooted(is_set) => self.opensuse.rebooted = *is_set,
            Step::ClearFlag => return Err("rule 2: wrote a flag that nothing reads"),
        }
        Ok(())
    }
}
