//! The usual types of value. An error never quotes the text, which may hold a secret.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use crate::duration;

pub fn boolean(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "yes" | "y" | "true" | "t" | "on" => Ok(true),
        "0" | "no" | "n" | "false" | "f" | "off" => Ok(false),
        _ => Err("write yes or no".into()),
    }
}

pub fn number(range: RangeInclusive<u32>) -> impl Fn(&str) -> Result<u32, String> {
    move |text| {
        let number = text.parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| format!("write a number from {} to {}", range.start(), range.end()))
    }
}

/// One of a few words, in any letter case.
pub fn choice<T: Copy>(words: &[(&str, T)]) -> impl Fn(&str) -> Result<T, String> {
    move |text| {
        let found = (words.iter()).find(|(word, _)| word.eq_ignore_ascii_case(text));
        found.map(|(_, meaning)| *meaning).ok_or_else(|| {
            let words: Vec<_> = words.iter().map(|(word, _)| *word).collect();
            format!("write {}", words.join(" or "))
        })
    }
}

pub fn duration(text: &str) -> Result<Duration, String> {
    duration::parse(text).map_err(|_| "write a duration, like 500ms, 30s or 1min 30s".into())
}

/// For a time-out or an interval.
pub fn positive_duration(text: &str) -> Result<Duration, String> {
    match duration(text)? {
        Duration::ZERO => Err("zero leaves no time; write it like 30s, or infinity".into()),
        span => Ok(span),
    }
}

pub fn absolute_path(text: &str) -> Result<PathBuf, String> {
    if !text.starts_with('/') || text.ends_with('/') || has_comment(text) {
        return Err("write the absolute path of a file".into());
    }
    Ok(text.into())
}

/// Whether the value seems to end in a comment, which the syntax does not have.
pub(super) fn has_comment(text: &str) -> bool {
    (text.split_whitespace().skip(1)).any(|word| word.starts_with(['#', ';']))
}
