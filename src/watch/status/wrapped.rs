//! Services under `sd-healthcheck`. A wrapper may be unable to write any file, so all that is known
//! of it is its `STATUS=`, and its lines in the journal.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::time::{Duration, Instant};

use serde::Deserialize;

use super::{Health, Listed, Service};
use crate::check::Command;
use crate::check::systemctl::Properties;
use crate::health::status::{Trouble, UNHEALTHY};
use crate::sys::service::Owner;
use crate::watch::record::{KEPT_RESTARTS, Restart};
use crate::watch::scope::{Name, Scope};

const WRAPPER: &str = "sd-healthcheck";
const JOURNAL_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) fn gather(
    scope: &Scope,
    units: &BTreeMap<&str, &Listed>,
) -> Result<Vec<Service>, String> {
    let running = running_wrappers(scope);
    let has_ended = |unit: &Listed| matches!(unit.standstill(), Some((Health::Unhealthy, _)));
    let candidates: Vec<_> = (units.values())
        .filter(|it| Name::parse(&it.unit).is_ok() && (running.contains(&it.unit) || has_ended(it)))
        .map(|it| it.unit.as_str())
        .collect();
    if candidates.is_empty() {
        return Ok(Vec::new());
    }
    let keys = "Id,ExecStart,MainPID,StatusText,NRestarts,StateChangeTimestamp";
    let shown = scope.show_all(&candidates, keys)?;
    let mut services: Vec<_> = (shown.iter())
        .filter(|unit| {
            unit.get("ExecStart").contains(WRAPPER) || program(unit.get("MainPID")) == WRAPPER
        })
        .filter_map(|unit| Some(describe(unit, units.get(unit.get("Id"))?)))
        .collect();
    add_restarts(scope, &mut services);
    Ok(services)
}

/// The units that hold a process of ours.
fn running_wrappers(scope: &Scope) -> BTreeSet<String> {
    let user = scope.is_user.then(|| nix::unistd::geteuid().as_raw());
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    processes
        .filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|pid| [WRAPPER, crate::cli::PROGRAM].contains(&program(pid).as_str()))
        .filter_map(|pid| Owner::of(&pid))
        .filter_map(|owner| (owner.user == user).then_some(owner.unit))
        .collect()
}

fn program(pid: &str) -> String {
    let name = fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default();
    name.trim_end().to_owned()
}

fn describe(unit: &Properties, listed: &Listed) -> Service {
    let status = unit.get("StatusText");
    let (health, why) = match listed.standstill() {
        Some(standstill) => standstill,
        None if status.starts_with(UNHEALTHY) => (Health::Unhealthy, None),
        None if status.starts_with("Reloading; failing") => (Health::Starting, None),
        None => (Health::Healthy, None),
    };
    let changed = unit
        .get("StateChangeTimestamp")
        .trim_start_matches('@')
        .parse()
        .ok();
    let trouble = Trouble::parse(status);
    Service {
        unit: unit.get("Id").to_owned(),
        checked_by: WRAPPER,
        health,
        since: trouble.as_ref().map(|it| it.since).or(changed),
        reason: trouble.map(|it| it.reason).or(why.map(String::from)),
        not_restarted: None,
        paused: false,
        paused_until: None,
        restart_count: unit.get("NRestarts").parse().unwrap_or_default(),
        restarts: Vec::new(),
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
struct JournalEntry {
    message: String,
    #[serde(rename = "__REALTIME_TIMESTAMP")]
    microseconds: String,
    #[serde(rename = "_SYSTEMD_UNIT", alias = "_SYSTEMD_USER_UNIT")]
    unit: String,
}

/// From the wrappers' last words, as far as the journal lets us read them.
fn add_restarts(scope: &Scope, services: &mut [Service]) {
    let field = if scope.is_user {
        "_SYSTEMD_USER_UNIT"
    } else {
        "_SYSTEMD_UNIT"
    };
    let restarted = services.iter().filter(|service| service.restart_count > 0);
    let matches: Vec<_> = restarted
        .map(|service| format!("{field}={}", service.unit))
        .collect();
    if matches.is_empty() {
        return;
    }
    let fields = format!("--output-fields=MESSAGE,{field}");
    let ours = [WRAPPER, crate::cli::PROGRAM].map(|program| format!("_COMM={program}"));
    let options = [
        "--quiet",
        "--boot",
        "--lines=2000",
        "--output=json",
        &fields,
        "PRIORITY=4",
    ];
    let args = options
        .into_iter()
        .chain(ours.iter().chain(&matches).map(String::as_str));
    let journal = Command::new("journalctl", args)
        .ask(Instant::now() + JOURNAL_TIMEOUT)
        .output;

    let entries = journal
        .lines()
        .filter_map(|line| serde_json::from_str::<JournalEntry>(line).ok());
    for entry in entries.filter(|entry| {
        entry
            .message
            .starts_with(&format!("{WRAPPER}: The service "))
    }) {
        let service = services
            .iter_mut()
            .find(|service| service.unit == entry.unit);
        if let (Some(service), Some(trouble)) = (service, Trouble::parse(&entry.message)) {
            service.restarts.push(Restart {
                time: entry.microseconds.parse::<i64>().unwrap_or_default() / 1_000_000,
                reason: trouble.reason,
            });
            if service.restarts.len() as u64 > service.restart_count.min(KEPT_RESTARTS as u64) {
                service.restarts.remove(0);
            }
        }
    }
}
