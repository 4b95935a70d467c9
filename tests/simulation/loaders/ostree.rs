//! ostree, under each loader and each owner. System `n` is a deployment of its own commit.

use std::any::Any;
use std::collections::BTreeSet;

use healthbox::boot::deployment::ostree::loader::Loader as Kind;
use healthbox::boot::deployment::ostree::step::{Owner, Step};
use healthbox::boot::deployment::ostree::sysroot::{Deployment, Entry, Sysroot};
use healthbox::boot::deployment::ostree::trial::{Armed, Trial};
use healthbox::boot::deployment::{self, ostree};
use healthbox::boot::{chooser, model::System};

use super::{Abilities, Install, Loader};

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Ostree {
    kind: Kind,
    owner: Option<Owner>,
    /// All have one kernel and one version, so ostree swaps its links and keeps `/boot/loader`.
    share_an_entry: bool,
    /// The default first.
    order: Vec<usize>,
    staged: Option<usize>,
    foreign: BTreeSet<usize>,
    pinned: BTreeSet<usize>,
    pin_note: Option<String>,
    /// Which of `boot.0` and `boot.1` has the links.
    boot_version: bool,
    trial: Option<Trial>,
    tries_done: u32,
    is_sourced: bool,
    booted: usize,
    newest_booted: usize,
    cmdline: String,
}

pub fn variants() -> Vec<Ostree> {
    let grub = Kind::Grub("custom.cfg".into());
    let variants = [
        (grub.clone(), Some(Owner::Bootc), false),
        (grub.clone(), Some(Owner::RpmOstree), false),
        (grub, None, true),
        (Kind::SystemdBoot, Some(Owner::Bootc), false),
        (Kind::SystemdBoot, None, true),
        (Kind::Other("it counts nothing".into()), None, false),
    ];
    let machine = |(kind, owner, share_an_entry)| Ostree {
        kind,
        owner,
        share_an_entry,
        order: Vec::new(),
        staged: None,
        foreign: BTreeSet::new(),
        pinned: BTreeSet::new(),
        pin_note: None,
        boot_version: false,
        trial: None,
        tries_done: 0,
        is_sourced: false,
        booted: 0,
        newest_booted: 0,
        cmdline: String::new(),
    };
    variants.map(machine).into()
}

impl Ostree {
    /// As ostree numbers them.
    fn listed(&self) -> Vec<usize> {
        self.staged.iter().chain(&self.order).copied().collect()
    }

    /// The kernel of the deployment at this position, and its link.
    fn paths(&self, position: usize) -> (String, String) {
        let (kernel, serial) = match self.share_an_entry {
            true => (0, position),
            false => (self.order[position], 0),
        };
        let version = u8::from(self.boot_version);
        (
            format!("/vmlinuz-{kernel}"),
            format!("/boot.{version}/{kernel}/{serial}"),
        )
    }

    fn follow(&self, link: &str) -> usize {
        let position = (0..self.order.len()).find(|position| self.paths(*position).1 == link);
        self.order[position.expect("the loader has an entry of ours that leads nowhere")]
    }

    /// `ostree_sysroot_write_deployments()`. A staged deployment stays only if it comes first.
    fn write(&mut self, mut order: Vec<usize>) {
        let staged = self.staged;
        self.staged = staged.filter(|staged| order[0] == *staged);
        order.retain(|system| Some(*system) != staged);
        let swaps_links = self.share_an_entry && order.len() == self.order.len();
        if order != self.order && !swaps_links {
            self.boot_version ^= true;
            (self.trial, self.tries_done) = (None, 0);
        }
        self.order = order;
    }

    fn put_first(&mut self, first: &[usize]) {
        let rest = self
            .listed()
            .into_iter()
            .filter(|system| !first.contains(system));
        self.write(first.iter().copied().chain(rest).collect());
    }

    fn roll_back(&mut self, owner: Owner) -> Option<()> {
        let mut own = self
            .order
            .iter()
            .copied()
            .filter(|system| !self.foreign.contains(system));
        match owner {
            Owner::Bootc => {
                let other = own.clone().find(|system| *system != self.booted)?;
                let is_queued = own.next() == Some(other);
                let pair = if is_queued {
                    [self.booted, other]
                } else {
                    [other, self.booted]
                };
                self.put_first(&pair);
            }
            Owner::RpmOstree if self.staged.is_some() => return None,
            Owner::RpmOstree => {
                let below = own.skip_while(|system| *system != self.booted).nth(1);
                self.put_first(&[below.unwrap_or(self.booted)]);
            }
        }
        Some(())
    }

    fn deployment(&self, system: usize) -> Deployment {
        let position = self.order.iter().position(|other| *other == system);
        let lines = position.map(|position| {
            let (kernel, link) = self.paths(position);
            vec![
                ("linux".into(), kernel),
                ("options".into(), format!("ostree={link}")),
            ]
        });
        let is_ours = !self.foreign.contains(&system);
        Deployment {
            index: position.map_or(0, |position| position + usize::from(self.staged.is_some())),
            stateroot: if is_ours { "os" } else { "other" }.to_owned(),
            id: format!("{system}.0"),
            version: None,
            system: System {
                name: format!("os {system}"),
                fingerprint: position.map(|_| system.to_string()),
            },
            is_booted: system == self.booted,
            is_pinned: self.pinned.contains(&system),
            is_ours,
            is_container: true,
            has_checker: is_ours,
            entry: Entry(lines.unwrap_or_default()),
        }
    }
}

