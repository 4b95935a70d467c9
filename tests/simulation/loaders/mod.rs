//! Models of the loaders. They share no logic with the product's idea of them.

use std::any::Any;
use std::fmt::Debug;
use std::hash::Hash;

use healthbox::boot::model::System;
use healthbox::boot::{chooser, deployment};

mod bls;
pub mod default_subvolume;
pub mod fixed;
pub mod grub;
pub mod grub2_bls;
mod grub_script;
pub mod ostree;
pub mod systemd_boot;

/// A system is a number here, given in the order of installation.
pub trait Loader: Clone + Debug + Eq + Hash {
    fn abilities(&self) -> Abilities;

    /// Returns `false` if this loader has no such thing.
    fn install(&mut self, system: usize, how: Install) -> bool;

    /// Boots the admin's choice, or else the loader's. Returns the system that runs.
    fn boot(&mut self, from_menu: Option<usize>) -> usize;

    /// This boot has taken a try off a counter on disk.
    fn has_counted(&self) -> bool;

    /// An update's try is a one-shot, which any boot uses up and only the checker renews.
    fn tries_by_one_shot(&self) -> bool {
        false
    }

    /// A second unit calls `unpin`, so that it runs after a failed boot too.
    fn always_unpins(&self) -> bool {
        false
    }

    /// After a rollback, the loader itself shows that an update has failed.
    fn shows_failures(&self) -> bool {
        true
    }

    /// What others do after a healthy boot, as systemd-bless-boot does.
    fn complete_boot(&mut self) {}

    /// What others do at shutdown, before our last call.
    fn shut_down(&mut self) {}

    /// Takes what it keeps in `/var` from an image.
    fn reset_var(&mut self, _image: &Self) {}

    /// What the product would find. `booted` is what it found earlier in this boot.
    fn survey(&self, booted: Option<&System>) -> (chooser::Detected, deployment::Detected);

    /// An error names a rule that the step breaks.
    fn perform(&mut self, step: &dyn Any) -> Result<(), &'static str>;

    fn next_boot(&self) -> usize {
        self.clone().boot(None)
    }
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Install {
    /// The way of the distribution's installer.
    Update,
    /// The same, by an installer that does not name it as the default although the last one did.
    Unpinned,
    /// With no counter, as where `/etc/kernel/tries` is missing.
    Uncounted,
    /// Behind the name of the newest entry, whose old contents move to another name.
    InPlace,
    /// Under the name that the newest entry had before it was marked bad.
    Rebuilt,
    /// With the newest entry's ID, and a counter.
    Twin,
    /// Another operating system, listed above all that is there, but not made the default.
    Foreign,
}

/// What the rules may demand of a machine.
#[derive(Clone, Copy, Debug)]
pub struct Abilities {
    pub can_roll_back: bool,
    /// An older system can be shown to be ours without ever having passed.
    pub proves_fallbacks: bool,
    /// An update that dies before the checker runs out of tries.
    pub survives_panics: bool,
    /// A choice from the menu becomes the default, so the two cannot be told apart.
    pub follows_menu: bool,
}
