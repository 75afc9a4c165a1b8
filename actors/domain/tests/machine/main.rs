//! The machine's behaviour: given what has happened, when an input arrives, then these events.

mod adoption;
mod blue_green;
mod bypasses;
mod canary;
mod checks;
mod commands;
mod direct;
mod edits;
mod endings;
mod flagger;
mod format;
mod partition;
mod plans;
mod policy;
mod routes;
mod spec;
mod standing;
mod takeover;
mod urgency;
