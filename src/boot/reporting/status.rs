//! `health-checker status`

use serde::Serialize;

use super::protection;
use crate::boot::model::Protection;
use crate::boot::records::directory::StateDirectory;
use crate::boot::records::history::{Boot, History};
use crate::boot::records::report::{CheckReport, Grade, HeldBack, Report, Verdict};
use crate::boot::recovery::Facts;
use crate::stored;
use crate::text;

const SHOWN_BOOTS: usize = 10;
const SHOWN_OUTPUT_LINES: usize = 5;

#[derive(Serialize)]
pub struct Status {
    last_run: Option<Report>,
    known_good: Option<String>,
    held_back: Option<HeldBack>,
    protection: Option<Protection>,
    boots: History,
    /// For root alone, as it has the checks' output.
    last_failed_boot: Option<Report>,
}

impl Status {
    pub fn load() -> Self {
        let (directory, state) = StateDirectory::open();
        let last_run = directory.last_report();
        // Only a run can tell whether it is still installed. An older healthbox's run does not say.
        let held_back = match &last_run {
            Some(report) if report.protection.is_some() => report.held_back.clone(),
            _ => state.memory.held_back.as_ref().map(Into::into),
        };
        Self {
            known_good: state.memory.known_good().map(|good| good.name.clone()),
            held_back,
            protection: last_run
                .as_ref()
                .and_then(|report| report.protection.clone()),
            last_run,
            boots: state.boots,
            last_failed_boot: directory.last_failure(),
        }
    }

    pub fn describe_machine(&mut self, facts: &Facts) {
        self.held_back = facts.held_back().as_ref().map(Into::into);
        self.protection = Some(facts.protection());
    }

    pub fn json(&self) -> String {
        stored::encode(self)
    }

    pub fn table(&self, colour: bool) -> String {
        let mut page = match &self.last_run {
            None => "No health check has run yet.\n".to_owned(),
            Some(report) => {
                let verdict = paint(report.verdict.headline(), grade_of(report.verdict), colour);
                format!(
                    "{verdict} on {} at {}\n",
                    clean(&report.entry),
                    text::timestamp(report.time)
                )
            }
        };
        page += &format!(
            "Known-good entry: {}\n",
            clean(self.known_good.as_deref().unwrap_or("none on record"))
        );

        let story = self.boots.story();
        let notice: Vec<_> = self.held_back.iter().flat_map(HeldBack::notice).collect();
        let mistakes = self.last_run.iter().flat_map(|report| &report.mistakes);
        section(
            &mut page,
            "",
            story
                .iter()
                .chain(&notice)
                .chain(mistakes)
                .map(|line| clean(line) + "\n"),
        );
        section(
            &mut page,
            "",
            self.protection.iter().map(protection::statement),
        );
        let checks = self.last_run.iter().flat_map(|report| &report.checks);
        section(
            &mut page,
            "Checks:\n",
            checks.map(|check| check_line(&last_words(check), colour)),
        );

        let shows_failure = (self.last_run.iter()).any(|run| run.verdict == Verdict::Failed);
        // A boot that panics leaves no report, so the last one may be of an earlier incident.
        let is_of_incident = |report: &&Report| {
            let is_it = |boot: &Boot| boot.time == report.time && boot.entry == report.entry;
            !shows_failure && self.boots.incident().iter().any(is_it)
        };
        if let Some(report) = self.last_failed_boot.as_ref().filter(is_of_incident) {
            section(
                &mut page,
                &format!("In the last failed boot, of {}:\n", clean(&report.entry)),
                (report.failed_checks()).map(|check| check_line(&last_words(check), colour)),
            );
        }
        let boots = self.boots.0.iter().rev().take(SHOWN_BOOTS);
        section(
            &mut page,
            "Recent boots:\n",
            boots.map(|boot| boot_line(boot, colour)),
        );
        page
    }
}

fn section(page: &mut String, title: &str, lines: impl Iterator<Item = String>) {
    let body: String = lines.collect();
    if !body.is_empty() {
        *page += &format!("\n{title}{body}");
    }
}

/// A check's row, with its output beneath.
pub fn check_line(check: &CheckReport, colour: bool) -> String {
    let result = paint(&format!("{:<7}", check.result.word()), check.result, colour);
    let time = format!(
        "{}.{:02}s",
        check.milliseconds / 1000,
        check.milliseconds % 1000 / 10
    );
    let reason = check
        .reason
        .as_ref()
        .map(|reason| format!(": {}", clean(reason)))
        .unwrap_or_default();
    let optional = if check.required {
        ""
    } else {
        " (not required)"
    };
    let row = format!(
        "  {result} {time:>7}  {}{optional}{reason}\n",
        clean(&check.name)
    );
    check.output.lines().fold(row, |text, line| {
        text + &format!("{:19}| {}\n", "", clean(line))
    })
}

fn last_words(check: &CheckReport) -> CheckReport {
    let lines: Vec<_> = check.output.trim_end().lines().collect();
    let shown = if check.result == Grade::Passed {
        1
    } else {
        SHOWN_OUTPUT_LINES
    };
    CheckReport {
        output: lines[lines.len().saturating_sub(shown)..].join("\n"),
        ..check.clone()
    }
}

fn boot_line(boot: &Boot, colour: bool) -> String {
    let grade = grade_of(boot.verdict);
    let result = paint(&format!("{:<7}", grade.word()), grade, colour);
    let names: Vec<_> = boot
        .failed
        .iter()
        .map(|check| check.name.as_str())
        .collect();
    let causes = if names.is_empty() {
        String::new()
    } else {
        format!(" ({})", names.join(", "))
    };
    let action = boot
        .action
        .as_ref()
        .map(|action| format!(": {action}"))
        .unwrap_or_default();
    format!(
        "  {result} {}  {}\n",
        text::timestamp(boot.time),
        clean(&format!("{}{causes}{action}", boot.entry))
    )
}

fn grade_of(verdict: Verdict) -> Grade {
    match verdict {
        Verdict::Passed => Grade::Passed,
        Verdict::Failed => Grade::Failed,
        Verdict::None => Grade::Unknown,
    }
}

fn paint(text: &str, grade: Grade, colour: bool) -> String {
    let code = match grade {
        Grade::Passed => 32,
        Grade::Failed => 31,
        Grade::Skipped | Grade::Unknown => 33,
    };
    if colour {
        format!("\x1b[{code}m{text}\x1b[0m")
    } else {
        text.to_owned()
    }
}

fn clean(text: &str) -> String {
    text::one_line(text, 1000)
}
