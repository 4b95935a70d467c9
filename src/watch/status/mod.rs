//! `health-watch status`: the health of every watched or wrapped service.
//!
//! `systemctl show` takes milliseconds a unit, so a watch is known from one listing and its record.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::record::{Restart, Store};
use super::scope::{Name, Scope};
use super::settings;
use crate::sys::clock;

pub mod render;
mod wrapped;

#[derive(Clone, Copy, PartialEq)]
pub enum Health {
    Healthy,
    Unhealthy,
    Starting,
    Stopped,
    /// It has a file, and its watch is off.
    Unwatched,
    /// Its watcher has failed.
    Unknown,
}

impl Health {
    const ALL: [Self; 6] = [
        Self::Healthy,
        Self::Unhealthy,
        Self::Starting,
        Self::Stopped,
        Self::Unwatched,
        Self::Unknown,
    ];

    fn word(self) -> &'static str {
        match self {
            Self::Healthy => "healthy",
            Self::Unhealthy => "unhealthy",
            Self::Starting => "starting",
            Self::Stopped => "stopped",
            Self::Unwatched => "unwatched",
            Self::Unknown => "unknown",
        }
    }
}

impl Serialize for Health {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.word())
    }
}

#[derive(Serialize)]
pub struct Service {
    unit: String,
    /// The applet that checks it.
    checked_by: &'static str,
    health: Health,
    since: Option<i64>,
    reason: Option<String>,
    not_restarted: Option<String>,
    paused: bool,
    paused_until: Option<i64>,
    restart_count: u64,
    restarts: Vec<Restart>,
}

impl Service {
    pub fn is(&self, name: &Name) -> bool {
        self.unit == name.service()
    }

    pub fn needs_attention(&self) -> bool {
        matches!(self.health, Health::Unhealthy | Health::Unknown)
    }
}

/// A row of `systemctl list-units`.
#[derive(Default, Deserialize)]
struct Listed {
    unit: String,
    active: String,
    sub: String,
    job: Option<String>,
    /// The unit's own `Restart=` is starting it.
    #[serde(skip)]
    is_restarting: bool,
}

impl Listed {
    fn has_job(&self) -> bool {
        self.job.as_ref().is_some_and(|job| !job.is_empty())
    }

    /// What its state says of its health, unless it runs.
    fn standstill(&self) -> Option<(Health, Option<&'static str>)> {
        Some(match self.active.as_str() {
            "active" | "reloading" | "refreshing" => return None,
            _ if self.sub.contains("auto-restart") => (
                Health::Unhealthy,
                Some("the service has ended, and waits to be restarted"),
            ),
            "failed" if !self.has_job() => (Health::Unhealthy, Some("the service has failed")),
            _ if self.is_restarting => (
                Health::Unhealthy,
                Some("the service has ended, and is starting again"),
            ),
            "activating" => (Health::Starting, None),
            _ if self.job.as_ref().is_some_and(|job| job.contains("start")) => {
                (Health::Starting, None)
            }
            _ => (Health::Stopped, None),
        })
    }
}

/// In name order.
pub fn gather(scope: &Scope) -> Result<Vec<Service>, String> {
    let listing = scope.ask(&["list-units", "--type=service", "--full", "--output=json"])?;
    let mut units: Vec<Listed> = serde_json::from_str(&listing)
        .map_err(|error| format!("cannot read systemd's list of units: {error}"))?;
    mark_restarts(scope, &mut units)?;
    let units: BTreeMap<_, _> = units.iter().map(|it| (it.unit.as_str(), it)).collect();

    let mut names: BTreeSet<_> = settings::names(scope).collect();
    names.extend(units.keys().filter_map(|unit| Name::watched_by(unit)));
    let mut services: BTreeMap<_, _> = (wrapped::gather(scope, &units)?.into_iter())
        .map(|service| (service.unit.clone(), service))
        .collect();
    // systemd lists no unit that is at rest.
    let at_rest = Listed::default();
    let listed = |unit: String| units.get(unit.as_str()).copied().unwrap_or(&at_rest);
    for name in &names {
        let watch = watched(scope, name, listed(name.service()), listed(name.watcher()));
        // Of a wrapper and a watch, the watch speaks, unless only the wrapper has something to say.
        let wrapper_speaks = services.get(&watch.unit).is_some_and(|wrapper| {
            watch.health == Health::Unwatched
                || (wrapper.needs_attention() && !watch.needs_attention())
        });
        if !wrapper_speaks {
            services.insert(watch.unit.clone(), watch);
        }
    }
    Ok(services.into_values().collect())
}

/// A service whose every start times out would otherwise be "starting" for ever.
fn mark_restarts(scope: &Scope, units: &mut [Listed]) -> Result<(), String> {
    let starting = units.iter_mut().filter(|it| it.active == "activating");
    let starting: Vec<_> = starting.collect();
    if !starting.is_empty() {
        let names: Vec<_> = starting.iter().map(|it| it.unit.as_str()).collect();
        let shown = scope.show_all(&names, "NRestarts")?;
        for (unit, shown) in starting.into_iter().zip(shown) {
            unit.is_restarting = shown.get("NRestarts") != "0";
        }
    }
    Ok(())
}

fn watched(scope: &Scope, name: &Name, service: &Listed, watcher: &Listed) -> Service {
    let store = Store::new(scope, name);
    let (record, pause) = (store.load(), store.pause(clock::unix_time()));
    let by_record = |health| {
        (
            health,
            Some(record.since).filter(|it| *it != 0),
            record.reason.clone(),
        )
    };
    let (health, since, reason) = match (
        service.standstill(),
        watcher.active.as_str(),
        record.is_healthy,
    ) {
        (Some((Health::Starting, _)), _, Some(false)) => by_record(Health::Unhealthy),
        (Some((health, reason)), ..) => (health, None, reason.map(String::from)),
        (None, "failed", _) => {
            let reason = format!(
                "the watcher has failed; see journalctl{} -u {}",
                scope.flag(),
                name.watcher()
            );
            (Health::Unknown, None, Some(reason))
        }
        (None, "" | "inactive", _) if !watcher.has_job() && !service.has_job() => {
            let reason = format!(
                "turn the watch on with health-watch{} add {name}",
                scope.flag()
            );
            (Health::Unwatched, None, Some(reason))
        }
        (None, _, Some(false)) => by_record(Health::Unhealthy),
        (None, "active", Some(true)) => by_record(Health::Healthy),
        (None, "active", None) => by_record(Health::Starting),
        (None, ..) => (Health::Starting, None, None),
    };
    Service {
        unit: name.service(),
        checked_by: "health-watch",
        health,
        since,
        reason,
        not_restarted: record
            .not_restarted
            .filter(|_| health == Health::Unhealthy && since.is_some()),
        paused: pause.is_some(),
        paused_until: pause.and_then(|pause| pause.until),
        restart_count: record.history.restart_count,
        restarts: record.history.restarts,
    }
}
