//! An idle input gets an item as its operator stops polling it.

use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use futures::{StreamExt, stream};
use loom::sync::{Mutex, Notify};
use loom::thread;
use weirgate::FlowExt;

use crate::model;

/// A task whose waker is recognised from poll to poll, as Tokio's is.
struct Task(Notify);

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        self.0.notify();
    }
}

#[derive(Default)]
struct Mailbox {
    item: Option<u8>,
    reader: Option<Waker>,
}

/// With `None`, the reader is woken for nothing.
fn post(mailbox: &Mutex<Mailbox>, item: Option<u8>) {
    let mut mailbox = mailbox.lock().unwrap();
    mailbox.item = item;
    let reader = mailbox.reader.take();
    drop(mailbox);
    if let Some(reader) = reader {
        reader.wake();
    }
}

#[test]
fn an_item_that_comes_as_an_idle_input_is_put_to_sleep_is_read() {
    model(|| {
        let mailbox = Arc::new(Mutex::new(Mailbox::default()));
        let sender = mailbox.clone();
        let input = stream::poll_fn(move |cx| {
            let mut mailbox = mailbox.lock().unwrap();
            if let Some(item) = mailbox.item.take() {
                return Poll::Ready(Some(item));
            }
            mailbox.reader = Some(cx.waker().clone());
            Poll::Pending
        });
        let mut output = input.switch_map(stream::repeat);
        let task = Arc::new(Task(Notify::new()));
        let waker = Waker::from(task.clone());
        let mut poll = || output.poll_next_unpin(&mut Context::from_waker(&waker));
        // The third poll in vain is the first to put the input to sleep.
        assert!(poll().is_pending() && poll().is_pending());

        let sending = thread::spawn(move || {
            post(&sender, None);
            post(&sender, Some(7));
        });
        while poll() != Poll::Ready(Some(7)) {
            task.0.wait();
        }
        sending.join().unwrap();
    });
}
