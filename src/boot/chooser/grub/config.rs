//! The menu and the default that a generated `grub.cfg` defines.
//!
//! This reads the layout that grub-mkconfig writes, one command a line. It is no interpreter, so
//! our script checks at boot that the default is the one that was read here.

use serde::{Deserialize, Serialize};

use super::script::{self, Commands};

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Item {
    pub id: String,
    pub commands: Commands,
    /// The items of a submenu.
    pub items: Option<Vec<Item>>,
}

#[derive(Debug, Default)]
pub struct Config {
    pub items: Vec<Item>,
    /// What `default` is set to when no one-shot is pending. It may name variables.
    pub default: String,
    pub reads_custom: bool,
    pub uses_blscfg: bool,
    /// From here on, the numbers depend on conditions that only GRUB can test.
    first_unsure: Option<usize>,
}

impl Config {
    /// `bls_entries` go where the `blscfg` command stands.
    pub fn parse(text: &str, bls_entries: &[Item]) -> Self {
        let mut config = Self::default();
        let mut lines = text.lines().map(str::trim);
        let mut branches = Branches::default();
        while let Some(line) = lines.next() {
            let words = shlex::split(line).unwrap_or_default();
            let words = Vec::from_iter(words.iter().map(String::as_str));
            config.reads_custom |= words.contains(&"source") && line.contains("/custom.cfg");
            match words[..] {
                [] => {}
                ["blscfg", ..] => {
                    config.uses_blscfg = true;
                    config.items.extend_from_slice(bls_entries);
                }
                ["set", assignment] | [assignment] if assignment.starts_with("default=") => {
                    if matches!(branches.0[..], [] | [true]) {
                        config.default = assignment["default=".len()..].to_owned();
                    }
                }
                // An item behind a condition is for another case, as is SUSE's help on snapshots.
                ["menuentry" | "submenu", ..] | [.., "{"] => {
                    let item = item(line, &mut lines);
                    if branches.0.is_empty() {
                        config.items.extend(item);
                    } else if item.is_some() && !config.items.is_empty() {
                        config.first_unsure.get_or_insert(config.items.len());
                    }
                }
                _ => branches.follow(line),
            }
        }
        config
    }

    /// The entry that GRUB boots for a value of `default`, if that can be told.
    pub fn select(&self, default: &str) -> Option<&Item> {
        let number = default.split('>').next()?.parse::<usize>().ok();
        let is_unsure = number
            .zip(self.first_unsure)
            .is_some_and(|(number, first)| number >= first);
        resolve(&self.items, default).filter(|_| !is_unsure)
    }
}

/// For each open `if`, whether its `else` has begun.
#[derive(Default)]
struct Branches(Vec<bool>);

impl Branches {
    fn follow(&mut self, line: &str) {
        for word in line.split(';').flat_map(leading_keywords) {
            match (word, self.0.last_mut()) {
                ("if", _) => self.0.push(false),
                ("else", Some(is_else)) => *is_else = true,
                ("fi", _) => _ = self.0.pop(),
                _ => {}
            }
        }
    }
}

fn leading_keywords(command: &str) -> impl Iterator<Item = &str> {
    (command.split_whitespace()).take_while(|word| ["if", "then", "else", "fi"].contains(word))
}

/// Reads the block that `line` opens, if any, and returns it if it belongs in a menu.
fn item(line: &str, lines: &mut dyn Iterator<Item = &str>) -> Option<Item> {
    let words = shlex::split(line)?;
    let mut body = Vec::new();
    let mut depth = usize::from(words.last()? == "{");
    while depth > 0 {
        let line = lines.next()?;
        depth += usize::from(line.ends_with('{') && !line.starts_with('#'));
        depth -= usize::from(line == "}");
        if depth > 0 && !line.is_empty() {
            body.push(line);
        }
    }

    let items = match words[0].as_str() {
        "menuentry" => None,
        "submenu" => Some(Config::parse(&std::mem::take(&mut body).join("\n"), &[]).items),
        _ => return None,
    };
    let option = |names: &[&str]| {
        let is_it = |pair: &&[String]| names.contains(&pair[0].as_str());
        Some(words.windows(2).find(is_it)?[1].clone())
    };
    let title = words.get(1)?.clone();
    let is_unrestricted = words.iter().any(|word| word == "--unrestricted");
    Some(Item {
        id: option(&["--id", "$menuentry_id_option"]).unwrap_or_else(|| title.clone()),
        commands: Commands {
            title,
            access: script::access(is_unrestricted, option(&["--users"]).as_deref()),
            lines: body.into_iter().map(str::to_owned).collect(),
        },
        items,
    })
}

/// The entry that GRUB boots for a value of `default`, such as `1>2`. It takes a number, an ID or
/// a title for each level, and the first item for one that matches nothing.
pub fn resolve<'a>(items: &'a [Item], default: &str) -> Option<&'a Item> {
    let (name, rest) = default.split_once('>').unwrap_or((default, ""));
    let by_number = name.parse().ok().and_then(|index: usize| items.get(index));
    let by_name = || (items.iter()).find(|item| item.id == name || item.commands.title == name);
    let item = by_number.or_else(by_name).or(items.first())?;
    match &item.items {
        None => Some(item),
        // GRUB waits in the submenu.
        Some(_) if rest.is_empty() => None,
        Some(items) => resolve(items, rest),
    }
}

/// Every entry, with the value of `default` that selects it.
pub fn entries(items: &[Item]) -> Vec<(String, &Item)> {
    let mut found = Vec::new();
    for item in items {
        match &item.items {
            None => found.push((item.id.clone(), item)),
            Some(items) => {
                let nest = |(path, entry)| (format!("{}>{path}", item.id), entry);
                found.extend(entries(items).into_iter().map(nest));
            }
        }
    }
    found
}

/// Replaces `$name` and `${name}` where `value` knows the name, and leaves the others.
pub fn expand<'a>(text: &str, value: impl Fn(&str) -> Option<&'a str>) -> String {
    let mut parts = text.split('$');
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let is_end = |c: char| !c.is_ascii_alphanumeric() && c != '_';
        let braced = part.strip_prefix('{').and_then(|part| part.split_once('}'));
        let (name, rest) = braced.unwrap_or(part.split_at(part.find(is_end).unwrap_or(part.len())));
        match value(name) {
            Some(value) => expanded.extend([value, rest]),
            None => expanded.extend(["$", part]),
        }
    }
    expanded
}
