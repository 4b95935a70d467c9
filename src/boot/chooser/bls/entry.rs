//! One entry of the Boot Loader Specification, and the many ways of spelling its name.

use std::cmp::Ordering;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::boot::chooser::ordinary::Payload;
use crate::boot::model::{Counter, System};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Entry {
    /// The name without counter or suffix, in lower case. Two entries may share it.
    pub id: String,
    /// The `+LEFT-DONE` in the name.
    pub counter: Option<Counter>,
    pub(super) file_name: String,
    pub(super) stem_length: usize,
    pub(super) suffix: String,
    /// `@NAME`, for one of several ways to boot a unified kernel image. Otherwise empty.
    pub profile: String,
    /// Unknown without a file: the partition is not mounted, or the loader made the entry up.
    pub directory: Option<PathBuf>,
    /// What the loader called it, if it was on the menu at this boot.
    pub listed_as: Option<String>,
    /// Its file has been removed since this boot.
    pub is_gone: bool,
    pub version: Option<String>,
    pub fingerprint: Option<String>,
    pub payload: Payload,
    /// Its file has our options, which the payload and the fingerprint leave out.
    pub has_try_options: bool,
}

impl Entry {
    /// Reads a file's name, or any of the ways in which loaders' variables spell one.
    pub fn named(name: &str) -> Self {
        let name = name.rsplit(['\\', '/']).next().unwrap_or(name);
        let lower = name.to_ascii_lowercase();
        let end = lower
            .find(".efi@")
            .map_or(lower.len(), |at| at + ".efi".len());
        let suffix = [".conf", ".efi"]
            .into_iter()
            .find(|suffix| lower[..end].ends_with(suffix))
            .unwrap_or("");
        let base = &lower[..end - suffix.len()];
        let counted = base
            .rsplit_once('+')
            .and_then(|(stem, counter)| Some((stem, parse_counter(counter)?)));
        let stem = counted.map_or(base, |(stem, _)| stem);
        Self {
            id: stem.to_owned(),
            counter: counted.map(|(_, counter)| counter),
            file_name: name[..end].to_owned(),
            stem_length: stem.len(),
            suffix: suffix.to_owned(),
            profile: lower[end..].to_owned(),
            ..Self::default()
        }
    }

    pub fn system(&self) -> System {
        let profile = &self.profile;
        System {
            name: format!("{}{profile}", self.id),
            fingerprint: self
                .fingerprint
                .as_ref()
                .map(|image| format!("{image}{profile}")),
        }
    }

    pub fn file_name(&self) -> &str {
        &self.file_name
    }

    pub fn suffix(&self) -> &str {
        &self.suffix
    }

    pub fn name_with(&self, counter: Option<Counter>) -> String {
        let (stem, suffix) = (&self.file_name[..self.stem_length], &self.suffix);
        match counter {
            None => format!("{stem}{suffix}"),
            Some(Counter { left, done: 0 }) => format!("{stem}+{left}{suffix}"),
            Some(Counter { left, done }) => format!("{stem}+{left}-{done}{suffix}"),
        }
    }

    pub fn set_counter(&mut self, counter: Option<Counter>) {
        (self.file_name, self.counter) = (self.name_with(counter), counter);
    }

    pub fn compare_versions(&self, other: &Self) -> Ordering {
        let [ours, theirs] = [self, other].map(|entry| entry.version.as_ref().unwrap_or(&entry.id));
        uapi_version::strverscmp(ours, theirs)
    }

    /// Nothing in it would give the next kernel another name: no version, and no snapshot.
    pub fn is_updated_in_place(&self) -> bool {
        let has_version = self
            .version
            .as_ref()
            .is_some_and(|version| self.id.contains(&version.to_ascii_lowercase()));
        !has_version
            && !self
                .payload
                .subvolume()
                .is_some_and(|path| path.contains("snapshot"))
    }

    pub fn is_exhausted(&self) -> bool {
        self.counter.is_some_and(|counter| counter.left == 0)
    }

    /// Whether a name from one of the loader's variables may stand for this entry.
    pub fn answers_to(&self, name: &Self) -> bool {
        self.id == name.id && (name.suffix.is_empty() || self.suffix == name.suffix)
    }

    /// kernel-install begins a name with the machine ID.
    pub fn machine_id(&self) -> Option<String> {
        let prefix = self.id.get(..32)?;
        prefix
            .bytes()
            .all(|byte| byte.is_ascii_hexdigit())
            .then(|| prefix.to_owned())
    }
}

fn parse_counter(text: &str) -> Option<Counter> {
    let (left, done) = text.split_once('-').unwrap_or((text, "0"));
    Some(Counter {
        left: left.parse().ok()?,
        done: done.parse().ok()?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_names_the_same_entry() {
        for name in [
            "Os-6.1+deb13",
            "os-6.1+deb13.conf",
            "OS-6.1+deb13+3.CONF",
            r"\EFI\Linux\os-6.1+deb13+0-03.efi",
            "os-6.1+deb13.efi@main",
        ] {
            assert_eq!(Entry::named(name).id, "os-6.1+deb13", "{name}");
        }
        let entry = Entry::named("Os+2-1.efi");
        assert_eq!(entry.counter, Some(Counter { left: 2, done: 1 }));
        assert_eq!(
            entry.name_with(Some(Counter { left: 0, done: 1 })),
            "Os+0-1.efi"
        );
    }
}
