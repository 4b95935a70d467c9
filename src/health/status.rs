//! Health as `STATUS=` words it. `unit:NAME` and `health-watch status` read these words back.

use std::fmt;

use time::{Date, Month};

use super::{Monitor, Phase};
use crate::text;

pub const HEALTHY: &str = "Healthy";
pub const UNHEALTHY: &str = "Unhealthy";

/// A run of failures.
#[derive(Clone, Debug, PartialEq)]
pub struct Trouble {
    /// Seconds since 1970.
    pub since: i64,
    /// The latest.
    pub reason: String,
    /// Those that count.
    pub(super) failures: u32,
}

impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "since {}: {}", text::timestamp(self.since), self.reason)
    }
}

impl Trouble {
    /// Finds one in a status.
    pub fn parse(status: &str) -> Option<Self> {
        let (time, reason) = status.split_once(" since ")?.1.split_once(" UTC: ")?;
        let (year, rest) = time.split_once('-')?;
        let fields = rest.split(['-', ' ', ':']).map(|it| it.parse().ok());
        let [month, day, hour, minute, second] =
            fields.collect::<Option<Vec<u8>>>()?.try_into().ok()?;
        let date = Date::from_calendar_date(year.parse().ok()?, Month::try_from(month).ok()?, day);
        let time = date.ok()?.with_hms(hour, minute, second).ok()?;
        Some(Self {
            since: time.assume_utc().unix_timestamp(),
            reason: reason.to_owned(),
            failures: 0,
        })
    }
}

pub(super) fn describe(monitor: &Monitor) -> String {
    match (monitor.phase, monitor.trouble()) {
        (Phase::Starting { .. } | Phase::Running, Some(trouble)) if monitor.is_unhealthy() => {
            format!("{UNHEALTHY} {trouble}")
        }
        (Phase::Starting { .. }, None) => "Starting".to_owned(),
        (Phase::Starting { .. }, Some(trouble)) => format!("Not ready {trouble}"),
        // Nothing checks on it from here on.
        (Phase::Running, None) if monitor.rules.pace.is_none() => "Ready".to_owned(),
        (Phase::Running, None) => HEALTHY.to_owned(),
        (Phase::Running, Some(trouble)) => format!("{HEALTHY}; failing {trouble}"),
        (Phase::Reloading { .. }, None) => "Reloading".to_owned(),
        (Phase::Reloading { .. }, Some(trouble)) => format!("Reloading; failing {trouble}"),
        (Phase::Stopping, None) => "Stopping".to_owned(),
        (Phase::Stopping, Some(trouble)) => format!("Stopping; failing {trouble}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trouble_reads_back() {
        let trouble = Trouble {
            since: 1_798_897_066,
            reason: "down since 1 UTC: noon".into(),
            failures: 0,
        };
        assert_eq!(
            Trouble::parse(&format!("{UNHEALTHY} {trouble}")),
            Some(trouble)
        );
        assert_eq!(Trouble::parse("Up since 2027-13-01 00:00:00 UTC: x"), None);
    }
}
