//! `--dry-run`: the facts that a decision would rest on.

use std::fmt::Write;

use super::protection;
use crate::boot::backend::Backend;
use crate::boot::model::System;
use crate::boot::records::directory::StateDirectory;
use crate::boot::records::report::Report;
use crate::boot::recovery::Facts;
use crate::text;

pub fn explain(
    backend: &Backend,
    facts: &Facts,
    directory: &StateDirectory,
    report: &Report,
) -> String {
    let Facts { boot, memory, .. } = facts;
    let how = match boot.counter {
        _ if boot.bypassed_loader => "reached by kexec or a soft-reboot".to_owned(),
        _ if facts.is_admins_choice() => "chosen by the admin".to_owned(),
        Some(counter) => format!("try {}, with {} left", counter.done, counter.left),
        None if boot.booted.is_among(&memory.passed) => "which has passed before".to_owned(),
        None => "not counted by the loader".to_owned(),
    };
    let state = match (&directory.unreadable, directory.unreliable) {
        (Some(error), _) => format!("unusable: {}", text::os_error(error)),
        (None, Some(why)) => format!("unusable: {why}"),
        (None, None) => format!(
            "{} automatic reboots in a row so far",
            memory.episode.reboots
        ),
    };
    let if_surveyed = |fact: String| backend.unknown.is_none().then_some(fact);
    let loader = match &backend.unknown {
        Some(why) => format!("unknown: {why}"),
        None => backend.chooser().describe(),
    };

    let next = (boot.next_boot.as_ref()).filter(|next| !next.is(&boot.booted));
    let update = next.filter(|next| !next.is_among(&memory.passed));
    let mut fallbacks = memory.usable_systems(boot);
    fallbacks.retain(|fallback| Some(fallback) != update);

    let mut explanation = String::from("\n");
    for (topic, fact) in [
        ("Loader", Some(loader)),
        (
            "Root",
            if_surveyed(backend.deployment.deployment().describe()),
        ),
        (
            "Booted",
            if_surveyed(format!("{}, {how}", boot.booted.name)),
        ),
        (
            "Known-good",
            names(memory.known_good()).or(Some("none on record".to_owned())),
        ),
        (
            "Next boot",
            (update.map(|it| format!("{}, which has yet to pass", it.name))).or(names(next)),
        ),
        ("Fallbacks", names(&fallbacks)),
        ("Out of tries", names(boot.exhausted())),
        (
            "Held back",
            report.held_back.as_ref().map(|held| held.entry.clone()),
        ),
        (
            "State",
            Some(format!("{}, {state}", directory.path.display())),
        ),
        (
            "On failure",
            report
                .action
                .as_ref()
                .map(|action| format!("a start-up would {action}")),
        ),
    ] {
        if let Some(fact) = fact {
            let _ = writeln!(explanation, "{topic:<13} {}", text::one_line(&fact, 1000));
        }
    }
    format!(
        "{explanation}\n{}\n",
        protection::statement(&facts.protection())
    )
}

fn names<'a>(systems: impl IntoIterator<Item = &'a System>) -> Option<String> {
    let names: Vec<_> = systems
        .into_iter()
        .map(|system| system.name.as_str())
        .collect();
    (!names.is_empty()).then(|| names.join(", "))
}
