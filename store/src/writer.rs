//! The one thread that writes. Appends that queue up during a commit share the next one.

use std::iter;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use tokio::sync::oneshot;

use crate::database::Database;
use crate::group::{Group, Outcome};
use crate::watermark::Watermark;
use crate::{Append, Error};

/// Bounds how long the first append of a group waits for the rest.
const MAX_GROUP_APPENDS: usize = 256;

type Request = (Append, oneshot::Sender<Outcome>);

/// Dropping it finishes the queued appends and ends the thread.
pub struct Writer {
    // Fields drop in order: closing the queue is what lets the thread end.
    requests: mpsc::Sender<Request>,
    _thread: JoinOnDrop,
    acknowledged: Arc<AtomicU64>,
}

impl Writer {
    pub fn spawn(database: Arc<Database>, watermark: Watermark) -> std::io::Result<Self> {
        let (requests, queue) = mpsc::channel();
        let acknowledged = Arc::new(AtomicU64::new(watermark.position()));
        let committer = Committer {
            database,
            watermark,
            acknowledged: Arc::clone(&acknowledged),
        };
        let thread = thread::Builder::new()
            .name("log-writer".into())
            .spawn(move || committer.run(&queue))?;
        Ok(Self {
            requests,
            _thread: JoinOnDrop(Some(thread)),
            acknowledged,
        })
    }

    pub async fn append(&self, append: Append) -> Outcome {
        let (reply, outcome) = oneshot::channel();
        self.requests
            .send((append, reply))
            .map_err(|_| Error::WriterGone)?;
        outcome.await.map_err(|_| Error::WriterGone)?
    }

    /// The last position that readers may see. sled shows a batch before it is durable.
    pub fn acknowledged(&self) -> u64 {
        self.acknowledged.load(Ordering::Acquire)
    }
}

struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        if self.0.take().is_some_and(|thread| thread.join().is_err()) {
            tracing::error!("the log's writer thread panicked");
        }
    }
}

struct Committer {
    database: Arc<Database>,
    watermark: Watermark,
    acknowledged: Arc<AtomicU64>,
}

impl Committer {
    fn run(mut self, queue: &mpsc::Receiver<Request>) {
        while let Ok(first) = queue.recv() {
            let requests = iter::once(first)
                .chain(queue.try_iter())
                .take(MAX_GROUP_APPENDS);
            let (appends, replies): (Vec<_>, Vec<_>) = requests.unzip();
            match self.commit(appends) {
                // Refusals wait for the commit too: a conflict may be with an event of this group.
                Ok(outcomes) => {
                    for (reply, outcome) in replies.into_iter().zip(outcomes) {
                        let _ = reply.send(outcome);
                    }
                }
                // After a failed sync the kernel may drop the data, and let a retry succeed.
                Err(error) => {
                    let cause = Arc::new(error);
                    for reply in replies
                        .into_iter()
                        .chain(queue.iter().map(|(_, reply)| reply))
                    {
                        let _ = reply.send(Err(Error::WriteFailed(Arc::clone(&cause))));
                    }
                }
            }
        }
    }

    fn commit(&mut self, appends: Vec<Append>) -> Result<Vec<Outcome>, Error> {
        let mut group = Group::new(&self.database, self.watermark.position());
        let outcomes = appends
            .into_iter()
            .map(|append| group.add(append))
            .collect::<Result<_, _>>()?;
        if let Some((batch, last_position)) = group.finish() {
            // In this order, so that a crash never leaves the watermark ahead of the database.
            self.database.commit(batch)?;
            self.watermark.record(last_position)?;
            self.acknowledged.store(last_position, Ordering::Release);
        }
        Ok(outcomes)
    }
}
