//! Seeded mutations of valid input, against every parser that is ours.

use std::panic;

mod properties;

const ODDITIES: [&[u8]; 14] = [
    b"\0",
    b"\r",
    b"\n",
    b"\\",
    b"\xff",
    b"\xef\xbb\xbf",
    b"\xc4\xb0",
    b" ",
    b"=",
    b"+",
    b"-",
    b"\"",
    b"4294967295",
    b"99999999999999999999",
];

fn mutate(random: &mut fastrand::Rng, input: &mut Vec<u8>) {
    let start = random.usize(..=input.len());
    let end = input.len().min(start + random.usize(..6));
    let replacement = match random.u8(..4) {
        0 => Vec::new(),
        1 => vec![random.u8(..)],
        2 => input[random.usize(..=end)..end].to_vec(),
        _ => random.choice(ODDITIES).unwrap().to_vec(),
    };
    input.splice(start..end, replacement);
}

#[test]
fn every_parser_keeps_its_promises() {
    let mut random = fastrand::Rng::with_seed(1);
    for parser in properties::parsers() {
        for round in 0..5000 {
            let mut input = random.choice(parser.samples).unwrap().to_vec();
            (0..round % 5).for_each(|_| mutate(&mut random, &mut input));
            let held = panic::catch_unwind(|| (parser.check)(&input)).is_ok();
            assert!(held, "{}: {}", parser.name, input.escape_ascii());
        }
    }
}
