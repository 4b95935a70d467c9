//! Machines to start from. Each has got its state by really living through its past.

use crate::explore::Run;
use crate::loaders::{Install, Loader};
use crate::machine::{Arrival, Disk, Fate, Machine};
use crate::sabotage::Sabotage;

const FATES: [Fate; 4] = [Fate::Passes, Fate::Fails, Fate::NoVerdict, Fate::Dies];
const DISKS: [Disk; 4] = [
    Disk::Writable,
    Disk::Unwritable,
    Disk::SilentlyLost,
    Disk::ResetToImage,
];
const UPDATES: [Install; 4] = [
    Install::Update,
    Install::Uncounted,
    Install::InPlace,
    Install::Twin,
];

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Past {
    PassedHere,
    /// It ran before the checker was installed.
    Blessed,
    Untried,
}

#[derive(Clone, Debug)]
pub struct Scenario {
    /// The oldest first.
    pub systems: Vec<(Install, Past, Fate)>,
    pub disk: Disk,
    pub arrival: Arrival,
    pub max_reboots: u32,
}

impl Scenario {
    fn of(systems: &[(Install, Past, Fate)]) -> Self {
        Self {
            systems: systems.to_vec(),
            disk: Disk::Writable,
            arrival: Arrival::ByLoader,
            max_reboots: 8,
        }
    }

    /// A known-good system and an update, with every fate for both and every kind of update.
    pub fn common() -> Vec<Self> {
        let mut all = Vec::new();
        for (old, new) in FATES
            .into_iter()
            .flat_map(|old| FATES.map(|new| (old, new)))
        {
            let known_good = (Install::Update, Past::PassedHere, old);
            all.extend(UPDATES.map(|how| Self::of(&[known_good, (how, Past::Untried, new)])));
            let foreign = (Install::Foreign, Past::Untried, Fate::Foreign);
            all.push(Self::of(&[
                known_good,
                foreign,
                (Install::Update, Past::Untried, new),
            ]));
        }
        all
    }

    /// The case that matters most.
    pub fn is_bad_update(&self) -> bool {
        self.systems
            == [
                (Install::Update, Past::PassedHere, Fate::Passes),
                (Install::Update, Past::Untried, Fate::Fails),
            ]
    }

    pub fn random(random: &mut fastrand::Rng) -> Self {
        let count = random.usize(1..=3);
        let mut system = |n: usize| {
            let is_newest = n == count - 1;
            if n > 0 && !is_newest && random.u8(..4) == 0 {
                return (Install::Foreign, Past::Untried, Fate::Foreign);
            }
            let past = match random.u8(..4) {
                0 => Past::Blessed,
                // The oldest has run, or it could not have installed the others.
                1 if n > 0 && !is_newest => Past::Untried,
                1.. if n > 0 && is_newest && random.u8(..4) > 0 => Past::Untried,
                _ => Past::PassedHere,
            };
            let how = if n > 0 && is_newest && random.bool() {
                UPDATES[random.usize(..4)]
            } else {
                Install::Update
            };
            let likely = if is_newest { Fate::Fails } else { Fate::Passes };
            (
                how,
                past,
                if random.u8(..3) == 0 {
                    likely
                } else {
                    FATES[random.usize(..4)]
                },
            )
        };
        let mut scenario = Self::of(&Vec::from_iter((0..count).map(&mut system)));
        if random.bool() {
            scenario.disk = DISKS[random.usize(..4)];
        }
        if random.u8(..3) == 0 {
            scenario.max_reboots = random.u32(..=3);
        }
        scenario.arrival = match random.u8(..12) {
            0 => Arrival::ByKexec,
            1 => Arrival::ShuttingDown,
            2 if count > 1 => Arrival::ByAdmin(0),
            _ => Arrival::ByLoader,
        };
        scenario
    }

    /// `None` if this loader cannot have such a past.
    pub fn start<L: Loader>(&self, loader: &L, sabotage: Option<Sabotage>) -> Option<Run<L>> {
        let mut machine = Machine::new(loader.clone(), sabotage);
        machine.max_reboots = self.max_reboots;
        let mut after_foreign = false;
        for (system, (how, past, _)) in self.systems.iter().enumerate() {
            let shares_name = matches!(how, Install::InPlace | Install::Twin);
            if (shares_name && (after_foreign || *past != Past::Untried))
                || !machine.loader.install(system, *how)
            {
                return None;
            }
            after_foreign = *how == Install::Foreign;
            machine.fates.push(Fate::Passes);
            // The packages that hold the checker come with the first pass.
            machine.unit_is_enabled = self.systems[..=system]
                .iter()
                .any(|(_, past, _)| *past == Past::PassedHere)
                && *past != Past::Blessed;
            if system > 0 {
                machine.shut_down();
            } else {
                machine.loader.shut_down();
            }
            if *past != Past::Untried && machine.boot(Arrival::ByLoader, None).system != system {
                return None;
            }
        }
        let is_menu_choice = matches!(self.arrival, Arrival::ByAdmin(_));
        if is_menu_choice
            && (machine.loader.abilities().follows_menu || self.systems.last()?.0 == Install::Twin)
        {
            return None;
        }
        machine.unit_is_enabled = true;
        machine.fates = self.systems.iter().map(|(.., fate)| *fate).collect();
        machine.disk = self.disk;
        machine.image = (self.disk == Disk::ResetToImage)
            .then(|| (machine.var.clone(), machine.loader.clone()).into());
        Some(Run::new(machine, self))
    }
}
