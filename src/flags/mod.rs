//! The groups of flags that the daemon has, some of which admission and `lint` share.

mod election;
pub mod feature_gates;
mod flagger;
mod installation;
mod log;
mod outbound;
mod rules;
mod share;

pub use self::election::ElectionFlags;
pub use self::flagger::FlaggerFlags;
pub use self::installation::InstallationFlags;
pub use self::log::LogFlags;
pub use self::outbound::OutboundFlags;
pub use self::rules::RuleFlags;
pub use self::share::ShareFlags;
