//! The answer to a failed boot. Pure; `docs/recovery.md` has it as a table.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Memory;
use crate::boot::loader::Situation;

/// A known-good entry gets one retry, and so does one with nothing to fall back to.
const TRIES_OF_KNOWN_GOOD: u32 = 2;
/// Reboots held back for fallbacks. One for each of a dozen old snapshots would leave no retries.
const MOST_RESERVED: usize = 2;

#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(tag = "step", rename_all = "kebab-case")]
pub enum Decision {
    /// Leave the machine up.
    Report {
        because: Spared,
    },
    Retry,
    /// Go through the loader, which this boot bypassed.
    FullReboot,
    Rollback {
        to: String,
    },
    LastResort {
        kind: LastResort,
    },
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum LastResort {
    Emergency,
    Stop,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Spared {
    NotStartingUp,
    Container,
    Disabled,
    BadSettings,
    AdminsChoice,
    NoPassOnRecord,
    NoState,
}

impl fmt::Display for Spared {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::NotStartingUp => "the machine is not starting up",
            Self::Container => "this is a container",
            Self::Disabled => "MaxReboots=0 or health-checker-reboot=disabled is set",
            Self::BadSettings => "the [Boot] settings have a mistake",
            Self::AdminsChoice => "the admin chose this entry",
            Self::NoPassOnRecord => "no healthy boot is on record",
            Self::NoState => "reboots cannot be counted on disk",
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub max_reboots: u32,
    pub last_resort: Option<LastResort>,
    /// A reason to spare the machine that has nothing to do with the loader.
    pub veto: Option<Spared>,
}

/// How far the memory can be trusted to be there after a reboot.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Storage {
    Unusable,
    /// Writes succeed, but none has been seen to survive.
    Unproven,
    Proven,
}

pub fn decide(boot: &Situation, memory: &Memory, storage: Storage, policy: &Policy) -> Decision {
    if let Some(because) = reason_to_spare(boot, memory, storage, policy) {
        return Decision::Report { because };
    }
    let reboots_left = reboots_left(boot, memory, storage, policy) as usize;
    if boot.stale {
        return match memory.episode.reboots {
            0 => Decision::FullReboot,
            _ => last_resort(boot, policy),
        };
    }

    if boot.update_is_next && reboots_left > 0 {
        return Decision::Retry;
    }
    let fallbacks = fallbacks(boot, memory);
    if has_tries_left(boot, memory, !fallbacks.is_empty())
        && reboots_left > fallbacks.len().min(MOST_RESERVED)
    {
        return Decision::Retry;
    }
    match fallbacks.first() {
        Some(to) if reboots_left > 0 => Decision::Rollback {
            to: (*to).to_owned(),
        },
        _ => last_resort(boot, policy),
    }
}

pub fn last_resort(boot: &Situation, policy: &Policy) -> Decision {
    Decision::LastResort {
        kind: policy.last_resort.unwrap_or(boot.last_resort),
    }
}

fn reason_to_spare(
    boot: &Situation,
    memory: &Memory,
    storage: Storage,
    policy: &Policy,
) -> Option<Spared> {
    if policy.veto.is_some() {
        policy.veto
    } else if policy.max_reboots == 0 {
        Some(Spared::Disabled)
    } else if !boot.stale && (is_admins_choice(boot, memory) || may_be_admins_choice(boot, memory))
    {
        Some(Spared::AdminsChoice)
    } else if boot.loader_counts() {
        None
    } else if storage == Storage::Unusable {
        Some(Spared::NoState)
    } else if memory.passed.is_empty() {
        Some(Spared::NoPassOnRecord)
    } else if boot.stale && storage != Storage::Proven {
        Some(Spared::NoState)
    } else {
        None
    }
}

/// Under `@saved`, only a counter or the last pass tells an entry from a visit to the menu.
fn may_be_admins_choice(boot: &Situation, memory: &Memory) -> bool {
    let is_expected = memory.known_good() == Some(&boot.entry)
        || memory.episode.sent_to.as_ref() == Some(&boot.entry);
    boot.default_follows_menu && boot.counter.is_none() && !is_expected
}

pub fn is_admins_choice(boot: &Situation, memory: &Memory) -> bool {
    !boot.is_default && memory.episode.sent_to.as_ref() != Some(&boot.entry)
}

/// Without a memory to rely on, the loader's counter tells how often this entry has booted.
pub fn reboots_left(boot: &Situation, memory: &Memory, storage: Storage, policy: &Policy) -> u32 {
    let by_loader = match boot.counter {
        None => 0,
        // Crashes and power cuts count there too, and must not use up the reboot for the fallback.
        Some(counter) if counter.done <= policy.max_reboots.saturating_add(boot.tries) => {
            counter.done.min(policy.max_reboots).saturating_sub(1)
        }
        Some(_) => policy.max_reboots,
    };
    let used = match storage {
        Storage::Proven => memory.episode.reboots,
        Storage::Unproven => memory.episode.reboots.max(by_loader),
        Storage::Unusable => by_loader,
    };
    policy.max_reboots.saturating_sub(used)
}

fn has_tries_left(boot: &Situation, memory: &Memory, has_fallback: bool) -> bool {
    let tries = match memory.has_passed(&boot.entry) {
        false if has_fallback => boot.tries,
        false => boot.tries.max(TRIES_OF_KNOWN_GOOD),
        true => TRIES_OF_KNOWN_GOOD,
    };
    let failures = memory.episode.retries_of(&boot.entry).saturating_add(1);
    !memory.episode.has_given_up(&boot.entry)
        && boot
            .counter
            .map_or(failures < tries, |counter| counter.left > 0)
}

/// Where the machine could go, best first: what passed here, then blessed, then untried.
fn fallbacks<'a>(boot: &'a Situation, memory: &Memory) -> Vec<&'a str> {
    let an_update_failed = boot.counter.is_some()
        || memory.known_good() != Some(&boot.entry)
        || !memory.episode.given_up.is_empty()
        || boot
            .exhausted
            .iter()
            .any(|entry| !memory.exhausted.contains(entry));
    // When nothing has changed, an older system is no cure.
    if !an_update_failed {
        return Vec::new();
    }
    let mut others: Vec<_> = memory
        .usable_others(boot)
        .filter(|other| !memory.episode.has_given_up(&other.entry))
        .collect();
    others.sort_by_key(|other| {
        let recency = memory
            .passed
            .iter()
            .position(|passed| *passed == other.entry);
        (recency.unwrap_or(usize::MAX), other.counted)
    });
    others.iter().map(|other| other.entry.as_str()).collect()
}

/// Whether the entry that we leave is to blame, and so must not boot again. One that we only
/// fell back to is not: were the fault outside the machine, we would burn every entry.
pub fn is_to_blame(boot: &Situation, memory: &Memory) -> bool {
    let is_first_to_fail = memory
        .episode
        .given_up
        .first()
        .is_none_or(|first| *first == boot.entry);
    boot.counter.is_some() || (is_first_to_fail && !memory.has_passed(&boot.entry))
}
