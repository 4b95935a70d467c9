//! What the machine is protected against, in plain words.

use crate::boot::model::{Cover, Protection, Scope};
use crate::text;

pub fn statement(protection: &Protection) -> String {
    let Protection {
        goes_back,
        failed_check,
        panic,
        broken_initrd,
    } = protection;
    let answer = |cover: &Cover| match cover {
        Cover::Covered => "yes".to_owned(),
        Cover::Gap(why) => format!("no: {}", text::one_line(why, 1000)),
    };
    if matches!(failed_check, Cover::Gap(_)) && failed_check == panic && panic == broken_initrd {
        return format!("Protected against a bad update? {}\n", answer(failed_check));
    }
    let goes_back = match goes_back {
        Scope::Nothing => "Nothing goes back.",
        Scope::Kernel => {
            "Only the kernel goes back, with its initrd and options. Other packages stay as they are."
        }
        Scope::System => "The whole system goes back.",
    };
    format!(
        "Protected against an update that\n  fails a check?       {}\n  panics?              {}\n  breaks the initrd?   {}\n{goes_back}\n",
        answer(failed_check),
        answer(panic),
        answer(broken_initrd),
    )
}
