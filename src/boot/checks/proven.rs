//! The record of the checks that have passed at some boot, as a set of fingerprints.

use std::collections::BTreeSet;

use super::item::Item;
use crate::boot::records::report::{CheckReport, Grade};

/// Of checks that this boot does not have. A typo or a rollback hides one only for a while.
const MOST_ABSENT: usize = 1000;

/// A stock check counts as having passed, since nobody can have mistyped it.
pub fn has_passed(item: &Item, proven: &BTreeSet<String>) -> bool {
    fingerprints(item).iter().all(|it| proven.contains(it))
}

pub fn update<'a>(
    before: &BTreeSet<String>,
    results: impl Iterator<Item = (&'a Item, &'a CheckReport)>,
    sections: Vec<String>,
) -> BTreeSet<String> {
    let mut proven = BTreeSet::from_iter(sections);
    for (item, report) in results {
        let has_passed = |it: &String| report.result == Grade::Passed || before.contains(it);
        proven.extend(fingerprints(item).into_iter().filter(has_passed));
    }
    let absent: Vec<_> = before.difference(&proven).cloned().collect();
    proven.extend(absent.into_iter().take(MOST_ABSENT));
    proven
}

/// Stands for a `[Check NAME]` that has named a script at some boot, and so is not mistyped.
pub fn section(name: &str) -> String {
    format!("[{}]", name.to_lowercase())
}

/// A script is known by its path, and a declared check by its name and each of its lines.
fn fingerprints(item: &Item) -> Vec<String> {
    let lines = item.definition().into_iter().flat_map(|it| &it.lines);
    lines
        .map(|line| format!("{}:{:04x}", item.name, short_hash(&line.text)))
        .chain(item.script().map(|path| path.display().to_string()))
        .collect()
}

/// Anybody can read the record, and a line may hold a secret, so this is a mere 16 bits of FNV-1a.
fn short_hash(text: &str) -> u32 {
    let hash = text.bytes().fold(0x811c_9dc5_u32, |hash, byte| {
        (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
    });
    (hash >> 16) ^ (hash & 0xffff)
}
