//! Boot loaders as plain data: what one says about this boot, and the steps that would steer it.
//!
//! `survey` gathers the data and `step` acts on it. The other files are pure.

use super::recovery::{Episode, LastResort, Memory};

pub mod bls;
pub mod entry;
pub mod grub;
pub mod opensuse;
pub mod pin;
mod step;
pub mod survey;

pub use entry::Counter;
pub use step::Step;

use bls::Menu;
use grub::Snapshots;
use opensuse::Records;

#[derive(Clone, Debug)]
pub struct Loader {
    pub kind: Kind,
    pub opensuse: Records,
    /// This boot came by kexec or a soft-reboot, so the loader speaks of an earlier one.
    pub stale: bool,
}

#[derive(Clone, Debug)]
pub enum Kind {
    /// Reports the entry that it booted: systemd-boot, or openSUSE's grub2-bls.
    Bls(Menu),
    /// Any other loader, with a btrfs root.
    Grub(Snapshots),
    /// Nothing to roll back to.
    Plain,
}

/// This boot, in terms that hold for every loader.
#[derive(Clone, Debug)]
pub struct Situation {
    pub entry: String,
    /// The loader came to this entry by itself, as its default or its fallback.
    pub is_default: bool,
    /// The default is whatever booted last, so it may be the admin's choice all the same.
    pub default_follows_menu: bool,
    /// Our pin held an update back at this boot, and the next boot goes there.
    pub update_is_next: bool,
    pub stale: bool,
    /// If the loader counted this boot.
    pub counter: Option<Counter>,
    /// What an uncounted entry gets that has never passed.
    pub tries: u32,
    /// In the loader's order.
    pub others: Vec<Alternative>,
    /// Other entries, which are out of tries.
    pub exhausted: Vec<String>,
    pub last_resort: LastResort,
}

#[derive(Clone, Debug)]
pub struct Alternative {
    pub entry: String,
    pub counted: bool,
    /// Worth a try even if it has never passed here.
    pub trusted: bool,
}

impl Situation {
    /// Whether the loader's counter bounds the boots that follow.
    pub fn loader_counts(&self) -> bool {
        self.counter.is_some() && !self.stale
    }

    fn with_nowhere_to_go(entry: &str) -> Self {
        Self {
            entry: entry.to_owned(),
            is_default: true,
            default_follows_menu: false,
            update_is_next: false,
            stale: false,
            counter: None,
            tries: 1,
            others: Vec::new(),
            exhausted: Vec::new(),
            last_resort: LastResort::Stop,
        }
    }
}

impl Loader {
    pub fn situation(&self) -> Situation {
        let situation = match &self.kind {
            Kind::Bls(menu) => menu.situation(),
            Kind::Grub(snapshots) => snapshots.situation(),
            Kind::Plain => Situation::with_nowhere_to_go("default"),
        };
        Situation {
            stale: self.stale,
            ..situation
        }
    }

    /// Adds what openSUSE's health-checker knew, for a machine that comes from it.
    pub fn recall(&self, memory: &mut Memory) {
        if let Some(working) = &self.opensuse.last_working {
            let entry = match &self.kind {
                Kind::Bls(menu) => menu.entry_of_subvolume(&working.path),
                Kind::Grub(snapshots) => snapshots.path_of(working.id),
                Kind::Plain => None,
            };
            let entry = entry.map_or_else(|| format!("subvolume {}", working.id), str::to_owned);
            let is_kept_current = matches!(self.kind, Kind::Grub(_));
            if memory.passed.is_empty() || (is_kept_current && !memory.has_passed(&entry)) {
                memory.passed.insert(0, entry);
            }
        }
        // A retry that the memory knows nothing of: theirs, or ours with the memory since lost.
        if self.is_marked_as_retried() && memory.episode == Episode::default() {
            let boot = self.situation();
            memory.episode.retries.insert(boot.entry, boot.tries.max(1));
        }
    }

    fn is_marked_as_retried(&self) -> bool {
        self.opensuse.rebooted || matches!(&self.kind, Kind::Bls(menu) if menu.retried)
    }

