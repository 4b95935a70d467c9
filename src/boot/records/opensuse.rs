//! The state files of openSUSE's health-checker. GRUB, dracut and others read them too, and
//! keeping them current lets a machine switch to us and back.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::sys::files;

pub const STATE_FILE: &str = "/var/lib/misc/health-check.state";
pub const REBOOTED_FILE: &str = "/var/lib/misc/health-check.rebooted";

#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Subvolume {
    pub id: u64,
    /// From the top level, as in `@/.snapshots/2/snapshot`.
    pub path: String,
}

#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Records {
    pub last_working: Option<Subvolume>,
    /// The one retry has been used.
    pub rebooted: bool,
}

impl Records {
    pub fn read() -> Self {
        Self {
            last_working: files::read_text(STATE_FILE)
                .ok()
                .and_then(|text| parse_state(&text)),
            rebooted: Path::new(REBOOTED_FILE).exists(),
        }
    }
}

/// Others run the file as a shell script. We only read it.
pub fn parse_state(text: &str) -> Option<Subvolume> {
    let value = |name: &str| {
        let mut assignments = text.lines().filter_map(|line| line.trim().split_once('='));
        let (_, value) = assignments.rfind(|(key, _)| key.trim().eq_ignore_ascii_case(name))?;
        shlex::Shlex::new(value).next()
    };
    Some(Subvolume {
        id: value("LAST_WORKING_BTRFS_ID")?.parse().ok()?,
        path: value("LAST_WORKING_SNAPSHOT").unwrap_or_default(),
    })
}

pub fn format_state(working: &Subvolume) -> String {
    let path = shlex::try_quote(&working.path).unwrap_or_default();
    format!(
        "LAST_WORKING_BTRFS_ID={}\nLAST_WORKING_SNAPSHOT={path}\n",
        working.id
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_the_format_that_others_read() {
        let text = "LAST_WORKING_BTRFS_ID=269\nLAST_WORKING_SNAPSHOT=@/.snapshots/2/snapshot\n";
        assert_eq!(format_state(&parse_state(text).unwrap()), text);
        assert_eq!(
            parse_state(&text.replace('\n', "\r\n\r\n").replace("269", "\"269\"")),
            parse_state(text)
        );
    }

    #[test]
    fn a_path_stays_text_for_those_who_source_the_file() {
        let odd = Subvolume {
            id: 1,
            path: "a b; $(reboot)".to_owned(),
        };
        assert!(format_state(&odd).contains("='a b; $(reboot)'\n"));
        assert_eq!(parse_state(&format_state(&odd)), Some(odd));
    }
}
