//! systemd-boot.

use super::bls::{Bls, Dialect, Pin};

/// Before 257.10, and 258.0: a name includes its counter, so a pin is lost at the first try.
const EARLY: Dialect = Dialect {
    name: "systemd-boot 252",
    counter_in_menu: true,
    counter_in_selected: true,
    suffix: ".conf",
    skips_exhausted: false,
    stray_one_shot_boots_top: false,
};

/// Pins and one-shots boot an exhausted entry. From 260 there is a preferred entry, which does not.
const CURRENT: Dialect = Dialect {
    name: "systemd-boot 260",
    counter_in_menu: false,
    counter_in_selected: false,
    ..EARLY
};

pub fn variants() -> Vec<Bls> {
    use Pin::*;
    let current = [
        None,
        Variable,
        File,
        Both,
        Preferred,
        Saved,
        SdbootutilVariable,
        SdbootutilFile,
    ];
    let early = [None, Variable, File, FileGlob];
    [Bls::each(&CURRENT, &current), Bls::each(&EARLY, &early)].concat()
}
