//! Laying files over one another, while remembering where each value came from.

use std::collections::BTreeMap;

use super::syntax::{self, Line};

const LONGEST_NAME: usize = 255;

#[derive(Default)]
pub struct Merged {
    pub boot: Section,
    pub checks: BTreeMap<String, Section>,
    pub mistakes: Vec<String>,
    pub warnings: Vec<String>,
    files: usize,
}

#[derive(Default)]
pub struct Section {
    pub name: String,
    pub origin: String,
    /// By key in lower case.
    values: BTreeMap<String, Value>,
    pub mistakes: Vec<String>,
}

struct Value {
    key: String,
    text: String,
    origin: String,
    file_number: usize,
}

enum Place {
    Nowhere,
    Boot,
    Check(String),
    Ignored,
}

impl Merged {
    pub fn add(&mut self, file: &str, contents: &str) {
        self.files += 1;
        let mut place = Place::Nowhere;
        for (number, line) in syntax::parse(contents) {
            let origin = format!("{file}:{number}");
            match line {
                Line::Section(header) => place = self.open(&header, origin),
                Line::BrokenHeader => {
                    place = self.lose_place(origin, "a section header must end with ]")
                }
                Line::Broken(problem) if matches!(place, Place::Nowhere) => {
                    place = self.lose_place(origin, problem)
                }
                Line::Broken(problem) => {
                    if let Some(section) = self.section(&place) {
                        section.mistakes.push(format!("{origin}: {problem}"));
                    }
                }
                Line::Assignment { .. } if matches!(place, Place::Nowhere) => {
                    place = self.lose_place(origin, "put [Boot] or [Check NAME] above this line");
                }
                Line::Assignment { key, value: text } => {
                    let file_number = self.files;
                    if let Some(section) = self.section(&place) {
                        section.values.insert(
                            key.to_ascii_lowercase(),
                            Value {
                                key,
                                text,
                                origin,
                                file_number,
                            },
                        );
                    }
                }
            }
        }
    }

    /// What follows may have been meant for `[Boot]`, so it counts against that.
    fn lose_place(&mut self, origin: String, problem: &str) -> Place {
        self.boot.mistakes.push(format!("{origin}: {problem}"));
        Place::Ignored
    }

    fn open(&mut self, header: &str, origin: String) -> Place {
        let (kind, name) = header.split_once([' ', '\t']).unwrap_or((header, ""));
        let name = name.trim().trim_matches('"');
        match (kind.to_ascii_lowercase().as_str(), name.len()) {
            ("boot", 0) => return Place::Boot,
            ("check", 1..=LONGEST_NAME) => {
                let key = name.to_lowercase();
                let new = || Section {
                    name: name.to_owned(),
                    origin,
                    ..Section::default()
                };
                self.checks.entry(key.clone()).or_insert_with(new);
                return Place::Check(key);
            }
            ("check", _) => {
                self.mistakes.push(format!(
                    "{origin}: write [Check NAME], with a name of 1 to {LONGEST_NAME} bytes"
                ));
            }
            _ if header.starts_with("X-") => {}
            _ => self
                .warnings
                .push(format!("{origin}: unknown section [{header}], ignoring it")),
        }
        Place::Ignored
    }

    fn section(&mut self, place: &Place) -> Option<&mut Section> {
        match place {
            Place::Boot => Some(&mut self.boot),
            Place::Check(key) => self.checks.get_mut(key),
            Place::Nowhere | Place::Ignored => None,
        }
    }
}

impl Section {
    /// A key's last value. An empty one means the default.
    pub fn take<T>(&mut self, key: &str, parse: impl Fn(&str) -> Result<T, String>) -> Option<T> {
        let value = self
            .values
            .remove(&key.to_ascii_lowercase())
            .filter(|value| !value.text.is_empty())?;
        let blame = |problem| {
            self.mistakes
                .push(format!("{}: {key}=: {problem}", value.origin))
        };
        parse(&value.text).map_err(blame).ok()
    }

    pub fn origin_of(&self, key: &str) -> String {
        self.values
            .get(&key.to_ascii_lowercase())
            .map(|value| value.origin.clone())
            .unwrap_or_default()
    }

    /// Of two keys that exclude each other, a drop-in's replaces an earlier file's.
    pub fn keep_later_of(&mut self, one: &str, other: &str) {
        let file_number = |key: &str| {
            let value = self
                .values
                .get(&key.to_ascii_lowercase())
                .filter(|value| !value.text.is_empty());
            value.map(|value| value.file_number)
        };
        let (Some(first), Some(second)) = (file_number(one), file_number(other)) else {
            return;
        };
        if first == second {
            self.mistakes.push(format!(
                "{}: {one}= and {other}= are both set; keep one",
                self.origin_of(other)
            ));
        }
        self.values
            .remove(&if first < second { one } else { other }.to_ascii_lowercase());
    }

    pub fn discard(&mut self) {
        self.values.clear();
        self.mistakes.clear();
    }

    /// Those that nobody took.
    pub fn unknown_keys(&self) -> impl Iterator<Item = String> {
        let unknown = self
            .values
            .values()
            .filter(|value| !value.key.starts_with("X-"));
        unknown.map(|value| format!("{}: unknown key {}=, ignoring it", value.origin, value.key))
    }
}
