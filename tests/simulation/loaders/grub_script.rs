//! As much of GRUB's script language as our scripts use, so that the models run the real text.

use std::collections::HashMap;

pub type Variables = HashMap<String, String>;

/// Runs a command that touches the disk or loads a system, and returns whether it succeeded.
pub type Disk<'a> = &'a mut dyn FnMut(&[&str], &mut Variables) -> bool;

/// Runs the script, and then the default if that is one of its entries. Returns the variables.
pub fn run(script: &str, variables: &[(&str, &str)], disk: Disk) -> Variables {
    let lines = script
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'));
    let statements = lines.flat_map(|line| line.split(';')).map(|statement| {
        let statement = statement.trim();
        (statement
            .strip_prefix("then ")
            .or(statement.strip_prefix("then")))
        .unwrap_or(statement)
    });
    // "else" may have a command on its line.
    let statements = statements.flat_map(|statement| match statement.strip_prefix("else ") {
        Some(command) => ["else", command],
        None => [statement, ""],
    });
    let owned = |(name, value): &(&str, &str)| (name.to_string(), value.to_string());
    let mut shell = Shell {
        variables: variables.iter().map(owned).collect(),
        entries: HashMap::new(),
        disk,
    };
    shell.run(&Vec::from_iter(statements));
    let default = shell.variables.get("default");
    if let Some(body) = default.and_then(|id| shell.entries.remove(id)) {
        shell.run(&body);
    }
    shell.variables
}

struct Shell<'a, 'd> {
    variables: Variables,
    entries: HashMap<String, Vec<&'a str>>,
    disk: Disk<'d>,
}

impl<'a> Shell<'a, '_> {
    fn run(&mut self, statements: &[&'a str]) {
        // For each open "if": whether this branch runs, and whether no later one may.
        let mut branches: Vec<(bool, bool)> = Vec::new();
        let mut statements = statements.iter().copied();
        while let Some(statement) = statements.next() {
            let (keyword, rest) = statement.split_once(' ').unwrap_or((statement, ""));
            let is_live = branches.iter().all(|(runs, _)| *runs);
            match keyword {
                "if" | "elif" | "else" => {
                    let is_settled = if keyword == "if" {
                        !is_live
                    } else {
                        branches.pop().unwrap().1
                    };
                    let runs = !is_settled && (keyword == "else" || self.command(rest));
                    branches.push((runs, is_settled || runs));
                }
                "fi" => assert!(branches.pop().is_some()),
                "menuentry" => {
                    let id = rest.rsplit(' ').nth(1).unwrap().to_owned();
                    let body = statements
                        .by_ref()
                        .take_while(|line| *line != "}")
                        .collect();
                    self.entries.extend(is_live.then_some((id, body)));
                }
                "boot" if is_live => return,
                _ if is_live && !statement.is_empty() => _ = self.command(statement),
                _ => {}
            }
        }
        assert!(branches.is_empty());
    }

    fn command(&mut self, command: &str) -> bool {
        let words = shlex::split(&self.expand(command)).unwrap();
        match Vec::from_iter(words.iter().map(String::as_str))[..] {
            ["!", ..] => !self.command(&command[1..]),
            ["set", assignment] => {
                let (name, value) = assignment.split_once('=').unwrap();
                self.variables.insert(name.to_owned(), value.to_owned());
                true
            }
            ["[", ref terms @ .., "]"] => (terms.split(|word| *word == "-o"))
                .any(|all| all.split(|word| *word == "-a").all(|term| self.test(term))),
            ref other => (self.disk)(other, &mut self.variables),
        }
    }

    fn test(&mut self, term: &[&str]) -> bool {
        match term {
            ["-z", text] => text.is_empty(),
            ["-n", text] => !text.is_empty(),
            [left, "=", right] => left == right,
            _ => (self.disk)(term, &mut self.variables),
        }
    }

    fn expand(&self, command: &str) -> String {
        let mut parts = command.split('$');
        let mut expanded = parts.next().unwrap().to_owned();
        for part in parts {
            let end = part.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            let (name, rest) = part.split_at(end.unwrap_or(part.len()));
            expanded.extend([self.variables.get(name).map_or("", String::as_str), rest]);
        }
        expanded
    }
}
