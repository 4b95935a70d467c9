//! The menu entries that GRUB's `blscfg` command makes of `loader/entries`.

use super::config::Item;
use super::script::{self, Commands};
use crate::boot::chooser::bls::entry_file::settings;

/// What GRUB runs for an entry file. Like `blscfg`, it leaves variables for GRUB to expand.
fn commands(text: &str) -> Commands {
    let all = |name: &str| {
        let values = settings(text).filter(|(key, _)| *key == name);
        Vec::from_iter(values.map(|(_, value)| value)).join(" ")
    };
    let arguments = [
        ("linux", format!("{} {}", all("linux"), all("options"))),
        ("initrd", all("initrd")),
        ("devicetree", all("devicetree")),
    ];
    let given = arguments.iter().filter(|(key, _)| !all(key).is_empty());
    let lines = given.map(|(command, arguments)| format!("{command} {}", arguments.trim_end()));
    let is_unrestricted = all("grub_arg").contains("--unrestricted");
    Commands {
        title: all("title"),
        access: script::access(is_unrestricted, Some(&all("grub_users"))),
        lines: ["insmod gzio".to_owned()]
            .into_iter()
            .chain(lines)
            .collect(),
    }
}

/// The menu for files given as name and text: the highest version first. `config` is `grub.cfg`.
pub fn items(files: &[(String, String)], config: &str) -> Vec<Item> {
    let preamble = [
        ("set save_default=true", "savedefault"),
        ("function load_video", "load_video"),
        ("function load_video", "set gfxpayload=keep"),
    ];
    let preamble = preamble.iter().filter(|(sign, _)| config.contains(sign));
    let item = |(name, text): &(String, String)| {
        let mut commands = commands(text);
        (commands.lines).splice(..0, preamble.clone().map(|(_, line)| (*line).to_owned()));
        Item {
            id: name.strip_suffix(".conf").unwrap_or(name).to_owned(),
            commands,
            items: None,
        }
    };
    let mut items = Vec::from_iter(files.iter().map(item));
    items.sort_by(|a, b| uapi_version::strverscmp(&b.id, &a.id));
    items
}
