//! Each target hands any text to a parser of ours, which must not panic, and checks what it can of
//! the result. Its seeds are in the directory of its name.

mod objects;
mod texts;

pub type Target = fn(&str);

pub const ALL: [(&str, Target); 11] = [
    ("amount", texts::amount),
    ("canary", objects::canary),
    ("conversion", objects::conversion),
    ("deployment", objects::deployment),
    ("duration", texts::duration),
    ("export", texts::export),
    ("reply", texts::reply),
    ("rollout", objects::rollout),
    ("route", objects::route),
    ("template", texts::template),
    ("ticket", texts::ticket),
];

pub fn named(name: &str) -> Option<Target> {
    let found = ALL.into_iter().find(|(known, _)| *known == name);
    found.map(|(_, target)| target)
}
