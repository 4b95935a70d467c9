//! What must hold of each parser, whatever the input. Shared by the quick test and the fuzzer.

use healthbox::boot::config::Config;
use healthbox::boot::loader::entry::{Contents, Entry};
use healthbox::boot::loader::survey::efi;
use healthbox::boot::loader::{Kind, Loader, grub, opensuse};
use healthbox::boot::records::format;
use healthbox::boot::records::state::State;
use healthbox::boot::recovery::{Decision, Policy, Recovery};
use healthbox::notify::receive;
use healthbox::sys::mounts::Mounts;
use healthbox::{duration, text};

pub struct Parser {
    pub name: &'static str,
    pub check: fn(&[u8]),
    /// Valid inputs, to mutate.
    pub samples: &'static [&'static str],
}

pub const PARSERS: &[Parser] = &[
    Parser {
        name: "notify",
        check: notify,
        samples: &[
            "READY=1\nSTATUS=ok\nMAINPID=12\n",
            "RELOADING=1\rMONOTONIC_USEC=5",
            "WATCHDOG=trigger\nWATCHDOG_USEC=0\nEXTEND_TIMEOUT_USEC=9",
            "BARRIER=1",
        ],
    },
    Parser {
        name: "efi",
        check: efi_variable,
        samples: &["\x07\0\0\0a\0+\x003\0\0\0b\0.\0e\0f\0i\0\0\0"],
    },
    Parser {
        name: "entry",
        check: entry,
        samples: &[
            "Os-6.1+2-1.conf",
            "\\EFI\\Linux\\é+0-03.efi@p",
            "version 1\nmachine-id aa\noptions single rootflags=subvol=@/.snapshots/7/snapshot\nefi \"/x\"",
        ],
    },
    Parser {
        name: "config",
        check: config,
        samples: &[
            "[Boot]\nMaxReboots=3\nLastResort=stop\nMetricsFile=/m\nOnFailure=a \\\n# c\n b\n",
            "[Check a]\nCommand=x ; y\nWait=1min 5s\nRequired=no\nEnabled=yes\nTimeout=2",
            "[Check b]\nProbe=http://u:p@[::1]:80/p?q --status 200-204,401 --header 'A: b' --contains ok --wait=2",
        ],
    },
    Parser {
        name: "duration",
        check: span,
        samples: &["1min 30.5s", "2 hours 3ms 4µs", "infinity"],
    },
    Parser {
        name: "state",
        check: state,
        samples: &[
            include_str!("../checker/fixtures/state-1.json"),
            "LAST_WORKING_BTRFS_ID=269\nLAST_WORKING_SNAPSHOT='@/a b'\n",
        ],
    },
    Parser {
        name: "mounts",
        check: mounts,
        samples: &[
            "UUID=1 /a\\040b btrfs subvol=@,ro 0 0\n# c",
            "1 0 0:1 / /a\\134 rw shared:1 - btrfs /dev/a rw,subvol=/@",
            "ID 5 gen 1 top level 2 path <FS_TREE>/@",
        ],
    },
];

fn notify(input: &[u8]) {
    let parsed = receive::parse(input, 0);
    let has_inner_nul = input
        .split_last()
        .is_some_and(|(_, rest)| rest.contains(&0));
    assert!(parsed.is_err() || (input.len() <= 4096 && !has_inner_nul));
    let _ = receive::parse(input, 1);

    // Whatever a status holds, it stays one assignment that systemd takes.
    let status = format!("STATUS={}", text::one_line(&text::decode(input), 1000));
    assert_eq!(receive::lines(status.as_bytes()).count(), 1);
    assert!(receive::parse(status.as_bytes(), 0).is_ok());
}

fn efi_variable(input: &[u8]) {
    let strings = efi::decode(input);
    let units = strings
        .iter()
        .flat_map(|string| string.encode_utf16().chain([0]));
    let encoded: Vec<_> = [0; 4]
        .into_iter()
        .chain(units.flat_map(u16::to_le_bytes))
        .collect();
    assert_eq!(efi::decode(&encoded), strings);
}

fn entry(input: &[u8]) {
    let text = text::decode(input);
    let mut entry = Entry::named(&text);
    entry.contents = Contents::parse(&text);
    assert_eq!(entry.contents, Contents::parse(&text.replace('\n', "\r\n")));
    let _ = (entry.snapshot(), entry.can_stand_in_for(&entry));

    // Marking an entry bad never turns it into another one.
    let marked = Entry::named(&entry.name_with(Entry::named("x+0-3").counter));
    assert_eq!((&marked.id, marked.is_exhausted()), (&entry.id, true));
}

fn config(input: &[u8]) {
    let text = text::decode(input);
    // These name files, and a fuzzer would soon have us read a terminal.
    if ["@/", "cert", "key"].iter().any(|word| text.contains(word)) {
        return;
    }
    let read = |text: String| Config::from_files([("f".into(), Ok(text))]);
    let (unix, windows) = (read(text.clone()), read(text.replace('\n', "\r\n")));
    assert!(
        unix.mistakes
            .iter()
            .chain(&unix.warnings)
            .all(|message| message.starts_with("f:"))
    );
    assert_eq!(
        (&unix.boot, &unix.mistakes),
        (&windows.boot, &windows.mistakes)
    );
    assert!(unix.checks.keys().eq(windows.checks.keys()));
}

fn span(input: &[u8]) {
    if let Ok(span) = duration::parse(&text::decode(input)) {
        assert!(span <= duration::FOREVER);
        assert_eq!(duration::parse(&duration::format(span)), Ok(span));
    }
}

fn state(input: &[u8]) {
    let text = text::decode(input);
    if let Some(working) =
        opensuse::parse_state(&text).filter(|working| !working.path.contains(['\0', '\n']))
    {
        assert_eq!(
            opensuse::parse_state(&opensuse::format_state(&working)),
            Some(working)
        );
    }
    let Ok(state) = format::decode::<State>(&text) else {
        return;
    };
    assert_eq!(
        format::decode::<State>(&format::encode(&state)).unwrap(),
        state
    );
    let _ = state.boots.story();

    // No memory buys a reboot beyond the limit.
    let is_spent = state.memory.episode.reboots >= 2 && state.memory.episode.ended_with.is_none();
    let loader = Loader {
        kind: Kind::Plain,
        opensuse: Default::default(),
        stale: false,
    };
    let decision = Recovery::new(loader, state.memory, true).decide(&Policy {
        max_reboots: 2,
        last_resort: None,
        veto: None,
    });
    assert!(
        !is_spent
            || matches!(
                decision,
                Decision::Report { .. } | Decision::LastResort { .. }
            )
    );
}

fn mounts(input: &[u8]) {
    let text = text::decode(input);
    assert_eq!(
        Mounts::parse_fstab(&text),
        Mounts::parse_fstab(&text.replace('\n', "\r\n\r\n"))
    );
    let mounts = Mounts::parse_mountinfo(input);
    for mount in &mounts.0 {
        let _ = mount.subvolume();
        assert!(mounts.at(&mount.point).is_some());
    }
    assert!(grub::parse_listing(&text).len() <= text.lines().count());
}
