//! One section, merged over all files, with the origin of each value.

use std::collections::BTreeMap;
use std::fmt::Display;

use super::{Problems, is_extension, quotable, value};

#[derive(Default)]
pub struct Section {
    pub(super) kind: String,
    /// As it was first spelled. Empty for a section such as `[Boot]`.
    pub name: String,
    /// The file and line of its first header.
    pub origin: String,
    /// By key in lower case.
    keys: BTreeMap<String, Key>,
    /// What the caller has asked for, as a hint to whoever wrote something else.
    known_keys: Vec<&'static str>,
    problems: Problems,
}

/// The lines for one key in the last file that has any, from after the last empty one.
struct Key {
    spelling: String,
    origin: String,
    file_number: usize,
    settings: Vec<Setting>,
}

/// The value on one line.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    pub text: String,
    /// Its file and line.
    pub origin: String,
}

impl Section {
    pub(super) fn new(kind: String, name: String, origin: String) -> Self {
        Self {
            kind,
            name,
            origin,
            ..Self::default()
        }
    }

    pub(super) fn assign(&mut self, key: String, text: String, origin: String, file_number: usize) {
        let lower_case = key.to_ascii_lowercase();
        let mut settings = (self.keys.remove(&lower_case))
            .filter(|earlier| earlier.file_number == file_number && !text.is_empty())
            .map_or_else(Vec::new, |earlier| earlier.settings);
        if !text.is_empty() {
            let origin = origin.clone();
            settings.push(Setting { text, origin });
        }
        let key = Key {
            spelling: key,
            origin,
            file_number,
            settings,
        };
        self.keys.insert(lower_case, key);
    }

    /// A key's last value. `None` stands for the default: the key is absent, empty or mistaken.
    /// `parse` must not quote the value; [`value`] has the usual ones.
    pub fn take<T>(
        &mut self,
        key: &'static str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Option<T> {
        let last = self.take_all(key).pop()?;
        self.parse(key, &last, parse)
    }

    /// The lines of a key that may be repeated, as they stand. A later file replaces them all, and
    /// an empty value drops those before it.
    pub fn take_all(&mut self, key: &'static str) -> Vec<Setting> {
        self.known_keys.push(key);
        (self.keys.remove(&key.to_ascii_lowercase())).map_or_else(Vec::new, |key| key.settings)
    }

    /// Reads one of the lines from [`Self::take_all`], and records the mistake if there is one.
    pub fn parse<T>(
        &mut self,
        key: &str,
        setting: &Setting,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Option<T> {
        let hint = match value::has_comment(&setting.text) {
            true => "; a comment needs a line of its own",
            false => "",
        };
        parse(&setting.text)
            .map_err(|problem| self.reject(&setting.origin, format!("{key}=: {problem}{hint}")))
            .ok()
    }

    /// Records a mistake.
    pub fn reject(&mut self, origin: &str, problem: impl Display) {
        self.problems.mistakes.push(format!("{origin}: {problem}"));
    }

    /// Of two keys that exclude each other, a later file's replaces an earlier file's.
    pub fn keep_later_of(&mut self, one: &str, other: &str) {
        let place = |key: &str| {
            let key = self.keys.get(&key.to_ascii_lowercase())?;
            (!key.settings.is_empty()).then(|| (key.file_number, key.origin.clone()))
        };
        let (Some((first, _)), Some((second, origin))) = (place(one), place(other)) else {
            return;
        };
        if first == second {
            self.reject(
                &origin,
                format!("{one}= and {other}= are both set; keep one"),
            );
        }
        let earlier = if first < second { one } else { other };
        self.keys.remove(&earlier.to_ascii_lowercase());
    }

    /// Takes keys that belong under another header, so as to say where.
    pub fn expect_none_of(&mut self, keys: &[&str], header: &str) {
        for key in keys {
            if let Some(Key { origin, .. }) = self.keys.remove(&key.to_ascii_lowercase()) {
                let problem = format!("{origin}: {key}= belongs under {header}");
                self.problems.unknown.push(problem);
            }
        }
    }

    /// Its mistakes, and the keys that nobody took.
    pub fn finish(mut self) -> Problems {
        let known = self.known_keys.join("=, ");
        let unknown = (self.keys.into_values())
            .filter(|key| !is_extension(&key.spelling))
            .map(|key| {
                let name = quotable(&key.spelling)
                    .filter(|key| self.known_keys.iter().any(|known| begin_alike(key, known)))
                    .map_or(String::new(), |key| format!(" {key}="));
                let origin = key.origin;
                format!("{origin}: unknown key{name}; this section takes {known}=")
            });
        self.problems.unknown.extend(unknown);
        self.problems
    }
}

/// Tells a mistyped key from a wrapped line of base64, which also ends in `=`.
fn begin_alike(one: &str, other: &str) -> bool {
    matches!((one.get(..3), other.get(..3)), (Some(one), Some(other)) if one.eq_ignore_ascii_case(other))
}
