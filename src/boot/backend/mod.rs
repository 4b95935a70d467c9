//! A chooser and a deployment, joined into what recovery steers.

use serde::{Deserialize, Serialize};

use crate::boot::model::{ChosenBy, Context, Intent, Plan, Situation, System};
use crate::boot::{chooser, deployment, recovery};

pub mod mark;
mod survey;

pub use survey::Surveyor;

/// All that one survey found. Its answers are pure.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Backend {
    pub chooser: chooser::Detected,
    pub deployment: deployment::Detected,
    pub marks: mark::Marks,
    /// See [`Situation::bypassed_loader`].
    pub bypassed_loader: bool,
    /// By the clock, the booted entry's kernel or initrd was written after the boot.
    /// It is looked at only until a survey of this boot has named what is running.
    pub has_recent_files: bool,
    /// What an earlier survey of this boot found to be running.
    pub booted: Option<System>,
    /// And who had chosen it. An update may have changed the default since.
    pub chosen_by: Option<ChosenBy>,
    /// Why the loader is none of our business, or could not be surveyed.
    pub unknown: Option<String>,
}

impl Backend {
    pub fn chooser(&self) -> &dyn chooser::Chooser {
        let own = self.deployment.deployment().own_chooser();
        own.unwrap_or(self.chooser.chooser())
    }

    pub fn unknown(why: String) -> Self {
        Self {
            chooser: chooser::Detected::Fixed(chooser::Fixed),
            deployment: deployment::Detected::Plain(deployment::Plain),
            marks: mark::Marks::default(),
            bypassed_loader: false,
            has_recent_files: false,
            booted: None,
            chosen_by: None,
            unknown: Some(why),
        }
    }
}

impl recovery::Backend for Backend {
    fn situation(&self) -> Situation {
        let mut situation = self.deployment.deployment().situation(self.chooser());
        situation.mark = self.marks.mark();
        situation.bypassed_loader |= self.bypassed_loader;
        situation.chosen_by = self.chosen_by.unwrap_or(situation.chosen_by);
        if self.unknown.is_some() {
            situation.unknown.clone_from(&self.unknown);
            // So that no pass is recorded for a system that we cannot name.
            situation.chosen_by = ChosenBy::Admin;
        }
        if let Some(booted) = self
            .booted
            .clone()
            .filter(|booted| !booted.is(&situation.booted))
        {
            situation.unknown.get_or_insert(format!(
                "the files of {} have changed since the boot",
                booted.name
            ));
            situation.booted = booted;
        }
        situation
    }

    fn plan(&self, intent: &Intent, context: &Context) -> Plan {
        match intent {
            Intent::Mark(count) => self.marks.plan(count),
            _ => self
                .deployment
                .deployment()
                .plan(intent, context, self.chooser()),
        }
    }
}