impl Loader for Ostree {
    fn abilities(&self) -> Abilities {
        Abilities {
            can_roll_back: true,
            proves_fallbacks: true,
            survives_panics: !matches!(self.kind, Kind::Other(_)),
            follows_menu: false,
        }
    }

    fn install(&mut self, system: usize, how: Install) -> bool {
        match how {
            Install::Update => self.staged = Some(system),
            Install::Foreign if !self.share_an_entry => {
                self.foreign.insert(system);
                self.write([&self.order[..1], &[system], &self.order[1..]].concat());
            }
            _ => return false,
        }
        true
    }

    /// The rules expect older systems to stay, so only an update that has failed is pruned.
    fn shut_down(&mut self) {
        if let Some(staged) = self.staged.take() {
            let is_kept = |system: &usize| {
                !(self.booted + 1..=self.newest_booted).contains(system)
                    || self.pinned.contains(system)
            };
            let kept = self.order.iter().copied().filter(is_kept);
            self.write([staged].into_iter().chain(kept).collect());
        }
    }

    fn boot(&mut self, from_menu: Option<usize>) -> usize {
        self.staged = None;
        self.cmdline.clear();
        self.booted = match (from_menu, &self.trial) {
            (Some(system), trial) => {
                // It uses the one-shot up, whatever is then picked.
                if trial.is_some() && self.kind == Kind::SystemdBoot {
                    self.tries_done = 1;
                }
                system
            }
            (None, Some(trial)) if self.tries_done < trial.tries => {
                self.tries_done += 1;
                self.cmdline = format!("health-checker.try={}.{}", trial.token, self.tries_done);
                self.follow(&trial.update.link)
            }
            (None, Some(trial)) => {
                self.cmdline = format!("health-checker.fallback={}", trial.token);
                self.follow(&trial.fallback.link)
            }
            (None, None) => self.order[0],
        };
        self.newest_booted = self.newest_booted.max(self.booted);
        self.booted
    }

    fn has_counted(&self) -> bool {
        self.cmdline.contains(".try=") && self.kind != Kind::SystemdBoot
    }

    fn tries_by_one_shot(&self) -> bool {
        self.kind == Kind::SystemdBoot
    }

    fn always_unpins(&self) -> bool {
        true
    }

    fn shows_failures(&self) -> bool {
        false
    }

    fn survey(&self, _: Option<&System>) -> (chooser::Detected, deployment::Detected) {
        let ostree = ostree::Ostree {
            sysroot: Sysroot {
                deployments: self
                    .order
                    .iter()
                    .map(|system| self.deployment(*system))
                    .collect(),
                staged: self.staged.map(|system| self.deployment(system)),
                staged_is_locked: false,
            },
            owner: self.owner,
            armed: Armed {
                loader: self.kind.clone(),
                trial: self.trial.clone(),
                tries_done: self.tries_done,
                has_files: self.trial.is_some(),
                sourced_by: self.is_sourced.then(|| "custom.cfg".into()),
            },
            pin_note: self.pin_note.clone(),
            cmdline: self.cmdline.clone(),
            has_greenboot: false,
        };
        (
            chooser::Detected::Fixed(chooser::Fixed),
            deployment::Detected::Ostree(ostree.into()),
        )
    }

    fn perform(&mut self, step: &dyn Any) -> Result<(), &'static str> {
        match step.downcast_ref().unwrap() {
            Step::Rollback(owner, name) => {
                self.roll_back(*owner)
                    .ok_or("rule 3: asked for a rollback that the owner refuses")?;
                if self.deployment(self.order[0]).system.name != *name {
                    return Err("rule 3: the owner's rollback went the wrong way");
                }
            }
            Step::SetDefault { index, .. } => self.put_first(&[self.listed()[*index]]),
            Step::SetPinned {
                index, is_pinned, ..
            } => {
                let system = self.listed()[*index];
                if self.pin_note != Some(self.deployment(system).id) {
                    return Err("rule 2: changed a pin that is not noted as ours");
                }
                self.pinned.retain(|pinned| *pinned != system);
                self.pinned.extend(is_pinned.then_some(system));
            }
            Step::NotePin(_) if !self.pinned.is_empty() => {
                return Err("rule 4: lost track of our pin");
            }
            Step::NotePin(note) => self.pin_note.clone_from(note),
            Step::Arm {
                loader: Kind::Other(_),
                ..
            } => return Err("rule 2: armed a loader that cannot count"),
            Step::Arm {
                loader: Kind::SystemdBoot,
                trial,
                ..
            } if trial.tries > 1 => {
                return Err("rule 1: a one-shot has one try");
            }
            Step::Arm { loader, trial, .. } => {
                (self.trial, self.tries_done) = (Some(Trial::clone(trial)), 0);
                self.is_sourced = *loader != Kind::SystemdBoot;
            }
            Step::Disarm => (self.trial, self.tries_done) = (None, 0),
            Step::Unsource(_) => self.is_sourced = false,
        }
        Ok(())
    }
}
