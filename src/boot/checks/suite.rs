//! Which checks this machine has, with the admin's settings applied.

use std::collections::BTreeSet;

use super::grade::Standing;
use super::item::{Item, Origin};
use super::{Context, plugins, proven, stock};
use crate::boot::config::{CheckSettings, Config};
use crate::config;

pub struct Suite {
    pub items: Vec<Item>,
    pub mistakes: Vec<String>,
    /// A message for each section that names no check. It may have been meant to turn one off.
    pub unmatched: Vec<String>,
    /// Fingerprints of the sections that name a script.
    pub matched: Vec<String>,
}

impl Suite {
    pub fn gather(config: &Config, context: &Context) -> Self {
        let mut mistakes = config.mistakes.clone();
        let mut items = plugins::find(context.plugin_dir, &mut mistakes);
        items.extend(stock::applicable(context.in_unit));

        let mut unclaimed: BTreeSet<_> = config.checks.keys().cloned().collect();
        let mut matched = Vec::new();
        items.retain_mut(|item| {
            let sections = item.sections(config);
            for settings in &sections {
                unclaimed.remove(&settings.name.to_lowercase());
                matched.extend(item.script().map(|_| proven::section(&settings.name)));
            }
            let is_wanted = !is_disabled_for_greenboot(item, config)
                && !sections.iter().any(|settings| settings.disabled);
            if is_wanted {
                apply(item, &sections);
            }
            is_wanted
        });
        let mut unmatched = Vec::new();
        for settings in unclaimed.iter().map(|key| &config.checks[key]) {
            let CheckSettings { name, origin, .. } = settings;
            if settings.definition.is_some() || settings.has_mistake {
                let mut item = Item::declared(name, settings.definition.as_ref());
                item.adjust(settings);
                items.extend((!settings.disabled).then_some(item));
            } else if context.proven.contains(&proven::section(name)) {
                // No typo: an update has removed the script, and recovery must be there for it.
                log::warn!("{origin}: the check {name} is gone; remove the section");
            } else if !stock::is_known(name) && context.plugin_dir.is_none() {
                unmatched.push(format!(
                    "{origin}: there is no check named {name}; correct the name, add Probe= or Command=, or remove the section"
                ));
            }
        }

        items.retain_mut(|item| {
            item.standing = match proven::has_passed(item, context.proven) {
                true => Standing::Proven,
                false if context.is_known_good => Standing::NewOnKnownGood,
                false => Standing::New,
            };
            let never_ran = item.standing != Standing::Proven && item.is_dangling_link();
            if never_ran {
                log::warn!("{} is not run: {}", item.label(), config::DANGLING_LINK);
            }
            !never_ran
        });
        Self {
            items,
            mistakes,
            unmatched,
            matched,
        }
    }
}

fn is_disabled_for_greenboot(item: &Item, config: &Config) -> bool {
    matches!(&item.origin, Origin::Greenboot(path)
        if config.disabled_greenboot_checks.contains(&config::file_name(path)))
}

fn apply(item: &mut Item, sections: &[&CheckSettings]) {
    if let Some(settings) = sections.iter().find(|it| it.definition.is_some()) {
        let kind = item.script().map_or("stock check", |_| "plugin");
        log::warn!(
            "{}: this check replaces the {kind} {}; give it another name to run both",
            settings.origin,
            item.name
        );
        *item = Item {
            stop: item.stop.take(),
            ..Item::declared(&item.name, settings.definition.as_ref())
        };
    }
    sections.iter().for_each(|settings| item.adjust(settings));
}
