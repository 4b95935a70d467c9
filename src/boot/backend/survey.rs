//! Surveying the real machine, in a process that a hung partition cannot hold us with.

use std::collections::BTreeSet;
use std::io;
use std::time::{Duration, Instant};

use super::Backend;
use super::mark::Marks;
use crate::boot::chooser::bls::efi;
use crate::boot::chooser::{self, Survey};
use crate::boot::deployment;
use crate::boot::model::System;
use crate::boot::platform::system;
use crate::sys::{clock, subprocess};
use crate::text;

const BOOT_PARTITIONS_TIMEOUT: Duration = Duration::from_secs(20);
/// Listing tens of thousands of subvolumes takes a while.
const TIMEOUT: Duration = Duration::from_secs(150);

/// What the surveys of one run have in common.
#[derive(Default)]
pub struct Surveyor {
    pub soft_rebooted: bool,
    /// [`efi::start_time`] as an earlier kernel saw it.
    pub earlier_loader_start: Option<String>,
    /// What was running at this boot's first survey. Its files may have been replaced since.
    pub booted: Option<System>,
    skips_boot_partitions: bool,
    warned_of: BTreeSet<String>,
}

impl Surveyor {
    pub fn survey(&mut self) -> Backend {
        if system::is_container() {
            return Backend::unknown("a container's loader is its host's".to_owned());
        }
        let timeout = if self.skips_boot_partitions {
            TIMEOUT
        } else {
            BOOT_PARTITIONS_TIMEOUT
        };
        let answer = subprocess::call(Instant::now() + timeout, || {
            let mut survey = Survey {
                booted: self.booted.clone(),
                skips_boot_partitions: self.skips_boot_partitions,
                ..Survey::default()
            };
            (self.read(&mut survey), survey.warnings)
        });
        match answer {
            Ok((backend, warnings)) => {
                let new = warnings
                    .into_iter()
                    .filter(|warning| self.warned_of.insert(warning.clone()));
                new.for_each(|warning| log::warn!("{warning}"));
                backend.unwrap_or_else(Backend::unknown)
            }
            Err(error)
                if error.kind() == io::ErrorKind::TimedOut && !self.skips_boot_partitions =>
            {
                log::warn!("The boot partitions do not answer, so they are taken for unmounted");
                self.skips_boot_partitions = true;
                self.survey()
            }
            Err(error) => Backend::unknown(format!(
                "the loader cannot be surveyed: {}",
                text::os_error(&error)
            )),
        }
    }

    fn read(&self, survey: &mut Survey) -> Result<Backend, String> {
        let (detected, deployment) = if let Some(ostree) = deployment::ostree::survey()? {
            (
                chooser::Detected::Fixed(chooser::Fixed),
                deployment::Detected::Ostree(ostree.into()),
            )
        } else {
            let detected = chooser::survey(survey)?;
            let deployment = deployment::survey(detected.chooser())?;
            (detected, deployment)
        };
        let chooser = deployment
            .deployment()
            .own_chooser()
            .unwrap_or(detected.chooser());
        let loader_ran_earlier =
            self.earlier_loader_start.is_some() && self.earlier_loader_start == efi::start_time();
        let by_kexec =
            chooser.is_misled_by_kexec() && (loader_ran_earlier || system::kernel_says_kexec());
        let booted = (self.booted.is_none()).then(|| chooser.situation().booted.fingerprint);
        let last_change =
            (booted.flatten()).and_then(|booted| survey.fingerprinter.last_change(&booted));
        Ok(Backend {
            has_recent_files: last_change > Some(clock::boot_time()),
            marks: Marks::survey(chooser.mark_file()),
            chooser: detected,
            deployment,
            bypassed_loader: self.soft_rebooted || by_kexec,
            booted: None,
            chosen_by: None,
            unknown: None,
        })
    }
}
