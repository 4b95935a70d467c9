//! Snapshots under openSUSE's sdbootutil, which must be told of a rollback so that the next
//! update builds on the right one.

use std::any::Any;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use super::Deployment;
use super::snapshots::{Snapshots, number};
use crate::boot::chooser::Chooser;
use crate::boot::model::{self, Context, Intent, Plan, Situation};
use crate::boot::platform::tools;

const PROGRAM: &str = "sdbootutil";

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Sdbootutil(pub Snapshots);

pub fn is_installed() -> bool {
    tools::is_installed(PROGRAM)
}

impl Deployment for Sdbootutil {
    fn describe(&self) -> String {
        "btrfs snapshots, managed by sdbootutil".to_owned()
    }

    fn situation(&self, chooser: &dyn Chooser) -> Situation {
        self.0.situation(chooser)
    }

    /// sdbootutil pins the snapshot's top entry, which need not be the one that we want.
    /// So it goes first, and the chooser then sets right whatever it has done.
    fn plan(&self, intent: &Intent, context: &Context, chooser: &dyn Chooser) -> Plan {
        let mut plan = model::plan(
            snapshot_for(intent, context, &chooser.situation()).map(SetDefaultSnapshot),
        );
        plan.extend(chooser.plan(intent, context));
        plan
    }
}

fn snapshot_for(intent: &Intent, context: &Context, situation: &Situation) -> Option<u32> {
    let default = situation.default.as_ref()?;
    let is_update = !default.is(&situation.booted)
        && !default.is_among(&context.passed_over)
        && situation
            .other(default)
            .is_none_or(|other| other.is_ours && !other.is_exhausted);
    match intent {
        Intent::Passed { is_fallback: true } if !is_update => number(&situation.subvolume),
        // A pinned entry that panics boots for ever, so an untried one must pass first.
        Intent::Abandon {
            to,
            failed_tries: Some(_),
        } if !is_update => {
            let to = situation
                .other(to)
                .filter(|to| !to.is_counted && to.subvolume != situation.subvolume)?;
            number(&to.subvolume)
        }
        Intent::Restore(system) if system.is(&situation.booted) => number(&situation.subvolume),
        Intent::Restore(system) => number(
            &situation
                .other(system)
                .filter(|other| !other.is_exhausted)?
                .subvolume,
        ),
        _ => None,
    }
}

#[derive(Debug)]
pub struct SetDefaultSnapshot(pub u32);

impl model::Step for SetDefaultSnapshot {
    fn perform(&self) -> io::Result<()> {
        tools::run(PROGRAM, &["set-default-snapshot", &self.0.to_string()])
    }

    fn as_any(&self) -> &dyn Any {
        self
    }
}

impl fmt::Display for SetDefaultSnapshot {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "make snapshot {} the default", self.0)
    }
}
