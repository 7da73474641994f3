//! Whatever makes work names the user's line, however late or far from the call the work starts.

use std::future::pending;
use std::sync::mpsc;

use futures::{FutureExt, StreamExt, stream};
use weirgate::dump::{Entry, Kind};
use weirgate::{Deferred, FlowExt, Overflow, Pool, Subject, TaskGroup};
use weirgate::{dump, first_success, supervised};

use crate::events::until;

fn lists(entries: &[Entry], kind: Kind, line: u32) -> bool {
    entries.iter().any(|it| {
        let site = it.site.map(|site| (site.file(), site.line()));
        (it.kind, site) == (kind, Some((file!(), line))) || lists(&it.children, kind, line)
    })
}

/// Waits until the dump has an entry of `kind` at the line of the call.
#[track_caller]
fn shows(kind: Kind, work: impl Future) -> impl Future<Output = ()> {
    let line = std::panic::Location::caller().line();
    async move {
        tokio::select! {
            _ = work => panic!("the work of line {line} ended"),
            () = until(|| lists(&dump().entries, kind, line)) => {}
        }
    }
}

fn silent() -> stream::Pending<()> {
    stream::pending()
}

fn one() -> impl futures::Stream<Item = ()> + Unpin {
    stream::iter([()])
}

#[tokio::test]
async fn the_tasks_of_an_operator_have_the_line_of_the_operator() {
    let (never, subject) = (|()| pending::<()>(), || Subject::<()>::publish(1));
    shows(Kind::Task, silent().prefetch(1, Overflow::Wait).next()).await;
    let inner = |()| silent();
    shows(Kind::Task, one().concat_map_eager(1, 1, inner).next()).await;
    shows(Kind::Task, one().map_concurrent(1, never).next()).await;
    shows(Kind::Task, one().map_per_key(1, |()| 0, never).next()).await;
    shows(Kind::Task, silent().share(subject())).await;

    let (pool, (_go, blocked)) = (Pool::blocking(1, 1), mpsc::channel::<()>());
    let (items, wait) = (stream::iter([blocked]), |it: mpsc::Receiver<()>| it.recv());
    shows(Kind::Task, items.map_cpu(&pool, wait).next()).await;
}

#[tokio::test]
async fn tasks_and_scopes_have_the_line_that_made_them() {
    let (group, never) = (TaskGroup::new(), pending::<Result<(), String>>);
    let source = Deferred::new(pending::<()>());
    shows(Kind::Task, group.supervise("sites", [], never)).await;
    shows(Kind::Task, Deferred::lazy(never()).get()).await;
    shows(Kind::Task, source.map(drop).get()).await;
    shows(Kind::Task, source.zip(&source).get()).await;
    let body = |s: weirgate::Scope<'static, _, _>| s.fork(never()).map(drop);
    shows(Kind::Scope, first_success(body)).await;
    shows(Kind::Scope, supervised(body)).await;
}
