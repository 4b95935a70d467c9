//! A loader that boots the newest system, and cannot be steered.

use std::any::Any;

use healthbox::boot::model::System;
use healthbox::boot::{chooser, deployment};

use super::{Abilities, Install, Loader};

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Fixed(usize);

pub fn variants() -> Vec<Fixed> {
    vec![Fixed(0)]
}

impl Loader for Fixed {
    fn abilities(&self) -> Abilities {
        Abilities {
            can_roll_back: false,
            proves_fallbacks: false,
            survives_panics: false,
            follows_menu: true,
        }
    }

    fn install(&mut self, system: usize, how: Install) -> bool {
        self.0 = system;
        how == Install::Update
    }

    fn boot(&mut self, from_menu: Option<usize>) -> usize {
        from_menu.unwrap_or(self.0)
    }

    fn has_counted(&self) -> bool {
        false
    }

    fn survey(&self, _: Option<&System>) -> (chooser::Detected, deployment::Detected) {
        (
            chooser::Detected::Fixed(chooser::Fixed),
            deployment::Detected::Plain(deployment::Plain),
        )
    }

    fn perform(&mut self, _: &dyn Any) -> Result<(), &'static str> {
        Err("rule 2: changed a loader that cannot be steered")
    }
}
