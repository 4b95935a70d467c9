//! What the loaders with the Boot Loader Interface have in common: entry files and variables.

use std::any::Any;

use healthbox::boot::chooser::bls::entry::Entry;
use healthbox::boot::chooser::bls::pin::Note;
use healthbox::boot::chooser::bls::{Choices, Observed, Step};
use healthbox::boot::chooser::ordinary::Payload;
use healthbox::boot::deployment::sdbootutil::{Sdbootutil, SetDefaultSnapshot};
use healthbox::boot::model::System;
use healthbox::boot::{chooser, deployment};

use super::{Abilities, Install, Loader};

const TRIES: u32 = 3;

#[derive(Debug, Eq, Hash, PartialEq)]
pub struct Dialect {
    pub name: &'static str,
    /// In `LoaderEntries`, and in what a pin or a one-shot has to match.
    pub counter_in_menu: bool,
    pub counter_in_selected: bool,
    pub suffix: &'static str,
    pub skips_exhausted: bool,
    /// Otherwise a one-shot that matches nothing leaves the default to boot.
    pub stray_one_shot_boots_top: bool,
}

/// Where the installer names an update as the default.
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

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
struct File {
    id: String,
    /// Tries left and done.
    counter: Option<(u32, u32)>,
    system: usize,
    is_foreign: bool,
    /// It has the options with which a panic reboots.
    reboots_by_itself: bool,
}

impl File {
    fn name(&self, with_counter: bool, suffix: &str) -> String {
        match self.counter.filter(|_| with_counter) {
            None => format!("{}{suffix}", self.id),
            Some((left, 0)) => format!("{}+{left}{suffix}", self.id),
            Some((left, done)) => format!("{}+{left}-{done}{suffix}", self.id),
        }
    }

    fn file_name(&self) -> String {
        self.name(true, ".conf")
    }

    fn is_exhausted(&self) -> bool {
        matches!(self.counter, Some((0, _)))
    }
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Bls {
    dialect: &'static Dialect,
    pin: Pin,
    /// The newest first.
    files: Vec<File>,
    one_shot: Option<String>,
    variable: Option<String>,
    conf: Option<String>,
    preferred: Option<String>,
    note: Option<Note>,
    booted: usize,
    listed: Vec<String>,
    selected: String,
    count_path: Option<String>,
}

impl Bls {
    pub fn each(dialect: &'static Dialect, pins: &[Pin]) -> Vec<Self> {
        let new = |pin: &Pin| Self {
            dialect,
            pin: *pin,
            files: Vec::new(),
            one_shot: None,
            variable: None,
            conf: None,
            preferred: None,
            note: None,
            booted: 0,
            listed: Vec::new(),
            selected: String::new(),
            count_path: None,
        };
        pins.iter().map(new).collect()
    }

    fn has_sdbootutil(&self) -> bool {
        matches!(self.pin, Pin::SdbootutilVariable | Pin::SdbootutilFile)
    }

    fn place_of(&self, system: usize) -> usize {
        self.files
            .iter()
            .position(|file| file.system == system)
            .unwrap()
    }

    fn menu_name(&self, file: &File) -> String {
        file.name(self.dialect.counter_in_menu, self.dialect.suffix)
    }

    fn menu(&self) -> Vec<&File> {
        let mut menu: Vec<_> = self.files.iter().collect();
        menu.sort_by_key(|file| file.is_exhausted());
        menu
    }

    fn find(&self, pattern: &Option<String>) -> Option<&File> {
        let pattern = pattern.as_ref()?;
        // A loader that leaves the suffix out also takes a name with it.
        let pattern = if self.dialect.suffix.is_empty() {
            pattern.trim_end_matches(".conf")
        } else {
            pattern
        };
        self.menu().into_iter().find(|file| {
            let name = self.menu_name(file);
            let matches = pattern
                .strip_suffix('*')
                .map_or(name == pattern, |start| name.starts_with(start));
            matches && !(self.dialect.skips_exhausted && file.is_exhausted())
        })
    }

