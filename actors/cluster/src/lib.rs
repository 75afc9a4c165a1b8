//! Kubernetes types, shared watches and the guarded writer.
