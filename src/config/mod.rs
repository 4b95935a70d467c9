//! The one reader of configuration files: their syntax, their merging, and what is wrong with them.
//!
//! A caller takes the sections and keys that it knows, and whatever is left over is reported.
//! Any local user may come to read such a message, so none quotes a value.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use crate::text;

mod files;
mod section;
mod syntax;
pub mod value;

pub use files::{DANGLING_LINK, file_name, is_leftover, list, list_programs, read};
pub use section::{Section, Setting};
use syntax::Line;

const LONGEST_NAME: usize = 255;

/// Each message starts with its file and line.
#[derive(Debug, Default, PartialEq)]
pub struct Problems {
    /// Files, lines and values that cannot be read.
    pub mistakes: Vec<String>,
    /// Keys and sections that nobody took. They may be mistyped, or meant for a later release.
    pub unknown: Vec<String>,
}

impl Problems {
    pub fn is_empty(&self) -> bool {
        self.mistakes.is_empty() && self.unknown.is_empty()
    }

    pub fn extend(&mut self, more: Self) {
        self.mistakes.extend(more.mistakes);
        self.unknown.extend(more.unknown);
    }
}

/// Files, laid over one another.
#[derive(Default)]
pub struct Document {
    /// By kind and name, both in lower case.
    sections: BTreeMap<(String, String), Section>,
    /// Those that belong to no section.
    mistakes: Vec<String>,
}

impl Document {
    /// Later files override earlier ones.
    pub fn from_files(files: impl IntoIterator<Item = (PathBuf, io::Result<String>)>) -> Self {
        let mut document = Self::default();
        for (file_number, (path, contents)) in files.into_iter().enumerate() {
            match contents {
                Ok(contents) => document.add(&path, file_number, &contents),
                Err(error) => document.mistakes.push(text::file_error(&path, &error)),
            }
        }
        document
    }

    fn add(&mut self, path: &Path, file_number: usize, contents: &str) {
        let mut current = None;
        // The lines under a broken header are not worth a message each.
        let mut is_lost = false;
        for (number, line) in syntax::parse(contents) {
            let origin = format!("{}:{number}", path.display());
            let problem = match (line, &mut current) {
                (Line::Header { name, .. }, _) if name.len() > LONGEST_NAME => {
                    format!("a section's name may have up to {LONGEST_NAME} bytes")
                }
                (Line::Header { kind, name }, _) => {
                    let key = (kind.to_lowercase(), name.to_lowercase());
                    let new = || Section::new(kind, name, origin);
                    current = Some(self.sections.entry(key).or_insert_with(new));
                    continue;
                }
                (Line::Assignment { key, value }, Some(section)) => {
                    section.assign(key, value, origin, file_number);
                    continue;
                }
                // Nobody knows which section it was meant for.
                (Line::Broken(problem), Some(_)) => {
                    self.mistakes.push(format!("{origin}: {problem}"));
                    continue;
                }
                (Line::BrokenHeader, _) => {
                    "a section header must end with ], and a comment needs a line of its own".into()
                }
                _ if is_lost => continue,
                (Line::Assignment { .. }, None) => "put a [Section] header above this line".into(),
                (Line::Broken(problem), None) => problem.into(),
            };
            self.mistakes.push(format!("{origin}: {problem}"));
            (current, is_lost) = (None, true);
        }
    }

    /// `[KIND]`, which is empty if no file has it.
    pub fn take(&mut self, kind: &str) -> Section {
        let key = (kind.to_lowercase(), String::new());
        self.sections.remove(&key).unwrap_or_default()
    }

    /// Every `[KIND NAME]`, in name order.
    pub fn take_named(&mut self, kind: &str) -> Vec<Section> {
        let (wanted, others) = std::mem::take(&mut self.sections)
            .into_iter()
            .partition::<BTreeMap<_, _>, _>(|((its_kind, _), _)| {
                its_kind.eq_ignore_ascii_case(kind)
            });
        self.sections = others;
        let (nameless, named): (Vec<_>, _) =
            (wanted.into_values()).partition(|section| section.name.is_empty());
        for Section { origin, .. } in nameless {
            let mistake = format!("{origin}: write [{kind} NAME], with a name");
            self.mistakes.push(mistake);
        }
        named
    }

    /// What is wrong outside the sections that were taken.
    pub fn finish(self) -> Problems {
        let unknown = (self.sections.into_values())
            .filter(|section| !is_extension(&section.kind))
            .map(|Section { origin, kind, .. }| match quotable(&kind) {
                Some(kind) => format!("{origin}: unknown section [{kind}]"),
                None => format!("{origin}: unknown section"),
            });
        Problems {
            mistakes: self.mistakes,
            unknown: unknown.collect(),
        }
    }
}

/// As in a unit file, these are for other programs to read.
fn is_extension(word: &str) -> bool {
    word.starts_with("X-")
}

/// What stands where a key or a section should may be a piece of a command, if a line was wrapped.
fn quotable(word: &str) -> Option<&str> {
    let is_word = |c: char| c.is_ascii_alphabetic() || "-_".contains(c);
    (!word.is_empty() && word.chars().all(is_word)).then_some(word)
}
