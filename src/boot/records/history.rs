//! Recent boots, and the story that the last few of them tell. Pure.

use serde::{Deserialize, Serialize};

use crate::boot::records::report::{Report, Verdict};
use crate::boot::recovery::Decision;

const KEPT_BOOTS: usize = 32;
const KEPT_FAILURES: usize = 16;
const HOW_TO_RETRY: &str = "run \"health-checker retry\" and reboot";

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct History(pub Vec<Boot>);

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Boot {
    pub boot_id: String,
    pub time: i64,
    pub entry: String,
    pub verdict: Verdict,
    /// Empty if the entry failed without getting as far as the checks.
    pub failed: Vec<FailedCheck>,
    pub action: Option<Decision<String>>,
    pub how_to_retry: Option<String>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct FailedCheck {
    pub name: String,
    pub reason: String,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Rollback {
    pub from: String,
    pub to: String,
    pub failed: Vec<FailedCheck>,
    /// Set once the old entry has failed too, so that the update may be innocent.
    pub how_to_retry: Option<String>,
}

impl Boot {
    pub fn new(boot_id: &str, report: &Report) -> Self {
        let failed = report
            .failed_checks()
            .take(KEPT_FAILURES)
            .map(|check| FailedCheck {
                name: check.name.clone(),
                reason: check.reason.clone().unwrap_or_default(),
            });
        Self {
            boot_id: boot_id.to_owned(),
            time: report.time,
            entry: report.entry.clone(),
            verdict: report.verdict,
            failed: failed.collect(),
            action: report.action.clone(),
            how_to_retry: matches!(report.action, Some(Decision::Rollback { .. }))
                .then(|| HOW_TO_RETRY.to_owned()),
        }
    }

    /// Stands for the boots of an update that never reached us, and led to the one of `report`.
    pub fn dropped_by_loader(update: &str, report: &Report) -> Self {
        Self {
            boot_id: String::new(),
            time: report.time,
            entry: update.to_owned(),
            verdict: Verdict::Failed,
            failed: Vec::new(),
            action: Some(Decision::Rollback {
                to: report.entry.clone(),
            }),
            how_to_retry: Some(HOW_TO_RETRY.to_owned()),
        }
    }

    /// `6.2 failed its health check: nginx (HTTP 502), backup.sh (exited with status 1).`
    fn failure(&self) -> String {
        let cause = |check: &FailedCheck| format!("{} ({})", check.name, check.reason);
        let causes = Vec::from_iter(self.failed.iter().map(cause)).join(", ");
        match (&self.entry, causes.as_str()) {
            (entry, "") => format!(
                "{entry} ran out of tries before any health check. It may have panicked or got stuck."
            ),
            (entry, causes) => format!("{entry} failed its health check: {causes}."),
        }
    }

    /// Whether a later run in the same boot makes this record redundant.
    fn is_overtaken_by(&self, later: &Self) -> bool {
        let did_nothing = matches!(self.action, None | Some(Decision::Report(_)));
        self.boot_id == later.boot_id
            && self.entry == later.entry
            && self.verdict == later.verdict
            && did_nothing
    }
}

impl History {
    pub fn add(&mut self, boot: Boot) {
        let boots = &mut self.0;
        if boots.last().is_some_and(|last| last.is_overtaken_by(&boot)) {
            boots.pop();
        }
        boots.push(boot);
        boots.drain(..boots.len().saturating_sub(KEPT_BOOTS));
    }

    /// The update has its tries back already, so trying it again takes no command.
    pub fn note_restored_update(&mut self) {
        let start = self.0.len() - self.incident().len();
        let advice = self.0[start..]
            .iter_mut()
            .filter_map(|boot| boot.how_to_retry.as_mut());
        advice.for_each(|how| *how = "reboot".to_owned());
    }

    /// The ID of the last healthy boot.
    pub fn last_pass(&self) -> &str {
        let healthy = self.0.iter().rfind(|boot| boot.verdict == Verdict::Passed);
        healthy.map_or("", |boot| &boot.boot_id)
    }

    /// The update of the last rollback, if only its fallback has passed since.
    pub fn held_back(&self) -> Option<String> {
        let last_rollback = self
            .0
            .iter()
            .rposition(|boot| matches!(boot.action, Some(Decision::Rollback { .. })))?;
        let rollback = Self(self.0[..=last_rollback].to_vec()).rollback()?;
        let mut passes = self.0[last_rollback..]
            .iter()
            .filter(|boot| boot.verdict == Verdict::Passed)
            .peekable();
        (passes.peek().is_some() && passes.all(|boot| boot.entry == rollback.to))
            .then_some(rollback.from)
    }

    /// The latest boot, and all before it back to the last healthy one.
    pub fn incident(&self) -> &[Boot] {
        let Some((latest, earlier)) = self.0.split_last() else {
            return &[];
        };
        let last_healthy = earlier
            .iter()
            .rposition(|boot| boot.verdict == Verdict::Passed && boot.boot_id != latest.boot_id);
        &self.0[last_healthy.map_or(0, |at| at + 1)..]
    }

    pub fn rollback(&self) -> Option<Rollback> {
        let incident = self.incident();
        let target = |boot: &Boot| match &boot.action {
            Some(Decision::Rollback { to }) => Some(to.clone()),
            _ => None,
        };
        let first = incident.iter().position(|boot| target(boot).is_some())?;
        let (update, later) = (&incident[first], &incident[first + 1..]);
        let old_fails_too = later
            .iter()
            .any(|boot| boot.verdict == Verdict::Failed && boot.entry != update.entry);
        Some(Rollback {
            from: update.entry.clone(),
            to: incident.iter().rev().find_map(target)?,
            failed: update.failed.clone(),
            how_to_retry: update.how_to_retry.clone().filter(|_| old_fails_too),
        })
    }

    /// What failed and what was done, in a few sentences. Empty if all is well.
    pub fn story(&self) -> Vec<String> {
        let mut lines = Vec::new();
        let incident = self.incident();
        let rollback = self.rollback();
        if let Some(Rollback { from, to, .. }) = &rollback {
            let update = incident
                .iter()
                .rfind(|boot| boot.entry == *from && boot.verdict == Verdict::Failed);
            lines.extend(update.map(Boot::failure));
            lines.push(format!("The machine was rolled back to {to}."));
        }
        let is_told = |boot: &&Boot| {
            rollback
                .as_ref()
                .is_some_and(|rollback| rollback.from == boot.entry)
        };
        if let Some(boot) = incident
            .iter()
            .rfind(|boot| boot.verdict == Verdict::Failed)
            .filter(|boot| !is_told(boot))
        {
            lines.push(boot.failure());
            lines.extend(
                boot.action
                    .as_ref()
                    .map(|action| format!("The answer was to {action}.")),
            );
        }
        if let Some(Rollback {
            from,
            how_to_retry: Some(how),
            ..
        }) = &rollback
        {
            lines.push(format!(
                "The old entry failed too, so {from} may be innocent. To try it again, {how}."
            ));
        }
        match incident.last() {
            Some(latest) if latest.verdict == Verdict::Passed && !lines.is_empty() => {
                lines.push(format!("{} is healthy now.", latest.entry));
            }
            _ => {}
        }
        lines
    }
}