    fn choose(&self) -> &File {
        let is_stray = self.one_shot.is_some() && self.dialect.stray_one_shot_boots_top;
        (self.find(&self.one_shot))
            .or(is_stray.then(|| self.menu()[0]))
            .or_else(|| {
                self.find(&self.preferred)
                    .filter(|file| !file.is_exhausted())
            })
            .or_else(|| self.find(&self.variable))
            .or_else(|| self.find(&self.conf))
            .unwrap_or_else(|| self.menu()[0])
    }

    fn may_panic_for_ever(&self) -> bool {
        let mut later = self.clone();
        (0..=2 * TRIES).all(|_| {
            let system = later.boot(None);
            later.files[later.place_of(system)].reboots_by_itself
        })
    }

    fn pin_as_installer(&mut self, system: usize) {
        let file = &self.files[self.place_of(system)];
        let name = Some(self.menu_name(file));
        match self.pin {
            Pin::None => {}
            Pin::Variable | Pin::SdbootutilVariable => self.variable = name,
            Pin::File | Pin::SdbootutilFile | Pin::Saved => self.conf = name,
            Pin::FileGlob => self.conf = Some(format!("{}*", file.id)),
            Pin::Both => (self.variable, self.conf) = (name.clone(), name),
            Pin::Preferred => self.preferred = name,
        }
    }

    fn entry(&self, file: &File) -> Entry {
        let mut entry = Entry::named(&file.file_name());
        let root = if file.is_foreign { "theirs" } else { "ours" };
        let snapshot = if self.has_sdbootutil() {
            file.system
        } else {
            0
        };
        entry.directory = Some("/".into());
        entry.has_try_options = file.reboots_by_itself;
        entry.version = Some(file.system.to_string());
        entry.fingerprint = Some(file.system.to_string());
        entry.payload = Payload {
            options: format!("root={root} rootflags=subvol=.snapshots/{snapshot}/snapshot"),
            has_kernel: true,
            ..Payload::default()
        };
        entry
    }
}

impl Loader for Bls {
    fn abilities(&self) -> Abilities {
        let pin_lapses = self.dialect.skips_exhausted
            || (self.dialect.counter_in_menu && self.pin != Pin::FileGlob);
        Abilities {
            can_roll_back: true,
            proves_fallbacks: true,
            survives_panics: pin_lapses || matches!(self.pin, Pin::None | Pin::Preferred),
            follows_menu: self.pin == Pin::Saved,
        }
    }

    fn install(&mut self, system: usize, how: Install) -> bool {
        let mut file = File {
            id: format!("e{system}"),
            counter: Some((TRIES, 0)),
            system,
            is_foreign: how == Install::Foreign,
            reboots_by_itself: false,
        };
        match how {
            Install::Unpinned
                if self.note.is_none() || self.pin == Pin::Saved || self.has_sdbootutil() =>
            {
                return false;
            }
            Install::InPlace | Install::Twin if self.has_sdbootutil() => return false,
            Install::Update | Install::Unpinned => {}
            Install::Uncounted | Install::Foreign => file.counter = None,
            Install::InPlace => {
                let old = &mut self.files[0];
                file.id = std::mem::replace(&mut old.id, format!("old{system}"));
                file.counter = old.counter.take();
            }
            Install::Rebuilt if self.has_sdbootutil() || !self.files[0].is_exhausted() => {
                return false;
            }
            Install::Rebuilt => (file.id, file.counter) = (self.files[0].id.clone(), None),
            Install::Twin if self.files[0].counter.is_some() => return false,
            Install::Twin => file.id.clone_from(&self.files[0].id),
        }
        self.files.insert(0, file);
        if !matches!(how, Install::Unpinned | Install::Foreign) {
            self.pin_as_installer(system);
        }
        true
    }

