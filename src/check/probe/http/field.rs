//! `--field /POINTER=VALUE`. No tree is built, which could take many times the body's memory.

use std::fmt;

use serde::Deserializer;
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::text;

/// Each step of a pointer is a pass over a part of the body.
const MAX_DEPTH: usize = 16;
/// How much longer than the wanted value an equal one can be, through white space and escapes.
const SLACK: usize = 64 << 10;

pub struct Field {
    /// As in RFC 6901.
    pointer: String,
    value: String,
}

impl Field {
    pub fn parse(argument: String) -> Result<Self, String> {
        let (pointer, value) = (argument.split_once('='))
            .filter(|(pointer, _)| pointer.starts_with('/'))
            .ok_or("--field wants /POINTER=VALUE, such as /status=UP or /checks/0/ok=true")?;
        if !(pointer.split('~').skip(1)).all(|rest| rest.starts_with(['0', '1'])) {
            return Err("--field: in a name, write ~0 for ~ and ~1 for /".into());
        }
        if pointer.matches('/').count() > MAX_DEPTH {
            return Err("--field: the pointer is more than 16 levels deep".into());
        }
        Ok(Self {
            pointer: pointer.to_owned(),
            value: value.to_owned(),
        })
    }

    fn find_in<'a>(&self, document: &'a RawValue) -> Option<&'a RawValue> {
        (self.pointer.split('/').skip(1)).try_fold(document, |parent, step| {
            let name = step.replace("~1", "/").replace("~0", "~");
            parent.deserialize_any(Member(&name)).ok()?
        })
    }

    /// A string needs no quotes.
    fn matches(&self, member: &RawValue) -> bool {
        if member.get().len() > self.value.len() + SLACK {
            return false;
        }
        match (member.get().parse(), self.value.parse()) {
            (Ok(Value::String(text)), _) if text == self.value => true,
            (Ok(Value::Number(a)), Ok(Value::Number(b))) if a.is_f64() || b.is_f64() => {
                a.as_f64() == b.as_f64()
            }
            (Ok(found), Ok(wanted)) => found == wanted,
            _ => false,
        }
    }
}

pub fn judge(fields: &[Field], body: &[u8]) -> Result<(), String> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let document = serde_json::from_slice(body).map_err(|_| "the body is not JSON")?;
    fields.iter().try_for_each(|field| {
        let pointer = text::one_line(&field.pointer, 200);
        match field.find_in(document) {
            Some(member) if field.matches(member) => Ok(()),
            Some(_) => Err(format!("{pointer} in the body has another value")),
            None => Err(format!("the body has no {pointer}")),
        }
    })
}

/// Picks a member of an object by name, or of an array by number.
struct Member<'a>(&'a str);

impl<'de> Visitor<'de> for Member<'_> {
    type Value = Option<&'de RawValue>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        while let Some((name, value)) = object.next_entry::<String, _>()? {
            // Of two with one name, the last counts, as in JavaScript.
            if name == self.0 {
                found = Some(value);
            }
        }
        Ok(found)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<Self::Value, A::Error> {
        let (wanted, mut index, mut found) = (self.0.parse().ok(), 0_usize, None);
        while let Some(value) = array.next_element()? {
            if Some(index) == wanted {
                found = Some(value);
            }
            index += 1;
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn holds(field: &str, body: &str) -> bool {
        judge(&[Field::parse(field.into()).unwrap()], body.as_bytes()).is_ok()
    }

    fn document(random: &mut fastrand::Rng, depth: u8) -> Value {
        let size = random.usize(..4);
        match random.u8(..if depth == 0 { 3 } else { 7 }) {
            0 => json!(size),
            1 => json!(random.bool()),
            2 => json!(random.choice(["UP", "é\"", ""])),
            3 | 4 => (0..size).map(|_| document(random, depth - 1)).collect(),
            _ => (["0", "a/b", "~1"].into_iter().take(size))
                .map(|name| (name, document(random, depth - 1)))
                .collect(),
        }
    }

    #[test]
    fn a_pointer_leads_where_it_does_in_a_tree() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut passes = 0;
        for _ in 0..5000 {
            let (tree, wanted) = (document(&mut random, 3), document(&mut random, 0));
            let pointer: String = (0..random.usize(1..3))
                .map(|_| random.choice(["/0", "/1", "/a~1b", "/~01"]).unwrap())
                .collect();
            let held = holds(&format!("{pointer}={wanted}"), &format!("{tree:#}"));
            assert_eq!(held, tree.pointer(&pointer) == Some(&wanted), "{tree}");
            passes += usize::from(held);
        }
        assert!(passes > 20);
    }

    #[test]
    fn values_are_compared_by_meaning() {
        let body = r#"{"s": "\u0055P", "n": 1.0, "big": 9007199254740993, "e": [ ], "q": "a=b"}"#;
        for field in ["/s=UP", "/n=1", "/big=9007199254740993", "/e=[]", "/q=a=b"] {
            assert!(holds(field, &format!("\u{feff}{body}\r\n")), "{field}");
        }
        for field in ["/s=up", "/s=U", "/s=", "/big=9007199254740992", "/x=null"] {
            assert!(!holds(field, body), "{field}");
        }
    }
}
