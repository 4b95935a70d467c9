//! `state.json`. A rollback may run an older healthbox, so the fields of format 1 stay as they are.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::boot::model::System;
use crate::boot::records::history::History;
use crate::boot::recovery::{Episode, HeldBack, Memory};

/// The name of a root that is the top level of a btrfs. Format 1 has an empty one.
pub const TOP_LEVEL: &str = "top-level";

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(from = "File", into = "File")]
pub struct State {
    pub memory: Memory,
    pub boots: History,
    pub loader_run: Option<LoaderRun>,
    /// Fingerprints of the checks that have passed at some boot.
    pub proven_checks: BTreeSet<String>,
}

/// Shows up a kexec: a new kernel, but the same run of the loader.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct LoaderRun {
    pub boot_id: String,
    pub start_time: String,
}

#[derive(Deserialize, Serialize)]
struct File {
    memory: MemoryByName,
    /// The same, with fingerprints. An older healthbox drops it, so it is never out of date.
    systems: Option<Memory>,
    boots: History,
    loader_run: Option<LoaderRun>,
    proven_checks: BTreeSet<String>,
}

#[derive(Deserialize, Serialize)]
struct MemoryByName {
    passed: Vec<String>,
    exhausted: Vec<String>,
    episode: EpisodeByName,
}

#[derive(Deserialize, Serialize)]
struct EpisodeByName {
    reboots: u32,
    retries: BTreeMap<String, u32>,
    given_up: Vec<String>,
    sent_to: Option<String>,
    ended_with: Option<Vec<String>>,
}

impl From<State> for File {
    fn from(state: State) -> Self {
        let name = |system: &System| {
            if system.name == TOP_LEVEL {
                String::new()
            } else {
                system.name.clone()
            }
        };
        let names = |systems: &[System]| systems.iter().map(name).collect();
        let Memory {
            passed,
            exhausted,
            episode,
            ..
        } = &state.memory;
        Self {
            memory: MemoryByName {
                passed: names(passed),
                exhausted: names(exhausted),
                episode: EpisodeByName {
                    reboots: episode.reboots,
                    retries: episode
                        .retries
                        .iter()
                        .map(|(system, retries)| (name(system), *retries))
                        .collect(),
                    given_up: names(&episode.abandoned),
                    sent_to: episode.sent_to.as_ref().map(name),
                    ended_with: episode.ended_with.as_deref().map(names),
                },
            },
            systems: Some(state.memory),
            boots: state.boots,
            loader_run: state.loader_run,
            proven_checks: state.proven_checks,
        }
    }
}

impl From<File> for State {
    fn from(file: File) -> Self {
        let system = |name: String| System::named(if name.is_empty() { TOP_LEVEL } else { &name });
        let systems = |names: Vec<String>| names.into_iter().map(system).collect();
        let MemoryByName {
            passed,
            exhausted,
            episode,
        } = file.memory;
        let by_name = || Memory {
            held_back: file.boots.held_back().map(|name| HeldBack {
                system: system(name),
                rollbacks: 1,
            }),
            passed: systems(passed),
            exhausted: systems(exhausted),
            episode: Episode {
                reboots: episode.reboots,
                retries: episode
                    .retries
                    .into_iter()
                    .map(|(name, retries)| (system(name), retries))
                    .collect(),
                abandoned: systems(episode.given_up),
                sent_to: episode.sent_to.map(system),
                ended_with: episode.ended_with.map(systems),
                ..Episode::default()
            },
        };
        Self {
            memory: file.systems.unwrap_or_else(by_name),
            boots: file.boots,
            loader_run: file.loader_run,
            proven_checks: file.proven_checks,
        }
    }
}
