//! The audit trail: which events a question asks for, and what they come to. Nothing here prints.

mod dossier;
mod page;
mod query;
mod told;
pub mod why;

pub use self::dossier::{Dossier, Frame, Outline};
pub use self::page::{Page, Trail, page};
pub use self::query::{Filter, KINDS, Scope};
pub use self::told::{Reading, Told};
