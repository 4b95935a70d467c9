//! Legacy GRUB on btrfs. System `n` is the subvolume with the ID `n`.

use std::any::Any;

use healthbox::boot::chooser::default_subvolume::{Flag, Root, Step, Subvolumes};
use healthbox::boot::model::System;
use healthbox::boot::records::opensuse::{Records, Subvolume};
use healthbox::boot::{chooser, deployment};

use super::grub_script::{self, Variables};
use super::{Abilities, Install, Loader};

const HOOK: &str = include_str!("../../../early-boot/grub-snapshots");

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct Btrfs {
    /// The kernel command line names the newest subvolume.
    is_named: bool,
    /// The menu has the output of our hook.
    has_hook: bool,
    /// `health_checker_flag`
    flag: String,
    fell_back: bool,
    has_survived: bool,
    newest: usize,
    default: usize,
    booted: usize,
    opensuse: Records,
}

pub fn variants() -> Vec<Btrfs> {
    [(false, false), (false, true), (true, false)]
        .map(|(is_named, has_hook)| Btrfs {
            is_named,
            has_hook,
            ..Btrfs::default()
        })
        .into()
}

impl Btrfs {
    /// Returns the subvolume that the hook boots in place of the default.
    fn run_hook(&mut self) -> Option<usize> {
        let script = HOOK.split("END").nth(1).filter(|_| self.has_hook)?;
        let (flag, mut has_saved) = (self.flag.clone(), false);
        let mut disk = |command: &[&str], variables: &mut Variables| {
            let working = self.opensuse.last_working.as_ref();
            match *command {
                ["-f", "/var/lib/misc/health-check.state"] | ["regexp", ..] => {
                    return working.is_some();
                }
                ["source", _] => {
                    variables.insert(
                        "LAST_WORKING_SNAPSHOT".into(),
                        working.unwrap().path.clone(),
                    );
                }
                ["save_env", "-f", _, name] => {
                    (self.flag, has_saved) = (variables[name].clone(), true)
                }
                ["configfile", "/grub.cfg"] => _ = variables.insert("reloads".into(), "".into()),
                ["unset", name] => _ = variables.remove(name),
                ["-f" | "btrfs-mount-subvol" | "export" | "configfile", ..] => {}
                _ => panic!("GRUB has no command {command:?}"),
            }
            true
        };
        let script = script.trim_start_matches('\'');
        let flag = ("health_checker_flag", flag.as_str());
        let mut variables = grub_script::run(script, &[flag], &mut disk);
        if variables.contains_key("reloads") {
            let exported = [flag, ("health_checker_is_try", "yes")];
            variables = grub_script::run(script, &exported, &mut disk);
        }
        let options = variables.get("extra_cmdline")?;
        assert_eq!(
            options.contains("panic="),
            has_saved,
            "rule 1: an uncounted try may reboot"
        );
        let (_, rest) = options.split_once("rootflags=subvol=/@/.snapshots/")?;
        rest.split('/').next()?.parse().ok()
    }
}

fn subvolume(n: usize) -> Subvolume {
    Subvolume {
        id: n as u64,
        path: format!("@/.snapshots/{n}/snapshot"),
    }
}

impl Loader for Btrfs {
    fn abilities(&self) -> Abilities {
        Abilities {
            can_roll_back: !self.is_named,
            proves_fallbacks: false,
            survives_panics: self.has_hook,
            follows_menu: false,
        }
    }

    fn install(&mut self, system: usize, how: Install) -> bool {
        self.newest = system;
        if how == Install::Update {
            self.default = system;
        }
        matches!(how, Install::Update | Install::Foreign)
    }

    fn boot(&mut self, from_menu: Option<usize>) -> usize {
        let fallback = from_menu.is_none().then(|| self.run_hook()).flatten();
        (self.fell_back, self.has_survived) = (fallback.is_some(), false);
        self.booted = from_menu.or(fallback).unwrap_or(self.default);
        self.booted
    }

    fn has_counted(&self) -> bool {
        false
    }

    fn reset_var(&mut self, image: &Self) {
        self.opensuse.clone_from(&image.opensuse);
    }

    fn survey(&self, _: Option<&System>) -> (chooser::Detected, deployment::Detected) {
        let subvolumes = Subvolumes {
            booted: subvolume(self.booted),
            root: match self.is_named {
                true => Root::Named {
                    is_usual: self.booted == self.default,
                },
                false => Root::Default(self.default as u64),
            },
            existing: (0..=self.newest).map(subvolume).collect(),
            opensuse: self.opensuse.clone(),
            flag: match self.flag.as_str() {
                "armed" => Flag::Armed,
                "tried" => Flag::Tried,
                "spent" => Flag::Spent,
                _ => Flag::Off,
            },
            has_hook: self.has_hook,
            fell_back: self.fell_back,
            has_survived: self.has_survived,
        };
        (
            chooser::Detected::DefaultSubvolume(subvolumes),
            deployment::Detected::Plain(deployment::Plain),
        )
    }

    fn perform(&mut self, step: &dyn Any) -> Result<(), &'static str> {
        match step.downcast_ref().unwrap() {
            Step::SetDefault(_) if self.is_named => {
                return Err("rule 5: set a default that has no say");
            }
            Step::SetDefault(id) => self.default = *id as usize,
            Step::RecordWorking(subvolume) => self.opensuse.last_working = Some(subvolume.clone()),
            Step::SetRebooted(is_set) => self.opensuse.rebooted = *is_set,
            Step::NoteSurvival => self.has_survived = true,
            Step::SetFlag(_) if !self.has_hook => {
                return Err("rule 2: wrote a flag that nothing reads");
            }
            Step::SetFlag(flag) => self.flag = format!("{flag:?}").to_lowercase(),
        }
        Ok(())
    }
}
