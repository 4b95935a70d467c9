//! Legacy GRUB on btrfs, which boots whatever subvolume is the file system's default.

use super::opensuse::Records;
use super::{Alternative, Situation, Step};

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Subvolume {
    pub id: u64,
    /// From the top level, as in `@/.snapshots/2/snapshot`.
    pub path: String,
}

#[derive(Clone, Debug)]
pub struct Snapshots {
    pub booted: Subvolume,
    pub default_id: u64,
    /// The kernel command line names the subvolume, so the default has no say.
    pub pinned: bool,
    /// The fstab names the booted subvolume as the root.
    pub in_fstab: bool,
    pub existing: Vec<Subvolume>,
}

impl Snapshots {
    pub fn situation(&self) -> Situation {
        let plain = Situation::with_nowhere_to_go(&self.booted.path);
        let is_default = self.booted.id == self.default_id;
        if self.pinned {
            return Situation {
                is_default: is_default || self.in_fstab,
                ..plain
            };
        }
        // Most subvolumes are no system at all, so only a pass can vouch for one.
        let alternative = |other: &Subvolume| Alternative {
            entry: other.path.clone(),
            counted: false,
            trusted: false,
        };
        let others = self
            .existing
            .iter()
            .filter(|other| other.id != self.booted.id);
        Situation {
            is_default,
            others: others.map(alternative).collect(),
            ..plain
        }
    }

    pub fn path_of(&self, id: u64) -> Option<&str> {
        let mut all = [&self.booted].into_iter().chain(&self.existing);
        all.find(|subvolume| subvolume.id == id)
            .map(|subvolume| subvolume.path.as_str())
    }

    pub fn next_boot(&self) -> Option<&str> {
        self.path_of(if self.pinned {
            self.booted.id
        } else {
            self.default_id
        })
    }

    pub fn make_default(&self, path: &str) -> Vec<Step> {
        let wanted =
            |subvolume: &&Subvolume| subvolume.path == path && subvolume.id != self.default_id;
        let subvolume = self.existing.iter().find(wanted).filter(|_| !self.pinned);
        Vec::from_iter(subvolume.map(|subvolume| Step::SetDefaultSubvolume(subvolume.id)))
    }

    pub fn record_working(&self, records: &Records) -> Vec<Step> {
        let is_news = self.booted.id == self.default_id
            && records.last_working.as_ref() != Some(&self.booted);
        Vec::from_iter(is_news.then(|| Step::RecordWorking(self.booted.clone())))
    }

    pub fn how_to_retry(&self) -> String {
        format!(
            "run \"btrfs subvolume set-default {} /.snapshots\" and reboot",
            self.booted.id
        )
    }
}

/// Reads the `ID 269 gen 42 top level 258 path @/x` lines of `btrfs subvolume list`.
pub fn parse_listing(listing: &str) -> Vec<Subvolume> {
    let parse = |line: &str| {
        let id = line.strip_prefix("ID ")?.split(' ').next()?.parse().ok()?;
        let path = line.split_once(" path ").map_or("", |(_, path)| path);
        Some(Subvolume {
            id,
            path: path.strip_prefix("<FS_TREE>/").unwrap_or(path).to_owned(),
        })
    };
    listing.lines().filter_map(parse).collect()
}
