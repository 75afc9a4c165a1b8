//! Kruise Rollouts' API: a translation in and a status projection out.

pub mod api;
mod conditions;
pub mod matching;
mod read;
mod status;
pub mod status_api;
mod traffic;
mod translate;
mod validate;

pub use read::{approval, checkpoint, mode, plan_hash, spec};
pub use status::{Facts, failure_status, project};
pub use translate::plan;
pub use validate::warnings;

#[cfg(test)]
mod tests;
