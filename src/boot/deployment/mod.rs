//! Who owns the system. A deployment sees the chooser's answers, and has the last word.

use serde::{Deserialize, Serialize};

use crate::boot::chooser::Chooser;
use crate::boot::model::{Context, Intent, Plan, Situation};

pub mod ostree;
pub mod sdbootutil;
pub mod snapshots;

/// Without one, packages change the root in place, and only the kernel goes back.
pub trait Deployment {
    /// For people, as in "btrfs snapshots".
    fn describe(&self) -> String;

    /// For one that orders the loader's menu itself. It takes the place of the surveyed chooser.
    fn own_chooser(&self) -> Option<&dyn Chooser> {
        None
    }

    fn situation(&self, chooser: &dyn Chooser) -> Situation {
        chooser.situation()
    }

    fn plan(&self, intent: &Intent, context: &Context, chooser: &dyn Chooser) -> Plan {
        chooser.plan(intent, context)
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum Detected {
    Ostree(Box<ostree::Ostree>),
    Sdbootutil(sdbootutil::Sdbootutil),
    Snapshots(snapshots::Snapshots),
    Plain(Plain),
}

impl Detected {
    pub fn deployment(&self) -> &dyn Deployment {
        match self {
            Self::Ostree(deployment) => deployment.as_ref(),
            Self::Sdbootutil(deployment) => deployment,
            Self::Snapshots(deployment) => deployment,
            Self::Plain(deployment) => deployment,
        }
    }
}

/// Reads, and changes nothing. An error says which fact could not be read.
pub fn survey(chooser: &dyn Chooser) -> Result<Detected, String> {
    Ok(match snapshots::survey(chooser) {
        Some(snapshots) if sdbootutil::is_installed() => {
            Detected::Sdbootutil(sdbootutil::Sdbootutil(snapshots))
        }
        Some(snapshots) => Detected::Snapshots(snapshots),
        None => Detected::Plain(Plain),
    })
}

/// A root that packages change in place. It never goes back: that would discard the admin's work.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Plain;

impl Deployment for Plain {
    fn describe(&self) -> String {
        "packages change it in place".to_owned()
    }
}
