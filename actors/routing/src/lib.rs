//! The routing actor and its providers.
