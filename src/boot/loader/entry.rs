//! One entry of the Boot Loader Specification: its name, and what its file says.

use std::fmt;
use std::path::PathBuf;

/// The `+LEFT-DONE` in an entry's name. The loader renames first, so the last try runs as `+0-N`.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Counter {
    pub left: u32,
    pub done: u32,
}

impl fmt::Display for Counter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.done {
            0 => write!(f, "+{}", self.left),
            done => write!(f, "+{}-{done}", self.left),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Entry {
    /// The name without counter or suffix, in lower case: the same for the entry's whole life.
    pub id: String,
    pub counter: Option<Counter>,
    name: String,
    stem_length: usize,
    suffix: &'static str,
    /// Unknown while the partition is not mounted.
    pub directory: Option<PathBuf>,
    /// The loader had it on its menu at this boot.
    pub listed: bool,
    /// Its snapshot is gone, or is read-only on a machine that runs from a writable one.
    pub is_archived: bool,
    pub contents: Contents,
}

impl Entry {
    /// Reads a file's name, or any of the ways in which loaders' variables spell one.
    pub fn named(name: &str) -> Self {
        let name = name.rsplit(['\\', '/']).next().unwrap_or(name);
        let lower = name.to_ascii_lowercase();
        // What follows ".efi@" is a profile within the image.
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
            name: name[..end].to_owned(),
            stem_length: stem.len(),
            suffix,
            ..Self::default()
        }
    }

    pub fn file_name(&self) -> &str {
        &self.name
    }

    pub fn suffix(&self) -> &'static str {
        self.suffix
    }

    pub fn name_with(&self, counter: Option<Counter>) -> String {
        let counter = counter
            .map(|counter| counter.to_string())
            .unwrap_or_default();
        format!("{}{counter}{}", &self.name[..self.stem_length], self.suffix)
    }

    pub fn set_counter(&mut self, counter: Option<Counter>) {
        (self.name, self.counter) = (self.name_with(counter), counter);
    }

    pub fn is_exhausted(&self) -> bool {
        self.counter.is_some_and(|counter| counter.left == 0)
    }

    /// Whether it is an ordinary boot of the same installation: not another system on the same
    /// disk, a tool, or a rescue mode in which nobody could reach the machine.
    pub fn can_stand_in_for(&self, other: &Self) -> bool {
        let same_machine = self
            .machine_id()
            .zip(other.machine_id())
            .is_none_or(|(a, b)| a == b);
        let is_tool = (self.contents.is_chainload && !other.contents.is_chainload)
            || self.id.contains("memtest");
        let is_rescue =
            self.contents.is_rescue || self.id.contains("rescue") || self.id.contains("recovery");
        self.directory.is_some() && same_machine && !is_tool && !is_rescue && !self.is_archived
    }

    fn machine_id(&self) -> Option<&str> {
        let from_name = self
            .id
            .get(..32)
            .filter(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit()));
        self.contents.machine_id.as_deref().or(from_name)
    }

    pub fn version(&self) -> &str {
        self.contents.version.as_deref().unwrap_or(&self.id)
    }

    /// snapper's number, from a root of `.snapshots/NUMBER/snapshot`.
    pub fn snapshot(&self) -> Option<u32> {
        let (_, rest) = self
            .contents
            .subvolume
            .as_ref()?
            .rsplit_once(".snapshots/")?;
        rest.strip_suffix("/snapshot")?.parse().ok()
    }
}

fn parse_counter(text: &str) -> Option<Counter> {
    let (left, done) = text.split_once('-').unwrap_or((text, "0"));
    Some(Counter {
        left: left.parse().ok()?,
        done: done.parse().ok()?,
    })
}

/// What we need from a `.conf` file. For a unified kernel image it is all unknown.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Contents {
    pub version: Option<String>,
    pub machine_id: Option<String>,
    pub subvolume: Option<String>,
    pub is_chainload: bool,
    pub is_rescue: bool,
}

impl Contents {
    pub fn parse(text: &str) -> Self {
        let mut contents = Self::default();
        for (key, value) in settings(text) {
            match key.to_ascii_lowercase().as_str() {
                "version" => contents.version = Some(value.to_owned()),
                "machine-id" => contents.machine_id = Some(value.to_ascii_lowercase()),
                "efi" => contents.is_chainload = true,
                "options" => {
                    let subvolume =
                        root_flag(value, "subvol").map(|path| path.trim_matches('/').to_owned());
                    contents.subvolume = subvolume.or(contents.subvolume);
                    contents.is_rescue |= value.split_whitespace().any(is_rescue_option);
                }
                _ => {}
            }
        }
        contents
    }
}

fn is_rescue_option(option: &str) -> bool {
    let target = option
        .strip_prefix("systemd.unit=")
        .and_then(|unit| unit.strip_suffix(".target"));
    matches!(target.unwrap_or(option), "single" | "rescue" | "emergency")
}

/// The `KEY VALUE` lines of an entry or of `loader.conf`.
pub fn settings(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let lines = text
        .split(['\n', '\r'])
        .map(str::trim)
        .filter(|line| !line.starts_with('#'));
    lines
        .filter_map(|line| line.split_once([' ', '\t']))
        .map(|(key, value)| {
            let value = value.trim_start();
            (
                key,
                value
                    .strip_prefix('"')
                    .and_then(|value| value.strip_suffix('"'))
                    .unwrap_or(value),
            )
        })
}

/// A mount option from `rootflags=` on a kernel command line.
pub fn root_flag<'a>(command_line: &'a str, name: &str) -> Option<&'a str> {
    (command_line.split_whitespace())
        .filter_map(|word| word.trim_matches('"').strip_prefix("rootflags="))
        .flat_map(|flags| flags.trim_matches('"').split(','))
        .filter_map(|flag| flag.strip_prefix(name)?.strip_prefix('='))
        .next_back()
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

    #[test]
    fn an_entry_may_be_untidy() {
        let clean =
            Contents::parse("version 7@6.1\noptions ro rootflags=subvol=@/.snapshots/7/snapshot\n");
        let untidy = "\r\n# version 1\r\nVersion\t 7@6.1 \r\noptions rootflags=noatime,subvol=/@/.snapshots/7/snapshot\r\noptions ro";
        assert_eq!(Contents::parse(untidy), clean);
        assert_eq!(
            Entry {
                contents: clean,
                ..Entry::default()
            }
            .snapshot(),
            Some(7)
        );
    }

    #[test]
    fn only_ordinary_boots_of_this_system_stand_in() {
        let entry = |text| Entry {
            contents: Contents::parse(text),
            directory: Some("/efi".into()),
            ..Entry::named("x.conf")
        };
        let ours = entry("machine-id aa");
        assert!(entry("machine-id AA").can_stand_in_for(&ours));
        for other in [
            "machine-id bb",
            "efi /EFI/Microsoft/bootmgfw.efi",
            "options ro systemd.unit=rescue.target",
        ] {
            assert!(!entry(other).can_stand_in_for(&ours), "{other}");
        }
    }
}
