//! GRUB with a menu of kernels. It runs the script that the product has written.

use std::any::Any;
use std::rc::Rc;
use std::time::SystemTime;

use healthbox::boot::chooser::grub::files::{Files, SOURCE_LINE};
use healthbox::boot::chooser::grub::script::{Commands, empty_counter};
use healthbox::boot::chooser::grub::{Entry, Menu, Record, Step};
use healthbox::boot::model::System;
use healthbox::boot::{chooser, deployment};

use super::grub_script::{self, Variables};
use super::{Abilities, Install, Loader};

/// Where `save_env` can write.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
enum Writes {
    #[default]
    Files,
    /// btrfs, with a block that Linux does not show as a file.
    Block,
    Nowhere,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
struct Kernel {
    system: usize,
    name: String,
    is_foreign: bool,
}

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct Grub {
    /// Each update then sets `saved_entry`. Otherwise the default is the top of the menu.
    uses_blscfg: bool,
    writes: Writes,
    /// The newest first.
    kernels: Vec<Kernel>,
    is_sourced: bool,
    script: Option<Rc<str>>,
    menu_is_newer: bool,
    has_counter_file: bool,
    /// As `NAME=VALUE`.
    saved: String,
    booted: usize,
    options: String,
    has_saved: bool,
}

pub fn variants() -> Vec<Grub> {
    use Writes::*;
    let variants = [
        (false, Files),
        (false, Block),
        (false, Nowhere),
        (true, Files),
        (true, Nowhere),
    ];
    let new = |(uses_blscfg, writes)| Grub {
        uses_blscfg,
        writes,
        ..Grub::default()
    };
    variants.map(new).into()
}

impl Kernel {
    fn as_system(&self) -> System {
        System {
            name: self.name.clone(),
            fingerprint: Some(self.system.to_string()),
        }
    }
}

impl Grub {
    fn default_kernel(&self) -> &Kernel {
        self.kernels
            .iter()
            .find(|kernel| !kernel.is_foreign)
            .unwrap()
    }

    fn default_value(&self) -> &str {
        if self.uses_blscfg {
            &self.default_kernel().name
        } else {
            "0"
        }
    }

    /// As GRUB does, it takes the top entry for a name that matches none.
    fn named(&self, name: &str) -> usize {
        let kernel = self.kernels.iter().find(|kernel| kernel.name == name);
        kernel.unwrap_or(self.default_kernel()).system
    }

    fn run_script(&mut self) -> usize {
        let script = self.script.clone().filter(|_| self.is_sourced);
        let (default, mut loaded) = (self.default_value().to_owned(), None);
        let block = if self.writes == Writes::Block {
            "512+1"
        } else {
            ""
        };
        let mut disk = |command: &[&str], variables: &mut Variables| {
            let exists = self.has_counter_file || self.writes == Writes::Block;
            match *command {
                [_, "-nt", _] => return self.menu_is_newer,
                ["load_env", "-f", ..] if !exists => return false,
                ["load_env", "-f", ..] => {
                    variables.extend(
                        self.saved
                            .split_once('=')
                            .map(|(a, b)| (a.into(), b.into())),
                    );
                }
                ["save_env", "-f", ..] if !exists || self.writes == Writes::Nowhere => {
                    return false;
                }
                ["save_env", "-f", _, name] => {
                    (self.saved, self.has_saved) = (format!("{name}={}", variables[name]), true);
                }
                ["linux", name, ref options @ ..] => {
                    (loaded, self.options) = (Some(self.named(name)), options.join(" "));
                }
                _ => panic!("GRUB has no command {command:?}"),
            }
            true
        };
        let variables = [("default", default.as_str()), ("env_block", block)];
        let variables = grub_script::run(script.as_deref().unwrap_or(""), &variables, &mut disk);
        loaded.unwrap_or_else(|| self.named(&variables["default"]))
    }

