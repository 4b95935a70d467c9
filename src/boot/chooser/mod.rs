//! Who picks the entry. Each chooser is plain data from a survey, with pure answers.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::boot::model::{Context, Intent, Plan, Situation, System};

pub mod bls;
pub mod default_subvolume;
pub mod fingerprint;
pub mod grub;
pub mod marks;
pub mod ordinary;

pub trait Chooser {
    /// For people, as in "systemd-boot 257".
    fn describe(&self) -> String;

    fn situation(&self) -> Situation;

    fn plan(&self, intent: &Intent, context: &Context) -> Plan;

    /// Whether it goes by what the loader left behind, which a kexec carries over.
    fn is_misled_by_kexec(&self) -> bool {
        true
    }

    /// Where the count of reboots could go among the loader's own files.
    fn mark_file(&self) -> Option<PathBuf> {
        None
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum Detected {
    Bls(bls::Menu),
    Grub(Box<grub::Menu>),
    DefaultSubvolume(default_subvolume::Subvolumes),
    Fixed(Fixed),
}

impl Detected {
    pub fn chooser(&self) -> &dyn Chooser {
        match self {
            Self::Bls(chooser) => chooser,
            Self::Grub(chooser) => chooser.as_ref(),
            Self::DefaultSubvolume(chooser) => chooser,
            Self::Fixed(chooser) => chooser,
        }
    }
}

/// What a survey goes by, and what it has to say. It runs in a process that cannot log.
#[derive(Default)]
pub struct Survey {
    /// What an earlier survey of this boot found to be running.
    pub booted: Option<System>,
    /// They did not answer in time, so take them for unmounted.
    pub skips_boot_partitions: bool,
    pub fingerprinter: fingerprint::Fingerprinter,
    pub warnings: Vec<String>,
}

/// Reads, and changes nothing. An error says which fact could not be read.
pub fn survey(survey: &mut Survey) -> Result<Detected, String> {
    if let Some(menu) = bls::survey(survey)? {
        return Ok(Detected::Bls(menu));
    }
    // Each snapshot of a transactional system has a menu of its own.
    if !default_subvolume::is_transactional() {
        if let Some(menu) = grub::survey(survey)? {
            return Ok(Detected::Grub(Box::new(menu)));
        }
    }
    let subvolumes = default_subvolume::survey()?;
    Ok(subvolumes.map_or(Detected::Fixed(Fixed), Detected::DefaultSubvolume))
}

/// A loader that we cannot steer.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Fixed;

impl Chooser for Fixed {
    fn describe(&self) -> String {
        "none that health-checker can steer".to_owned()
    }

    fn situation(&self) -> Situation {
        let why = "the loader cannot be steered; boot with GRUB or systemd-boot";
        Situation::with_no_alternative(System::named("default"), why)
    }

    fn plan(&self, _: &Intent, _: &Context) -> Plan {
        Plan::new()
    }

    fn is_misled_by_kexec(&self) -> bool {
        false
    }
}
