//! Which checks this machine has, with the admin's settings applied.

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
}

impl Suite {
    pub fn gather(config: &Config, context: &Context) -> Self {
        let mut mistakes = config.mistakes.clone();
        let mut items = plugins::find(context.plugin_dir, &mut mistakes);
        items.extend(stock::applicable(context.in_unit));

        // Declared checks join later, so that each section is compared with the others alone.
        let (mut declared, mut unmatched) = (Vec::new(), Vec::new());
        for settings in &config.checks {
            let CheckSettings { name, origin, .. } = settings;
            if items.iter().any(|item| item.is_named_by(settings)) {
                continue;
            }
            if settings.definition.is_some() || settings.has_mistake {
                let mut item = Item::declared(name, settings.definition.as_ref());
                item.adjust(settings);
                declared.extend((!settings.disabled).then_some(item));
            } else if !stock::is_known(name) && context.plugin_dir.is_none() {
                unmatched.push(format!(
                    "{origin}: there is no check named {name}; correct the name, add Probe= or Command=, or remove the section"
                ));
            }
        }
        items.retain_mut(|item| apply_settings(item, config));
        items.append(&mut declared);

        for item in &mut items {
            item.standing = match proven::has_passed(item, context.proven) {
                true => Standing::Proven,
                false if context.is_known_good => Standing::NewOnKnownGood,
                false => Standing::New,
            };
        }
        Self {
            items,
            mistakes,
            unmatched,
        }
    }
}

/// Returns whether the check is still wanted.
fn apply_settings(item: &mut Item, config: &Config) -> bool {
    let sections: Vec<_> = (config.checks.iter())
        .filter(|settings| item.is_named_by(settings))
        .collect();
    let is_disabled_for_greenboot = matches!(&item.origin, Origin::Greenboot(path)
        if config.disabled_greenboot_checks.contains(&config::file_name(path)));
    if is_disabled_for_greenboot || sections.iter().any(|settings| settings.disabled) {
        return false;
    }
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
    true
}
