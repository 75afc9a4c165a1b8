//! Threads for work that must go on while a story blocks its own.

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use tokio::runtime::{Builder, Handle, Runtime};

/// A runtime whose tasks end when it is dropped, also from async code.
pub(crate) struct Background {
    pub(crate) handle: Handle,
    runtime: Option<Runtime>,
}

impl Background {
    pub(crate) fn start(name: &str) -> Result<Self> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(2)
            .thread_name(name)
            .enable_all()
            .build()?;
        Ok(Self {
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
        })
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// One story's panic must not fail the others that share the cluster.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
