//! The history for people: a paragraph for each release, and for each stretch between two.

use std::collections::HashMap;

use jiff::Timestamp;
use tranche_domain::{Ending, Event};

use crate::paint::{Tone, paint};
use crate::trail::Told;
use crate::when;

/// The width of what comes before an event's text.
const MARGIN: usize = 52;

pub struct Timeline {
    shows_all: bool,
    /// In the order of their first events.
    groups: Vec<Group>,
    /// Each stream's last group.
    open: HashMap<String, usize>,
    /// The stream and release of the paragraph printed last, which needs no second heading.
    printed: Option<(String, Option<String>)>,
}

struct Group {
    of: (String, Option<String>),
    title: String,
    started: Option<Timestamp>,
    ended: Option<(Ending, Timestamp)>,
    rows: String,
}

impl Timeline {
    pub fn new(shows_all: bool) -> Timeline {
        Timeline {
            shows_all,
            groups: Vec::new(),
            open: HashMap::new(),
            printed: None,
        }
    }

    pub fn is_blank(&self) -> bool {
        self.printed.is_none()
    }

    pub fn add(&mut self, told: &Told) {
        if told.severity().is_none() && !self.shows_all {
            return;
        }
        let (time, group) = (told.envelope.time, self.group_of(told));
        match &told.event {
            Some(Event::ReleaseStarted { .. }) => group.started = Some(time),
            Some(Event::ReleaseEnded { outcome }) => group.ended = Some((*outcome, time)),
            _ => {}
        }
        group.rows += &rows(told);
    }

    /// The paragraphs of what has been added.
    pub fn drain(&mut self) -> impl Iterator<Item = String> {
        self.open.clear();
        let printed = &mut self.printed;
        self.groups.drain(..).map(move |group| {
            let heading = match printed.replace(group.of.clone()) {
                Some(last) if last == group.of => String::new(),
                Some(_) => format!("\n{}\n", group.heading()),
                None => format!("{}\n", group.heading()),
            };
            heading + &group.rows
        })
    }

    fn group_of(&mut self, told: &Told) -> &mut Group {
        let (envelope, [kind, namespace, name]) = (told.envelope, told.object());
        let open = self.open.get(&envelope.stream).copied();
        let same = open.filter(|index| self.groups[*index].of.1 == envelope.release);
        let index = same.unwrap_or_else(|| {
            let release = (envelope.release.as_ref()).map(|number| format!(", release {number}"));
            self.open.insert(envelope.stream.clone(), self.groups.len());
            self.groups.push(Group {
                of: (envelope.stream.clone(), envelope.release.clone()),
                title: format!(
                    "{kind}/{name} in {namespace}{}",
                    release.unwrap_or_default()
                ),
                started: None,
                ended: None,
                rows: String::new(),
            });
            self.groups.len() - 1
        });
        &mut self.groups[index]
    }
}

impl Group {
    fn heading(&self) -> String {
        let title = paint(Tone::Strong, &self.title);
        let Some((ending, at)) = self.ended else {
            return title;
        };
        let took = (self.started).map(|start| when::length(at.duration_since(start).as_secs()));
        let after = took.map(|took| format!(" after {took}"));
        let outcome = paint(ending.into(), &ending.to_string());
        format!("{title}: {outcome}{}", after.unwrap_or_default())
    }
}

fn rows(told: &Told) -> String {
    let (envelope, mut text) = (told.envelope, told.text());
    let user = told.event.as_ref().and_then(Event::user);
    let is_named = |user: &&str| {
        ["by", "for", "from"]
            .iter()
            .any(|word| text.contains(&format!(" {word} {user}")))
    };
    if let Some(user) = user.filter(|user| !is_named(user)) {
        text += &format!(", by {user}");
    }
    let place = format!("{:.0} {:>5}", envelope.time, envelope.seq);
    let mut rows = format!(
        "  {}  {}  {}\n",
        paint(Tone::Faint, &place),
        paint(Tone::Faint, &format!("{:<20}", envelope.kind)),
        paint(told.severity().into(), &text),
    );
    let details = told.details().into_iter().map(|text| (Tone::Plain, text));
    let bypass = (told.bypass()).map(|what| (Tone::Wary, format!("bypass: {what}")));
    for (tone, text) in details.chain(bypass) {
        rows += &format!("{:MARGIN$}  {}\n", "", paint(tone, &text));
    }
    rows
}
