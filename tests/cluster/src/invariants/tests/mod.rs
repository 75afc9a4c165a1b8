//! Each check passes what a correct controller does, and catches a planted breach.

mod breaches;
mod good_histories;
mod script;
