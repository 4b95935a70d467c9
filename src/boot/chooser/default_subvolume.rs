//! Legacy GRUB on btrfs, which boots whatever subvolume is the file system's default.

use std::any::Any;
use std::path::Path;
use std::{fmt, fs, io};

use serde::{Deserialize, Serialize};

use super::grub::script;
use super::ordinary::root_flag;
use super::{Chooser, marks};
use crate::boot::model::{
    self, Alternative, ChosenBy, Context, Cover, Imported, Intent, Plan, Protection, Scope,
    Situation, System,
};
use crate::boot::platform::{system, tools};
use crate::boot::records::opensuse::{self, REBOOTED_FILE, Records, STATE_FILE, Subvolume};
use crate::boot::records::state::TOP_LEVEL;
use crate::sys::files::{self, PUBLIC};
use crate::sys::{clock, mounts::Mounts};
use crate::text;

/// GRUB counts the boots that die before a verdict in this variable: see `early-boot/grub-snapshots`.
const FLAG: &str = "health_checker_flag";
const SURVIVED_FILE: &str = "/run/health-checker/survived";
const MENU: &str = "/boot/grub2/grub.cfg";

/// What the flag says.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub enum Flag {
    Off,
    /// Our hook counts from the next boot on.
    Armed,
    /// A boot has begun. openSUSE's own hook says so too.
    Tried,
    /// GRUB boots the last working snapshot.
    Spent,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Subvolumes {
    pub booted: Subvolume,
    pub root: Root,
    pub existing: Vec<Subvolume>,
    pub opensuse: Records,
    pub flag: Flag,
    /// GRUB's menu has our hook.
    pub has_hook: bool,
    /// The hook has booted the last working snapshot in place of the default.
    pub fell_back: bool,
    /// This boot has lived through the checks, and the flag no longer speaks of it.
    pub has_survived: bool,
}

/// What decides the root of the next boot.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub enum Root {
    Default(u64),
    /// The kernel command line names the subvolume, so the default has no say.
    Named {
        is_usual: bool,
    },
}

fn system_of(subvolume: &Subvolume) -> System {
    System::named(if subvolume.path.is_empty() {
        TOP_LEVEL
    } else {
        &subvolume.path
    })
}

impl Chooser for Subvolumes {
    fn describe(&self) -> String {
        match self.root {
            Root::Default(_) => "the default btrfs subvolume boots",
            Root::Named { .. } => "the kernel command line names the subvolume",
        }
        .to_owned()
    }

    fn situation(&self) -> Situation {
        let by_loader = |is_so: bool| {
            if is_so {
                ChosenBy::Loader
            } else {
                ChosenBy::Admin
            }
        };
        let why = "the kernel command line names the subvolume; remove subvol= from rootflags=";
        let fixed = Situation {
            imported: Imported {
                known_good: self
                    .opensuse
                    .last_working
                    .as_ref()
                    .map(|working| system_of(self.with_id(working.id).unwrap_or(working))),
                is_current: true,
                has_retried: self.opensuse.rebooted,
            },
            ..Situation::with_no_alternative(system_of(&self.booted), why)
        };
        let default_id = match self.root {
            Root::Default(id) => id,
            Root::Named { is_usual } => {
                return Situation {
                    chosen_by: by_loader(is_usual),
                    ..fixed
                };
            }
        };
        // Most subvolumes are no system at all, so only a pass can vouch for one.
        let alternative = |other: &Subvolume| Alternative {
            system: system_of(other),
            is_ours: false,
            is_counted: false,
            is_exhausted: other.id == default_id && self.default_is_spent(),
            subvolume: None,
        };
        let others = self
            .existing
            .iter()
            .filter(|other| other.id != self.booted.id);
        let default = self.with_id(default_id).map(system_of);
        let early = match self.has_hook {
            true => Cover::Covered,
            false => Cover::Gap(
                "GRUB's menu lacks our hook, so it counts no tries; run \"transactional-update grub.cfg\"".to_owned(),
            ),
        };
        Situation {
            chosen_by: by_loader(default_id == self.booted.id || self.fell_back),
            others: others.map(alternative).collect(),
            next_boot: default.clone(),
            default,
            protection: Protection {
                goes_back: Scope::System,
                failed_check: Cover::Covered,
                panic: early.clone(),
                broken_initrd: early,
            },
            ..fixed
        }
    }

