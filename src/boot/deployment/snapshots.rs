//! btrfs snapshots that the loader's entries name, as snapper keeps them.

use nix::errno::Errno;
use nix::unistd::{AccessFlags, access};
use serde::{Deserialize, Serialize};

use super::Deployment;
use crate::boot::chooser::Chooser;
use crate::boot::model::{Context, Intent, Plan, Scope, Situation};
use crate::boot::records::opensuse::Records;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Snapshots {
    /// Those that are gone, or that are read-only on a machine that runs from a writable one.
    /// The latter are there to be looked into: to boot one would discard the admin's work.
    pub unusable: Vec<u32>,
    pub root_is_writable: bool,
    /// The subvolume that last worked, on a machine that comes from openSUSE's checker.
    pub last_working: Option<String>,
}

/// snapper's number, from a root of `.snapshots/NUMBER/snapshot`.
pub fn number(subvolume: &Option<String>) -> Option<u32> {
    let (_, rest) = subvolume.as_ref()?.rsplit_once(".snapshots/")?;
    rest.strip_suffix("/snapshot")?.parse().ok()
}

pub fn survey(chooser: &dyn Chooser) -> Option<Snapshots> {
    let situation = chooser.situation();
    let may_write = |number: u32| {
        access(
            format!("/.snapshots/{number}/snapshot").as_str(),
            AccessFlags::W_OK,
        )
    };
    let ours = may_write(number(&situation.subvolume)?);
    let is_unusable = |number: &u32| {
        matches!(
            (may_write(*number), ours),
            (Err(Errno::ENOENT), Ok(()) | Err(Errno::EROFS)) | (Err(Errno::EROFS), Ok(()))
        )
    };
    let others = situation
        .others
        .iter()
        .filter_map(|other| number(&other.subvolume));
    Some(Snapshots {
        unusable: others.filter(is_unusable).collect(),
        root_is_writable: ours.is_ok(),
        last_working: Records::read().last_working.map(|working| working.path),
    })
}

impl Deployment for Snapshots {
    fn describe(&self) -> String {
        "btrfs snapshots".to_owned()
    }

    fn situation(&self, chooser: &dyn Chooser) -> Situation {
        let mut situation = chooser.situation();
        situation.subvolume_is_writable = self.root_is_writable;
        situation.others.retain(|other| {
            other.is_exhausted
                || number(&other.subvolume).is_none_or(|number| !self.unusable.contains(&number))
        });
        if self.last_working.is_some() {
            let others = situation
                .others
                .iter()
                .map(|other| (&other.system, &other.subvolume));
            let mut all = [(&situation.booted, &situation.subvolume)]
                .into_iter()
                .chain(others);
            let found = all.find(|(_, subvolume)| **subvolume == self.last_working);
            situation.imported.known_good = found.map(|(system, _)| system.clone());
        }
        if situation
            .others
            .iter()
            .any(|other| other.subvolume.is_some() && other.subvolume != situation.subvolume)
        {
            situation.protection.goes_back = Scope::System;
        }
        situation
    }

    fn plan(&self, intent: &Intent, context: &Context, chooser: &dyn Chooser) -> Plan {
        chooser.plan(intent, context)
    }
}
