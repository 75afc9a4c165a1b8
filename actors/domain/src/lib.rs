//! The rules of a release, as pure functions.