    fn plan(&self, intent: &Intent, context: &Context) -> Plan {
        let Records {
            last_working,
            rebooted,
        } = &self.opensuse;
        let is_armed = self.has_hook && context.may_reboot;
        // GRUB's fallback lasts only while the flag is spent.
        let stay =
            (self.make_default(&system_of(&self.booted))).filter(|_| self.default_is_spent());
        let steps = match intent {
            Intent::Arrived | Intent::Survived if stay.is_some() => [stay, None],
            Intent::Arrived if !is_armed => [self.set_flag(Flag::Off), None],
            Intent::Arrived if self.fell_back => [self.set_flag(Flag::Armed), None],
            // Not before: a kernel that panics during the checks must use up its tries.
            Intent::Survived if is_armed => [
                self.set_flag(Flag::Armed),
                (!self.has_survived).then_some(Step::NoteSurvival),
            ],
            Intent::Arrived | Intent::Survived => [None, None],
            // What GRUB has counted since were resumes from hibernation.
            Intent::UpdateInstalled if is_armed && self.has_survived => {
                [self.set_flag(Flag::Armed), None]
            }
            Intent::UpdateInstalled if context.may_reboot => [None, None],
            Intent::UpdateInstalled | Intent::Withdraw => [self.set_flag(Flag::Off), None],
            Intent::Passed { .. } => {
                let is_news = self.root == Root::Default(self.booted.id)
                    && last_working.as_ref() != Some(&self.booted);
                [
                    is_news.then(|| Step::RecordWorking(self.booted.clone())),
                    rebooted.then_some(Step::SetRebooted(false)),
                ]
            }
            Intent::Retry => [
                (last_working.is_some() && !rebooted).then_some(Step::SetRebooted(true)),
                None,
            ],
            Intent::Abandon { to, .. } => [self.make_default(to), None],
            Intent::Restore(system) => [
                self.make_default(system),
                rebooted.then_some(Step::SetRebooted(false)),
            ],
            Intent::NoVerdict | Intent::Mark(_) => [None, None],
        };
        model::plan(steps.into_iter().flatten())
    }

    fn is_misled_by_kexec(&self) -> bool {
        false
    }
}

impl Subvolumes {
    fn all(&self) -> impl Iterator<Item = &Subvolume> {
        [&self.booted].into_iter().chain(&self.existing)
    }

    fn with_id(&self, id: u64) -> Option<&Subvolume> {
        self.all().find(|subvolume| subvolume.id == id)
    }

    fn default_is_spent(&self) -> bool {
        self.fell_back && self.flag == Flag::Spent && !self.has_survived
    }

    fn set_flag(&self, flag: Flag) -> Option<Step> {
        (self.flag != flag).then_some(Step::SetFlag(flag))
    }

    fn make_default(&self, system: &System) -> Option<Step> {
        let id = self
            .all()
            .find(|subvolume| system_of(subvolume).is(system))?
            .id;
        matches!(self.root, Root::Default(default) if default != id).then_some(Step::SetDefault(id))
    }
}

/// Whether updates come as new snapshots of the root.
pub fn is_transactional() -> bool {
    let mounts = Mounts::current().unwrap_or_default();
    mounts.at("/").is_some_and(|root| {
        let is_snapshot = (root.subvolume()).is_some_and(|path| path.contains(".snapshots/"));
        is_snapshot && (root.has("ro") || tools::is_installed("transactional-update"))
    })
}

pub fn survey() -> Result<Option<Subvolumes>, String> {
    let unreadable =
        |what: &str, error: io::Error| format!("{what} cannot be read: {}", text::os_error(&error));
    // The root, not /usr: after "transactional-update apply" that is from a newer snapshot.
    let mounts = Mounts::current().map_err(|error| unreadable("the table of mounts", error))?;
    let Some(mount) = mounts.at("/").filter(|root| root.fs_type == "btrfs") else {
        return Ok(None);
    };
    let booted = Subvolume {
        id: (mount.option("subvolid").and_then(|id| id.parse().ok()))
            .ok_or("the root's subvolume is unknown")?,
        path: mount.subvolume().unwrap_or_default().to_owned(),
    };
    let btrfs = |args: &[&str]| tools::ask("btrfs", args).map(|listing| parse_listing(&listing));
    let default_id = || {
        let default = btrfs(&["subvolume", "get-default", "/"])
            .and_then(|mut listed| listed.pop().ok_or(io::Error::other("btrfs names none")));
        default
            .map(|default| default.id)
            .map_err(|error| unreadable("the default subvolume", error))
    };

    let opensuse = Records::read();
    let options = system::kernel_command_line();
    let fell_back = marks::find(&options, marks::FALLBACK) == Some("snapshot");
    let is_named = |flag: &&str| root_flag(&options, flag).is_some();
    let (root, mut existing) = if !fell_back && ["subvol", "subvolid"].iter().any(is_named) {
        let in_fstab = Mounts::configured()
            .unwrap_or_default()
            .at("/")
            .is_some_and(|line| {
                line.subvolume() == mount.subvolume()
                    || line.option("subvolid") == mount.option("subvolid")
            });
        (
            Root::Named {
                is_usual: in_fstab || default_id()? == booted.id,
            },
            Vec::new(),
        )
    } else {
        let root = Root::Default(default_id()?);
        let listing = btrfs(&["subvolume", "list", "-a", "/"]);
        (
            root,
            listing.map_err(|error| unreadable("the list of subvolumes", error))?,
        )
    };
    // The listing leaves the top level out.
    existing.push(Subvolume {
        id: 5,
        path: String::new(),
    });
    let has_hook = files::read_text(MENU).is_ok_and(|menu| menu.contains(marks::FALLBACK));
    Ok(Some(Subvolumes {
        booted,
        root,
        existing,
        opensuse,
        flag: read_flag(),
        has_hook,
        fell_back,
        has_survived: Path::new(SURVIVED_FILE).exists(),
    }))
}

