//! What the machine is protected against, once the admin's settings are taken into account.

use super::decision::{Facts, Storage};
use crate::boot::model::{Mark, Protection};

impl Facts<'_> {
    pub fn protection(&self) -> Protection {
        match self.general_gap() {
            Some(gap) => Protection::none(&gap),
            None => self.boot.protection.clone(),
        }
    }

    /// What leaves the machine open to every kind of failure, and what would close that.
    fn general_gap(&self) -> Option<String> {
        let Self {
            boot,
            memory,
            policy,
            ..
        } = self;
        let gap = if let Some(veto) = policy.forbids_reboots() {
            &veto.to_string()
        } else if let Some(update) = self.released() {
            let name = update.name;
            &format!("the unit is not enabled, so {name} boots next although it has failed")
        } else if !policy.unit_is_enabled {
            "the unit is not enabled; run \"systemctl enable --now health-checker\""
        } else if let Some(unknown) = &boot.unknown {
            unknown
        } else if boot.loader_counts() {
            return None;
        } else if self.storage == Storage::Unusable {
            "reboots cannot be counted; keep /var/lib/health-checker on a writable disk"
        } else if boot.mark == Mark::Impossible {
            "reboots cannot be counted outside /var; mount the boot partition, or the root writable"
        } else if memory.passed.is_empty() {
            "no healthy boot is on record yet; run \"systemctl start health-checker\", or reboot"
        } else {
            return None;
        };
        Some(gap.to_owned())
    }
}
