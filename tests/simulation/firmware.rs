//! Models of the boot loaders. They share no logic with the product's idea of them.

use healthbox::boot::loader::bls::{Choices, Menu};
use healthbox::boot::loader::entry::Entry;
use healthbox::boot::loader::grub::{Snapshots, Subvolume};
use healthbox::boot::loader::pin::Note;
use healthbox::boot::loader::{Kind, Step};

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Behaviour {
    /// systemd-boot before 257.10, and 258.0: a name includes its counter.
    CountersInNames,
    /// systemd-boot from 257.10: pins and one-shots boot an exhausted entry.
    /// From 260 it also has a preferred entry, which does not.
    BootsExhausted,
    /// grub2-bls as some builds have it: counters in names, and no exhausted entry while another is left.
    SkipsExhausted,
    /// Legacy GRUB: boots the default subvolume.
    Legacy,
    /// Legacy GRUB with `rootflags=subvol=`.
    LegacyPinned,
    /// GRUB on ext4, or Fedora's, which has entries but neither counts nor reports.
    Plain,
}

/// Where the update's installer names it as the default.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Pin {
    None,
    Variable,
    File,
    FileGlob,
    Both,
    Preferred,
    /// `default @saved`
    Saved,
    SdbootutilVariable,
    SdbootutilFile,
}

/// Entry `n` is `e<n>.conf`, or snapshot `n`. A higher number is newer.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Firmware {
    pub behaviour: Behaviour,
    pub pin: Pin,
    /// Tries left and done, by entry.
    pub counters: Vec<Option<(u32, u32)>>,
    pub one_shot: Option<String>,
    pub variable: Option<String>,
    file: Option<String>,
    preferred: Option<String>,
    pub note: Option<Note>,
    retried: bool,
    default_subvolume: usize,
    pub booted: usize,
    pub default_before_boot: usize,
    pub counted: bool,
    listed: Vec<usize>,
}

pub fn id(n: usize) -> String {
    ["e0", "e1", "e2", "e3"][n].to_owned()
}

pub fn number(name: &str) -> usize {
    usize::from(name.as_bytes()[1] - b'0')
}

pub fn subvolume(n: usize) -> Subvolume {
    Subvolume {
        id: n as u64,
        path: id(n),
    }
}

impl Firmware {
    pub fn new(behaviour: Behaviour, pin: Pin) -> Self {
        Self {
            behaviour,
            pin,
            counters: Vec::new(),
            one_shot: None,
            variable: None,
            file: None,
            preferred: None,
            note: None,
            retried: false,
            default_subvolume: 0,
            booted: 0,
            default_before_boot: 0,
            counted: false,
            listed: Vec::new(),
        }
    }

    pub fn is_bls(&self) -> bool {
        use Behaviour::*;
        matches!(
            self.behaviour,
            CountersInNames | BootsExhausted | SkipsExhausted
        )
    }

    pub fn is_exhausted(&self, n: usize) -> bool {
        matches!(self.counters[n], Some((0, _)))
    }

    pub fn install(&mut self, tries: Option<u32>, and_pin: bool) {
        self.counters.push(tries.map(|tries| (tries, 0)));
        let n = self.counters.len() - 1;
        self.default_subvolume = n;
        if and_pin {
            self.pin_as_installer(n);
        }
    }

    fn pin_as_installer(&mut self, n: usize) {
        let name = Some(self.loaders_name(n));
        match self.pin {
            Pin::None => {}
            Pin::Variable | Pin::SdbootutilVariable => self.variable = name,
            Pin::File | Pin::SdbootutilFile => self.file = name,
            Pin::FileGlob | Pin::Saved => self.file = Some(format!("e{n}*")),
            Pin::Both => (self.variable, self.file) = (name.clone(), name),
            Pin::Preferred => self.preferred = name,
        }
    }

    fn file_name(&self, n: usize) -> String {
        match self.counters[n] {
            None => id(n) + ".conf",
            Some((left, 0)) => format!("e{n}+{left}.conf"),
            Some((left, done)) => format!("e{n}+{left}-{done}.conf"),
        }
    }

    fn loaders_name(&self, n: usize) -> String {
        match self.behaviour {
            Behaviour::BootsExhausted => id(n) + ".conf",
            _ => self.file_name(n),
        }
    }