/// Only `grub2-editenv` knows where on btrfs GRUB keeps it.
fn read_flag() -> Flag {
    let list =
        tools::is_installed("grub2-editenv").then(|| tools::ask("grub2-editenv", &["-", "list"]));
    let list = list.and_then(Result::ok).unwrap_or_default();
    match script::variable(&list, FLAG) {
        Some("armed") => Flag::Armed,
        Some("tried" | "1") => Flag::Tried,
        Some("spent") => Flag::Spent,
        _ => Flag::Off,
    }
}

/// Reads the `ID 269 gen 42 top level 258 path @/x` lines of `btrfs subvolume list`.
pub fn parse_listing(listing: &str) -> Vec<Subvolume> {
    let parse = |line: &str| {
        let id = line.strip_prefix("ID ")?.split(' ').next()?.parse().ok()?;
        let path = line.split_once(" path ").map_or("", |(_, path)| path);
        Some(Subvolume {
            id,
            path: path.strip_prefix("<FS_TREE>/").unwrap_or(path).to_owned(),
        })
    };
    listing.lines().filter_map(parse).collect()
}

#[derive(Debug)]
pub enum Step {
    SetDefault(u64),
    RecordWorking(Subvolume),
    SetRebooted(bool),
    SetFlag(Flag),
    NoteSurvival,
}

impl model::Step for Step {
    fn perform(&self) -> io::Result<()> {
        let write = |path: &str, contents: String| {
            files::replace(Path::new(path), contents.as_bytes(), PUBLIC)
        };
        match self {
            Self::SetDefault(id) => set_default(*id),
            Self::RecordWorking(subvolume) => write(STATE_FILE, opensuse::format_state(subvolume)),
            Self::SetRebooted(true) => {
                write(REBOOTED_FILE, text::timestamp(clock::unix_time()) + "\n")
            }
            Self::SetRebooted(false) => files::remove(Path::new(REBOOTED_FILE)),
            Self::NoteSurvival => write(SURVIVED_FILE, String::new()),
            Self::SetFlag(flag) => {
                let value = if *flag == Flag::Armed { "armed" } else { "0" };
                let result = tools::run("grub2-editenv", &["-", "set", &format!("{FLAG}={value}")]);
                // It complains of the read-only grubenv, even when it has written the flag's block.
                result.or_else(|error| {
                    if read_flag() == *flag {
                        Ok(())
                    } else {
                        Err(error)
                    }
                })
            }
        }
    }

    fn as_any(&self) -> &dyn Any {
        self
    }

    fn is_routine(&self) -> bool {
        !matches!(self, Self::SetDefault(_) | Self::RecordWorking(_))
    }
}

/// This needs a writable mount, which a transactional system's root is not.
fn set_default(id: u64) -> io::Result<()> {
    let point = Mounts::current()?
        .at("/.snapshots")
        .map_or("/", |_| "/.snapshots");
    tools::make_writable(Path::new(point))?;
    tools::run(
        "btrfs",
        &["subvolume", "set-default", &id.to_string(), point],
    )?;
    Ok(nix::unistd::syncfs(fs::File::open(point)?)?)
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::SetDefault(id) => write!(f, "make subvolume {id} the default"),
            Self::RecordWorking(subvolume) => {
                write!(f, "record {} in {STATE_FILE}", system_of(subvolume).name)
            }
            Self::SetRebooted(true) => write!(f, "create {REBOOTED_FILE}"),
            Self::SetRebooted(false) => write!(f, "remove {REBOOTED_FILE}"),
            Self::NoteSurvival => write!(f, "create {SURVIVED_FILE}"),
            Self::SetFlag(_) => write!(f, "reset GRUB's {FLAG}"),
        }
    }
}
