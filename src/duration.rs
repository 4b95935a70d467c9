//! Time spans as systemd.time(7) writes them.

use std::time::Duration;

const MS: u64 = 1000;
const SECOND: u64 = 1000 * MS;
const MINUTE: u64 = 60 * SECOND;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;
const YEAR: u64 = 365 * DAY + 6 * HOUR;

/// `infinity`: longer than any wait, yet safe to add to an `Instant`.
pub const FOREVER: Duration = Duration::from_micros(100 * YEAR);

/// Microseconds in each unit, and its spellings. The first is the one we print.
const UNITS: &[(u64, &str)] = &[
    (YEAR, "y year years"),
    (YEAR / 12, "month months"),
    (7 * DAY, "w week weeks"),
    (DAY, "d day days"),
    (HOUR, "h hr hour hours"),
    (MINUTE, "min m minute minutes"),
    (SECOND, "s sec second seconds"),
    (MS, "ms msec"),
    (1, "us usec µs μs"),
];

/// Reads `500ms`, `1.5s`, `1min 30s` or `infinity`. A bare number is seconds.
pub fn parse(text: &str) -> Result<Duration, String> {
    if text.trim().eq_ignore_ascii_case("infinity") {
        return Ok(FOREVER);
    }
    let micros = sum_of_terms(text.trim()).ok_or_else(|| {
        format!("{text:?} is not a duration; write it like 500ms, 30s or 1min 30s")
    })?;
    Ok(Duration::from_micros(micros).min(FOREVER))
}

/// For a time-out or an interval, where zero could only fail or spin.
pub fn parse_positive(text: &str) -> Result<Duration, String> {
    match parse(text)? {
        Duration::ZERO => Err(format!(
            "{text:?} leaves no time; write it like 30s, or infinity"
        )),
        span => Ok(span),
    }
}

fn sum_of_terms(mut rest: &str) -> Option<u64> {
    let mut total: u64 = 0;
    loop {
        let (number, after) = take(rest, |c| c.is_ascii_digit() || c == '.');
        let (unit, after) = take(after, char::is_alphabetic);
        let micros = number.parse::<f64>().ok()? * micros_in(unit)? as f64;
        // Not round(), for which every process would have to load libm.
        total = total.saturating_add((micros + 0.5) as u64);
        if after.is_empty() {
            return Some(total);
        }
        // "1 000" would be one second, which nobody means.
        if unit.is_empty() {
            return None;
        }
        rest = after;
    }
}

fn take(text: &str, wanted: fn(char) -> bool) -> (&str, &str) {
    let (taken, rest) = text.split_at(text.find(|c| !wanted(c)).unwrap_or(text.len()));
    (taken, rest.trim_start())
}

fn micros_in(unit: &str) -> Option<u64> {
    match unit {
        "" => Some(SECOND),
        // A month to systemd, a minute to whoever typed it.
        "M" => None,
        _ => UNITS
            .iter()
            .find(|(_, names)| names.split(' ').any(|name| name.eq_ignore_ascii_case(unit)))
            .map(|(micros, _)| *micros),
    }
}

/// Writes a span so that [`parse`] reads it back, to the microsecond.
pub fn format(span: Duration) -> String {
    if span >= FOREVER {
        return "infinity".to_owned();
    }
    let mut left = span.as_micros() as u64;
    let mut terms = Vec::new();
    for (micros, names) in UNITS {
        if left >= *micros {
            let name = names.split(' ').next().unwrap_or(names);
            terms.push(format!("{}{name}", left / micros));
            left %= micros;
        }
    }
    if terms.is_empty() {
        "0".to_owned()
    } else {
        terms.join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_systemd_reads() {
        for (text, millis) in [
            ("500ms", 500),
            ("30", 30_000),
            (" 1.5 s ", 1500),
            ("1min 30s", 90_000),
            ("1min30", 90_000),
            ("2 Hours", 7_200_000),
            ("0", 0),
        ] {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        assert_eq!(parse("Infinity"), Ok(FOREVER));
        assert_eq!(parse("99999999999999999999999y"), Ok(FOREVER));
    }

    #[test]
    fn refuses_what_is_unclear() {
        for text in [
            "",
            "s",
            "-1",
            "1,5s",
            "1.2.3",
            "5M",
            "1 000",
            "1e3",
            "3 parsecs",
            "5s # why",
        ] {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn reads_back_what_it_writes() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let span = Duration::from_micros(random.u64(..YEAR * 3) >> random.u32(..48));
            assert_eq!(parse(&format(span)), Ok(span));
        }
    }
}
