//! A real control plane in a private network namespace, for tests and the demo.
