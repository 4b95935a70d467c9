//! libFuzzer on the parser that `$PARSER` names, with its samples put into `$CORPUS`.
#![no_main]

use std::sync::LazyLock;
use std::{env, fs};

#[path = "../properties.rs"]
mod properties;

static PARSER: LazyLock<properties::Parser<[u8]>> = LazyLock::new(|| {
    let name = env::var("PARSER").unwrap();
    properties::parsers()
        .find(|parser| parser.name == name)
        .unwrap()
});

fn seed_corpus() {
    for (number, sample) in PARSER.samples.iter().enumerate() {
        fs::write(
            format!("{}/sample-{number}", env::var("CORPUS").unwrap()),
            sample,
        )
        .unwrap();
    }
}

libfuzzer_sys::fuzz_target!(init: seed_corpus(), |input: &[u8]| (PARSER.check)(input));
