//! The status for people, for programs and for Prometheus.

use serde::Serialize;

use super::{Health, Service};
use crate::prometheus::{self, labels};
use crate::{stored, text};

const LONGEST_REASON: usize = 500;

pub fn table(services: &[Service]) -> String {
    if services.is_empty() {
        return "No service is watched or wrapped. To watch one: health-watch add UNIT TARGET\n"
            .into();
    }
    let name = |service: &Service| service.unit.trim_end_matches(".service").to_owned();
    let width = services
        .iter()
        .map(|it| name(it).len())
        .fold("UNIT".len(), usize::max);
    let row = |unit: &str, health: &str, since: &str, reason: &str| {
        format!("{unit:width$}  {health:9}  {since:23}  {reason}")
    };
    let mut lines = vec![row("UNIT", "HEALTH", "SINCE", "REASON")];
    for service in services {
        let since = service.since.map_or("-".into(), text::timestamp);
        let reason = match (&service.reason, service.health) {
            (Some(reason), Health::Healthy) => format!("the last check failed: {reason}"),
            (reason, _) => reason.clone().unwrap_or_default(),
        };
        lines.push(row(&name(service), service.health.word(), &since, &reason));
        lines.extend(notes(service).map(|note| format!("  {note}")));
    }
    (lines.iter()).fold(String::new(), |table, line| {
        table + &text::one_line(line.trim_end(), width + LONGEST_REASON) + "\n"
    })
}

fn notes(service: &Service) -> impl Iterator<Item = String> {
    let pause = service.paused.then(|| match service.paused_until {
        Some(until) => format!("paused until {}", text::timestamp(until)),
        None => "paused".to_owned(),
    });
    let not_restarted = (service.not_restarted.as_ref()).map(|why| format!("not restarted: {why}"));
    let restarts = (service.restarts.iter().rev())
        .map(|it| format!("restarted {}: {}", text::timestamp(it.time), it.reason));
    let total = (service.restart_count > service.restarts.len() as u64).then(|| {
        format!(
            "restarts in all: {}; the journal has their reasons",
            service.restart_count
        )
    });
    pause
        .into_iter()
        .chain(not_restarted)
        .chain(restarts)
        .chain(total)
}

pub fn json(services: &[Service]) -> String {
    #[derive(Serialize)]
    struct Report<'a> {
        services: &'a [Service],
    }
    stored::encode(&Report { services })
}

pub fn metrics(services: &[Service]) -> String {
    let flag = |is_set: bool| u8::from(is_set).to_string();
    let each = |value: fn(&Service) -> Option<i64>| {
        (services.iter())
            .filter_map(move |it| Some((labels(&[("unit", &it.unit)]), value(it)?.to_string())))
    };
    let states = services.iter().flat_map(|service| {
        Health::ALL.map(|health| {
            (
                labels(&[("unit", &service.unit), ("health", health.word())]),
                flag(service.health == health),
            )
        })
    });
    [
        prometheus::gauge(
            "health_watch_health",
            "Whether a service has this health.",
            states,
        ),
        prometheus::gauge(
            "health_watch_since_timestamp_seconds",
            "When its present health began.",
            each(|it| it.since),
        ),
        prometheus::gauge(
            "health_watch_paused",
            "Whether its watch is paused.",
            each(|it| Some(it.paused.into())),
        ),
        prometheus::gauge(
            "health_watch_restarts",
            "How often it has been restarted.",
            each(|it| it.restart_count.try_into().ok()),
        ),
    ]
    .concat()
}