    /// For a machine that has openSUSE's files.
    pub fn note_retry_for_opensuse(&self) -> Vec<Step> {
        let wanted = self.opensuse.last_working.is_some() && !self.opensuse.rebooted;
        Vec::from_iter(wanted.then_some(Step::SetRebootedMark(true)))
    }

    /// A `/var` that is reset to an image at each boot looks like a good one. The ESP knows better.
    pub fn note_retry_on_esp(&self) -> Vec<Step> {
        self.on_bls(|menu| {
            Vec::from_iter((!menu.retried && !menu.counted).then_some(Step::SetRetriedMark(true)))
        })
    }

    pub fn clear_retry_notes(&self) -> Vec<Step> {
        let mut steps =
            self.on_bls(|menu| Vec::from_iter(menu.retried.then_some(Step::SetRetriedMark(false))));
        steps.extend(
            self.opensuse
                .rebooted
                .then_some(Step::SetRebootedMark(false)),
        );
        steps
    }

    /// The update that our pin holds back.
    pub fn waiting_update(&self) -> Option<String> {
        match &self.kind {
            Kind::Bls(menu) => pin::waiting_update(menu).map(|entry| entry.id.clone()),
            Kind::Grub(_) | Kind::Plain => None,
        }
    }

    pub fn boot_again(&self) -> Vec<Step> {
        self.on_bls(Menu::boot_again)
    }

    pub fn mark_bad(&self, tries_made: u32) -> Vec<Step> {
        self.on_bls(|menu| menu.mark_bad(tries_made))
    }

    /// Tells the distribution's own tool, so that the next update builds on this entry.
    pub fn hand_over(&self, entry: &str) -> Vec<Step> {
        self.on_bls(|menu| menu.hand_over(entry))
    }

    /// Keeps later boots away from the entry that was booted now.
    pub fn make_default(&self, entry: &str) -> Vec<Step> {
        self.on_bls(|menu| pin::keep_away(menu, &[menu.booted.clone()], entry))
    }

    pub fn release_pin(&self) -> Vec<Step> {
        self.on_bls(pin::release)
    }

    pub fn boot_next(&self, entry: &str) -> Vec<Step> {
        match &self.kind {
            Kind::Bls(menu) => menu.boot_once(entry),
            Kind::Grub(snapshots) => snapshots.make_default(entry),
            Kind::Plain => Vec::new(),
        }
    }

    /// Undoes [`Self::boot_next`] where its effect lasts.
    pub fn return_to(&self, entry: &str) -> Vec<Step> {
        match &self.kind {
            Kind::Grub(snapshots) => snapshots.make_default(entry),
            Kind::Bls(_) | Kind::Plain => Vec::new(),
        }
    }

    /// After a pass.
    pub fn stay(&self, given_up: &[String]) -> Vec<Step> {
        match &self.kind {
            Kind::Bls(menu) => pin::stay(&menu.blessed(), given_up),
            Kind::Grub(snapshots) => snapshots.record_working(&self.opensuse),
            Kind::Plain => Vec::new(),
        }
    }

    pub fn next_boot(&self) -> Option<String> {
        match &self.kind {
            Kind::Bls(menu) => menu.next_boot().map(|entry| entry.id.clone()),
            Kind::Grub(snapshots) => snapshots.next_boot().map(str::to_owned),
            Kind::Plain => None,
        }
    }

    /// What the admin can do to give an entry another chance after a rollback.
    pub fn how_to_retry(&self, entry: &str) -> Option<String> {
        match &self.kind {
            Kind::Bls(menu) => menu.how_to_retry(entry),
            Kind::Grub(snapshots) => Some(snapshots.how_to_retry()),
            Kind::Plain => None,
        }
    }

    fn on_bls(&self, plan: impl Fn(&Menu) -> Vec<Step>) -> Vec<Step> {
        match &self.kind {
            Kind::Bls(menu) => plan(menu),
            Kind::Grub(_) | Kind::Plain => Vec::new(),
        }
    }
}
