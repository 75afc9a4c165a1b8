//! The workload actor and its drivers.
