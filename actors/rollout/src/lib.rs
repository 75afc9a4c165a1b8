//! The rollout actor and its registry.