    fn find(&self, pattern: &Option<String>) -> Option<usize> {
        let pattern = pattern.as_ref()?;
        let n = number(pattern);
        let skipped = self.behaviour == Behaviour::SkipsExhausted && self.is_exhausted(n);
        ((pattern.ends_with('*') || *pattern == self.loaders_name(n)) && !skipped).then_some(n)
    }

    fn order(&self) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.counters.len()).rev().collect();
        order.sort_by_key(|n| self.is_exhausted(*n));
        order
    }

    pub fn default_entry(&self) -> usize {
        match self.behaviour {
            Behaviour::Legacy => self.default_subvolume,
            Behaviour::LegacyPinned | Behaviour::Plain => self.counters.len() - 1,
            _ => (self
                .find(&self.preferred)
                .filter(|n| !self.is_exhausted(*n)))
            .or_else(|| self.find(&self.variable))
            .or_else(|| self.find(&self.file))
            .unwrap_or_else(|| self.order()[0]),
        }
    }

    pub fn next_entry(&self) -> usize {
        self.find(&self.one_shot)
            .unwrap_or_else(|| self.default_entry())
    }

    pub fn boot(&mut self, from_menu: Option<usize>) {
        self.listed = self.order();
        self.default_before_boot = self.default_entry();
        self.booted = from_menu.unwrap_or_else(|| self.next_entry());
        if self.one_shot.take().is_none() && self.pin == Pin::Saved {
            self.pin_as_installer(self.booted);
        }
        let counter = &mut self.counters[self.booted];
        *counter = counter.map(|(left, done)| (left.saturating_sub(1), done + 1));
        self.counted = counter.is_some();
    }

    /// systemd-bless-boot.service
    pub fn bless(&mut self) {
        self.counters[self.booted] = None;
    }

    pub fn perform(&mut self, step: &Step) {
        match step {
            Step::Rename { from, to } => {
                assert_eq!(from.file_name().unwrap(), &*self.file_name(self.booted));
                let counter = Entry::named(to.to_str().unwrap()).counter.unwrap();
                self.counters[self.booted] = Some((counter.left, counter.done));
            }
            Step::SetOneShot(name) => self.one_shot = Some(name.clone()),
            Step::SetDefault(name) => self.variable.clone_from(name),
            Step::SetNote(note) => self.note.clone_from(note),
            Step::SetRetriedMark(is_set) => self.retried = *is_set,
            Step::SetDefaultSnapshot(n) => self.pin_as_installer(*n as usize),
            Step::SetDefaultSubvolume(n) => self.default_subvolume = *n as usize,
            Step::RecordWorking(_) | Step::SetRebootedMark(_) => unreachable!("not the loader's"),
        }
    }

    /// What the product would find.
    pub fn survey(&self) -> Kind {
        let count = self.counters.len();
        match self.behaviour {
            Behaviour::Plain => Kind::Plain,
            Behaviour::Legacy | Behaviour::LegacyPinned => Kind::Grub(Snapshots {
                booted: subvolume(self.booted),
                default_id: self.default_subvolume as u64,
                pinned: self.behaviour == Behaviour::LegacyPinned,
                in_fstab: false,
                existing: (0..count).map(subvolume).collect(),
            }),
            _ => Kind::Bls(Menu {
                booted: id(self.booted),
                counted: self.counted,
                entries: (self.listed.len()..count)
                    .rev()
                    .chain(self.listed.clone())
                    .map(|n| self.entry(n))
                    .collect(),
                names_have_counters: self.behaviour != Behaviour::BootsExhausted,
                choices: Choices {
                    one_shot: self.one_shot.clone(),
                    preferred: self.preferred.clone(),
                    variable: self.variable.clone(),
                    file: self.file.clone(),
                    is_saved: self.follows_menu(),
                },
                note: self.note.clone(),
                retried: self.retried,
                tries: 3,
                has_sdbootutil: self.has_sdbootutil(),
            }),
        }
    }

    pub fn follows_menu(&self) -> bool {
        self.pin == Pin::Saved && self.variable.is_none()
    }

    pub fn has_sdbootutil(&self) -> bool {
        matches!(self.pin, Pin::SdbootutilVariable | Pin::SdbootutilFile)
    }

    fn entry(&self, n: usize) -> Entry {
        let mut entry = Entry::named(&self.file_name(n));
        entry.directory = Some("/".into());
        entry.listed = n < self.listed.len();
        entry.contents.subvolume = self
            .has_sdbootutil()
            .then(|| format!(".snapshots/{n}/snapshot"));
        entry
    }
}
