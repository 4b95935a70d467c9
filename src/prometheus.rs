//! Prometheus's text format.

use std::collections::BTreeMap;

/// Samples are labels and a value. The collector refuses a file that has one twice.
pub fn gauge(
    name: &str,
    help: &str,
    samples: impl IntoIterator<Item = (String, String)>,
) -> String {
    let samples = BTreeMap::from_iter(samples);
    let header = format!("# HELP {name} {help}\n# TYPE {name} gauge\n");
    samples.iter().fold(header, |text, (labels, value)| {
        text + &format!("{name}{labels} {value}\n")
    })
}

pub fn labels(pairs: &[(&str, &str)]) -> String {
    let escape = |value: &str| {
        value
            .replace('\\', r"\\")
            .replace('"', "\\\"")
            .replace('\n', r"\n")
    };
    let pairs: Vec<_> = pairs
        .iter()
        .map(|(name, value)| format!("{name}=\"{}\"", escape(value)))
        .collect();
    format!("{{{}}}", pairs.join(","))
}
