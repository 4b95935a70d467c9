//! The proof that an entry which has never passed is this installation, booted the ordinary way.
//!
//! Any option may ask for something special, so there is no list of those that do. The entry
//! must ask for nothing that the running one does not.

use serde::{Deserialize, Serialize};

/// What an entry would boot.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Payload {
    pub machine_id: Option<String>,
    pub options: String,
    pub has_kernel: bool,
    pub has_initrd: bool,
    /// The running root has modules for its version. It has none for a rescue image.
    pub has_modules: bool,
}

impl Payload {
    /// It has the same machine ID or, for want of one, the same root.
    pub fn is_same_installation(&self, running: &Self) -> bool {
        let same_machine = self
            .machine_id()
            .zip(running.machine_id())
            .map(|(a, b)| a.eq_ignore_ascii_case(b));
        let root = last_value(&self.options, "root");
        let same_root =
            root.is_some() && snapshots_of(self.subvolume()) == snapshots_of(running.subvolume());
        self.has_kernel
            && same_machine.unwrap_or(same_root)
            && root == last_value(&running.options, "root")
    }

    pub fn can_stand_in_for(&self, running: &Self) -> bool {
        let shares_modules = running.has_modules && self.subvolume() == running.subvolume();
        let usual: Vec<_> = requests(&running.options).collect();
        self.is_same_installation(running)
            && (self.has_initrd || !running.has_initrd)
            && (self.has_modules || !shares_modules)
            && requests(&self.options).all(|request| usual.contains(&request))
    }

    pub fn subvolume(&self) -> Option<&str> {
        Some(root_flag(&self.options, "subvol")?.trim_matches('/'))
    }

    fn machine_id(&self) -> Option<&str> {
        (self.machine_id.as_deref()).or_else(|| last_value(&self.options, "systemd.machine_id"))
    }
}

/// The options, less those that only name the system's own files.
fn requests(options: &str) -> impl Iterator<Item = &str> {
    let is_ours = |word: &&str| {
        ["BOOT_IMAGE=", "initrd=", "rootflags="]
            .iter()
            .any(|key| word.starts_with(key))
    };
    let flags = root_flags(options).filter(|flag| !flag.starts_with("subvol="));
    words(options)
        .filter(move |word| !is_ours(word))
        .chain(flags)
}

/// The same for a root and all its snapshots, and different for another system on that btrfs.
fn snapshots_of(subvolume: Option<&str>) -> Option<&str> {
    let path = subvolume?;
    Some(
        path.rsplit_once(".snapshots/")
            .map_or(path, |(parent, _)| parent.trim_end_matches('/')),
    )
}

fn words(options: &str) -> impl DoubleEndedIterator<Item = &str> {
    options
        .split_whitespace()
        .map(|word| word.trim_matches('"'))
}

fn root_flags(options: &str) -> impl DoubleEndedIterator<Item = &str> {
    words(options)
        .filter_map(|word| word.strip_prefix("rootflags="))
        .flat_map(|flags| flags.trim_matches('"').split(','))
}

fn value_of<'a>(word: &'a str, name: &str) -> Option<&'a str> {
    word.strip_prefix(name)?.strip_prefix('=')
}

/// An option's value on a kernel command line.
pub fn last_value<'a>(options: &'a str, name: &str) -> Option<&'a str> {
    words(options).rev().find_map(|word| value_of(word, name))
}

/// A mount option from `rootflags=` on a kernel command line.
pub fn root_flag<'a>(options: &'a str, name: &str) -> Option<&'a str> {
    root_flags(options)
        .rev()
        .find_map(|flag| value_of(flag, name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn linux(options: &str) -> Payload {
        Payload {
            machine_id: None,
            options: options.to_owned(),
            has_kernel: true,
            has_initrd: true,
            has_modules: true,
        }
    }

    #[test]
    fn only_an_ordinary_boot_of_this_installation_stands_in() {
        let running =
            linux("root=UUID=1 ro quiet rootflags=noatime,subvol=@/.snapshots/7/snapshot");
        let older = "root=UUID=1 ro rootflags=subvol=/@/.snapshots/3/snapshot";
        assert!(linux(older).can_stand_in_for(&running));
        for foreign in [
            linux(&older.replace("UUID=1", "UUID=2")),
            linux(&older.replace("@/", "@fedora/")),
            linux(&format!("{older} init=/bin/bash")),
            linux(&format!("{older} 1")),
            linux(&format!("{older},degraded")),
            linux("inst.stage2=hd:LABEL=Installer"),
            linux(""),
            Payload {
                has_kernel: false,
                ..linux(older)
            },
            Payload {
                has_initrd: false,
                ..linux(older)
            },
            Payload {
                has_modules: false,
                ..running.clone()
            },
        ] {
            assert!(!foreign.can_stand_in_for(&running), "{foreign:?}");
        }
    }

    #[test]
    fn without_a_root_option_it_takes_the_machine_id() {
        let of = |id: &str| Payload {
            machine_id: Some(id.to_owned()),
            ..linux("rw")
        };
        assert!(of("AA").can_stand_in_for(&of("aa")));
        assert!(!of("bb").can_stand_in_for(&of("aa")));
        assert!(!linux("rw").can_stand_in_for(&of("aa")));
    }
}
