//! The rayon threads of a CPU pool.
//!
//! A rayon thread that waits inside one job's `join` runs whatever else its pool has been given. If
//! that were a second job, it would run on top of the first, and deadlock on a lock that the first
//! holds. So rayon is never given a job. Each thread runs one loop that takes jobs from a channel.
//!
//! While a thread has no job it still has to help with the parallel work of others. Rayon does that
//! while it waits for another pool, so a second pool, which only sleeps, waits on the channel.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

use rayon_core::{ThreadPool, ThreadPoolBuilder};
use tokio::runtime::Handle;

use crate::error::Panic;
use crate::sync::Mutex;

type Work = Box<dyn FnOnce() + Send>;

/// `None` once it has been stopped. The threads end when the sender is dropped.
#[derive(Debug)]
pub(super) struct CpuThreads(Mutex<Option<Running>>);

type Running = (Sender<Work>, Vec<JoinHandle<()>>);

impl CpuThreads {
    pub(super) fn new(name: &str, count: usize) -> Self {
        let mut threads = Vec::new();
        let waiters = start(&format!("{name}-idle"), count, &mut threads);
        let (sender, receiver) = mpsc::channel();
        let receiver = Arc::new(Mutex::new(receiver));
        start(name, count, &mut threads).spawn_broadcast(move |_| {
            while let Some(work) = next(&receiver, &waiters) {
                Panic::contain(work);
            }
        });
        Self(Mutex::new(Some((sender, threads))))
    }

    pub(super) fn run(&self, work: Work) {
        let running = self.0.lock();
        let _unsent = match &*running {
            Some((sender, _)) => sender.send(work).map_err(|error| error.0),
            None => Err(work),
        };
        drop(running);
    }

    /// Lets the threads end, and has the blocking threads of `joiner` join them.
    pub(super) fn stop(&self, joiner: &Handle) {
        // Locked until the runtime has the joins, so that a second shutdown cannot stop it first.
        let mut running = self.0.lock();
        if let Some((_, threads)) = running.take() {
            joiner.spawn_blocking(|| threads.into_iter().for_each(|thread| _ = thread.join()));
        }
    }
}

fn next(receiver: &Mutex<Receiver<Work>>, waiters: &ThreadPool) -> Option<Work> {
    waiters.install(|| receiver.lock().recv().ok())
}

fn start(name: &str, count: usize, threads: &mut Vec<JoinHandle<()>>) -> ThreadPool {
    ThreadPoolBuilder::new()
        .num_threads(count)
        .spawn_handler(|rayon| {
            let named = thread::Builder::new().name(name.into());
            threads.push(named.spawn(|| rayon.run())?);
            Ok(())
        })
        .build()
        .expect("the system cannot start a CPU pool's threads")
}
