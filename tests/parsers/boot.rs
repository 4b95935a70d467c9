//! The parsers of what the boot check reads from the machine.

use healthbox::boot::chooser::bls::efi;
use healthbox::boot::chooser::bls::entry::Entry;
use healthbox::boot::chooser::bls::entry_file::Contents;
use healthbox::boot::chooser::default_subvolume;
use healthbox::boot::chooser::ordinary::Payload;
use healthbox::boot::model::{Mark, Situation, System};
use healthbox::boot::records::opensuse;
use healthbox::boot::records::state::State;
use healthbox::boot::recovery::{Facts, Policy, Storage};
use healthbox::stored;
use healthbox::sys::mounts::Mounts;
use healthbox::text;

use super::Parser;

pub const PARSERS: &[Parser] = &[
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
    let (entry, contents) = (Entry::named(&text), Contents::parse(&text));
    assert_eq!(contents, Contents::parse(&text.replace('\n', "\r\n")));

    // Nothing stands in for a system by asking for more than that does.
    let with = |options: String| Payload {
        options,
        has_kernel: true,
        ..Payload::default()
    };
    let special = with(format!("{} asked-for-by-nobody-else", contents.options));
    assert!(!special.can_stand_in_for(&with(contents.options)));

    // Marking an entry bad never turns it into another one.
    let marked = Entry::named(&entry.name_with(Entry::named("x+0-3").counter));
    assert_eq!((&marked.id, marked.is_exhausted()), (&entry.id, true));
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
    let Ok(state) = stored::decode::<State>(&text) else {
        return;
    };
    assert_eq!(
        stored::decode::<State>(&stored::encode(&state)).unwrap(),
        state
    );
    let _ = state.boots.story();

    // No memory buys a reboot beyond the limit.
    let policy = Policy {
        max_reboots: 2,
        tries: None,
        last_resort: None,
        veto: None,
        veto_is_for_this_boot: false,
        unit_is_enabled: true,
    };
    let facts = Facts {
        boot: &Situation {
            mark: Mark::Absent,
            ..Situation::with_no_alternative(System::named("new"), "")
        },
        memory: &state.memory,
        storage: Storage::Proven,
        policy: &policy,
        update_is_next: false,
    };
    assert!(state.memory.episode.reboots < 2 || !facts.decide().reboots());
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
    assert!(default_subvolume::parse_listing(&text).len() <= text.lines().count());
}
