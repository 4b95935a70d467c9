//! `system:`: no unit has failed.

use std::time::Instant;

use crate::check::{Failure, Outcome, systemctl};

/// It fails whenever a check does, so counting it would keep this one from passing again.
const CHECKER: &str = "health-checker.service";
const MOST_NAMED: usize = 5;

pub fn examine(deadline: Instant) -> Outcome {
    let listing = systemctl::ask(
        &["list-units", "--failed", "--plain", "--no-legend", "--full"],
        deadline,
    )?;
    let failed: Vec<_> = (listing.lines())
        .filter_map(|line| line.split_whitespace().next())
        .filter(|unit| *unit != CHECKER)
        .collect();
    let (named, others) = failed.split_at(failed.len().min(MOST_NAMED));
    let reason = match (named, others.len()) {
        ([], _) => return Ok(()),
        ([only], _) => format!("{only} has failed"),
        (_, 0) => format!("{} have failed", named.join(", ")),
        (_, more) => format!("{} and {more} more have failed", named.join(", ")),
    };
    let is_beyond_help = |unit: &&str| {
        systemctl::show(Some(unit), "ActiveState,SubState,Job", deadline)
            .is_ok_and(|unit| unit.has_failed_for_good())
    };
    Err(match named.iter().any(is_beyond_help) {
        true => Failure::Final(reason),
        false => Failure::Unhealthy(reason),
    })
}