    fn files(&self) -> Files {
        let saved = if self.writes == Writes::Files {
            &self.saved
        } else {
            ""
        };
        let counter = format!("{:#<1024}", format!("# GRUB Environment Block\n{saved}\n"));
        assert_eq!(counter.len(), empty_counter().len());
        Files {
            reads_custom: true,
            custom: self.is_sourced.then(|| SOURCE_LINE.to_owned()),
            script: self.script.as_deref().map(str::to_owned),
            record: (self.script.as_deref().and_then(Record::parse)).unwrap_or_default(),
            counter: self.has_counter_file.then_some(counter),
            sources: vec!["grub.cfg".to_owned()],
            changed_since: self.menu_is_newer.then_some(SystemTime::UNIX_EPOCH),
            ..Files::default()
        }
    }
}

impl Loader for Grub {
    fn abilities(&self) -> Abilities {
        Abilities {
            can_roll_back: true,
            proves_fallbacks: true,
            survives_panics: self.writes != Writes::Nowhere,
            follows_menu: false,
        }
    }

    fn install(&mut self, system: usize, how: Install) -> bool {
        let name = match how {
            Install::Update | Install::Foreign => format!("k{system}"),
            Install::InPlace => {
                std::mem::replace(&mut self.kernels[0].name, format!("old{system}"))
            }
            _ => return false,
        };
        let is_foreign = how == Install::Foreign;
        self.kernels.insert(
            0,
            Kernel {
                system,
                name,
                is_foreign,
            },
        );
        self.menu_is_newer = true;
        true
    }

    fn boot(&mut self, from_menu: Option<usize>) -> usize {
        (self.options, self.has_saved) = (String::new(), false);
        // Boots have no IDs here, as those would make every state a new one.
        self.script =
            (self.script.take()).map(|text| text.replace("this-boot", "past-boot").into());
        self.booted = from_menu.unwrap_or_else(|| self.run_script());
        assert_eq!(
            self.options.contains("panic="),
            self.has_saved,
            "rule 1: an uncounted try may reboot"
        );
        self.booted
    }

    fn has_counted(&self) -> bool {
        self.has_saved
    }

    fn survey(&self, _: Option<&System>) -> (chooser::Detected, deployment::Detected) {
        let entry = |kernel: &Kernel| Entry {
            system: kernel.as_system(),
            path: kernel.name.clone(),
            commands: Commands {
                lines: vec![format!("linux {} ro", kernel.name)],
                ..Commands::default()
            },
            is_ours: !kernel.is_foreign,
            version: None,
        };
        let booted = self
            .kernels
            .iter()
            .find(|kernel| kernel.system == self.booted);
        let menu = Menu {
            uses_blscfg: self.uses_blscfg,
            entries: self.kernels.iter().map(entry).collect(),
            default: Some(self.default_kernel().as_system()),
            default_value: self.default_value().to_owned(),
            booted: booted.unwrap().as_system(),
            boot_id: "this-boot".to_owned(),
            command_line: self.options.clone(),
            tries: 3,
            unwritable: (self.writes == Writes::Nowhere).then(|| "LVM".to_owned()),
            counts_in_block: self.writes == Writes::Block,
            files: self.files(),
            ..Menu::default()
        };
        (
            chooser::Detected::Grub(Box::new(menu)),
            deployment::Detected::Plain(deployment::Plain),
        )
    }

    fn perform(&mut self, step: &dyn Any) -> Result<(), &'static str> {
        let set_counter_file = |grub: &mut Self, exists| {
            grub.has_counter_file = exists;
            if grub.writes == Writes::Files {
                grub.saved.clear();
            }
        };
        match step.downcast_ref().unwrap() {
            Step::WriteScript { text, .. } => {
                (self.script, self.menu_is_newer) = (Some(text.as_str().into()), false);
            }
            Step::SetSourced(_, is_sourced) => self.is_sourced = *is_sourced,
            Step::ResetCounter(_) => set_counter_file(self, true),
            Step::Remove(path) if path.ends_with("health-checker.cfg") => self.script = None,
            Step::Remove(_) => set_counter_file(self, false),
            Step::SetAptSettings(_) | Step::Unmark(_) => {
                return Err("rule 2: changed a file that is not there");
            }
        }
        Ok(())
    }
}
