//! Recipes, manual pages and completions repeat facts about the program. These tests fail when a
//! copy no longer agrees with its source.

mod files;
mod interface;
mod recipes;
#[path = "../support/mod.rs"]
mod support;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

type Names = BTreeSet<String>;

fn in_tree(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

#[track_caller]
fn read(path: &str) -> String {
    fs::read_to_string(in_tree(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

/// The output of a command that must succeed, run at the top of the tree.
#[track_caller]
fn output(command: &mut Command) -> String {
    let output = command.current_dir(in_tree("")).output().unwrap();
    let complaint = support::text(&output.stderr);
    assert!(output.status.success(), "{command:?}: {complaint}");
    support::text(&output.stdout)
}

fn cargo(args: &str) -> String {
    output(Command::new(env!("CARGO")).args(args.split(' ')))
}

/// The rest of each line that starts with `prefix`.
fn after<'a>(text: &'a str, prefix: &str) -> Vec<&'a str> {
    text.lines()
        .filter_map(|line| line.trim().strip_prefix(prefix))
        .map(str::trim)
        .collect()
}

/// What lies between `start` and the next `end`, or the end of the text.
#[track_caller]
fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let Some((_, rest)) = text.split_once(start) else {
        panic!("{start:?} is missing");
    };
    rest.split_once(end).map_or(rest, |(inside, _)| inside)
}

fn applets() -> Names {
    let list = output(Command::new(support::BINARY).arg("--list"));
    list.lines().map(String::from).collect()
}

fn cargo_deb_table() -> Value {
    let metadata = cargo("metadata --no-deps --offline --format-version 1");
    serde_json::from_str::<Value>(&metadata).unwrap()["packages"][0]["metadata"]["deb"].take()
}

#[track_caller]
fn assert_same(what: &str, copy: &Names, source: &Names) {
    assert!(!source.is_empty(), "{what}: nothing to compare with");
    let missing: Vec<_> = source.difference(copy).collect();
    let extra: Vec<_> = copy.difference(source).collect();
    assert!(
        missing.is_empty() && extra.is_empty(),
        "{what} lacks {missing:?}, and should not have {extra:?}"
    );
}