    fn boot(&mut self, from_menu: Option<usize>) -> usize {
        self.listed = self
            .menu()
            .iter()
            .map(|file| self.menu_name(file))
            .collect();
        self.booted = from_menu.unwrap_or_else(|| self.choose().system);
        if self.one_shot.take().is_none() && self.pin == Pin::Saved {
            self.pin_as_installer(self.booted);
        }
        let at = self.place_of(self.booted);
        let file = &mut self.files[at];
        self.selected = file.name(self.dialect.counter_in_selected, self.dialect.suffix);
        file.counter = file
            .counter
            .map(|(left, done)| (left.saturating_sub(1), done + 1));
        self.count_path = file.counter.map(|_| file.file_name());
        self.booted
    }

    fn has_counted(&self) -> bool {
        self.count_path.is_some()
    }

    /// The blessed file takes the place of a twin.
    fn complete_boot(&mut self) {
        let (at, booted) = (self.place_of(self.booted), self.booted);
        if Some(self.files[at].file_name()) == self.count_path {
            self.files[at].counter = None;
            let id = self.files[at].id.clone();
            self.files
                .retain(|file| file.system == booted || file.id != id || file.counter.is_some());
        }
    }

    fn survey(&self, booted: Option<&System>) -> (chooser::Detected, deployment::Detected) {
        let observed = Observed {
            loader: self.dialect.name.to_owned(),
            selected: self.selected.clone(),
            listed: self.listed.clone(),
            count_path: self.count_path.clone(),
            files: self.files.iter().map(|file| self.entry(file)).collect(),
            partition: Some("/".into()),
            choices: Choices {
                one_shot: self.one_shot.clone(),
                preferred: self.preferred.clone(),
                variable: self.variable.clone(),
                file: self.conf.clone(),
                is_saved: self.pin == Pin::Saved && self.variable.is_none(),
            },
            note: Ok(self.note.clone()),
            tries: TRIES,
        };
        let deployment = match self.has_sdbootutil() {
            true => deployment::Detected::Sdbootutil(Sdbootutil(Default::default())),
            false => deployment::Detected::Plain(deployment::Plain),
        };
        (
            chooser::Detected::Bls(observed.into_menu(booted)),
            deployment,
        )
    }

    fn perform(&mut self, step: &dyn Any) -> Result<(), &'static str> {
        if let Some(SetDefaultSnapshot(number)) = step.downcast_ref() {
            self.pin_as_installer(*number as usize);
            return Ok(());
        }
        match step.downcast_ref().unwrap() {
            Step::Rename { to, .. }
                if self.files.iter().any(|file| to.ends_with(file.file_name())) =>
            {
                return Err("rule 3: renamed an entry to a name that is taken");
            }
            Step::Rename { from, to } => {
                let file = self
                    .files
                    .iter_mut()
                    .find(|file| from.ends_with(file.file_name()));
                let counter = Entry::named(to.to_str().unwrap()).counter;
                let file = file.unwrap();
                file.counter = counter.map(|counter| (counter.left, counter.done));
                if file.is_foreign {
                    return Err("rule 2: renamed a foreign entry");
                }
            }
            Step::SetOneShot(name) => self.one_shot = Some(name.clone()),
            Step::SetDefault(name) => {
                self.variable.clone_from(name);
                let is_untried = |file: &File| file.counter.is_some() && file.system != self.booted;
                if self
                    .find(name)
                    .is_some_and(|file| file.is_foreign || is_untried(file))
                {
                    return Err("rule 3: pinned a foreign or an untried entry");
                }
            }
            Step::SetNote(_, note) => self.note.clone_from(note),
            Step::SetTryOptions(path, is_set) => {
                let mut files = self.files.iter_mut();
                let file = files.find(|file| path.ends_with(file.file_name()));
                file.unwrap().reboots_by_itself = *is_set;
                if *is_set && self.may_panic_for_ever() {
                    return Err("rule 1: let an entry reboot that the loader never leaves");
                }
            }
        }
        Ok(())
    }
}
