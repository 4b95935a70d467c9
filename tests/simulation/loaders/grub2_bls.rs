//! openSUSE's grub2-bls.

use super::bls::{Bls, Dialect, Pin};

/// Only the selected entry's name has the counter, and an exhausted default still boots.
const VERSION_2_14: Dialect = Dialect {
    name: "GRUB 2.14",
    counter_in_menu: false,
    counter_in_selected: true,
    suffix: "",
    skips_exhausted: false,
    stray_one_shot_boots_top: true,
};

const VERSION_2_12: Dialect = Dialect {
    name: "GRUB2 2.12",
    counter_in_menu: true,
    suffix: ".conf",
    skips_exhausted: true,
    ..VERSION_2_14
};

pub fn variants() -> Vec<Bls> {
    let pins = [Pin::None, Pin::SdbootutilFile, Pin::SdbootutilVariable];
    [
        Bls::each(&VERSION_2_14, &pins),
        Bls::each(&VERSION_2_12, &pins[..2]),
    ]
    .concat()
}
