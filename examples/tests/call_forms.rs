//! The documented calls compile and run where users write them: in `tokio::spawn` and in an axum
//! handler. Both need a `Send` future, which the compiler often cannot prove of closures that borrow.

mod forms;

use std::future::pending;
use std::thread;
use std::time::Duration;

use forms::{AppError, LONG, call_forms, database, load, render};
use tokio::runtime::Handle;
use tokio::time::Instant;
use weirgate::{
    DeadlineExceeded, Deferred, Limiter, Outcome, Pool, Rejected, Retry, RetryBudget, Scope,
    TaskError, TaskGroup, any, context, first_success, hedge, race, scope, supervised, timeout,
    timeout_at, zip,
};

#[derive(Clone, Debug, PartialEq)]
struct RequestId(u64);

fn fork_rows<'env>(s: &Scope<'env, AppError>, db: &'env [String]) -> [weirgate::Child<u32>; 2] {
    [0, 1].map(|id| s.fork(load(db, id)))
}

/// Stands for any generic `async fn` of the user's, such as one that times or logs a call.
async fn traced<F: Future>(future: F) -> F::Output {
    future.await
}

async fn first_row(db: &[String]) -> Result<&str, &'static str> {
    db.first().map(String::as_str).ok_or("no rows")
}

call_forms! {
    a_limiter_runs_borrowed_work {
        let db = database();
        let limiter = Limiter::builder(8, 64).name("db").max_wait(LONG).build();
        assert_eq!(limiter.run(load(&db, 0)).await??, 10);
        assert_eq!(limiter.run(async { db.len() }).await?, 3);
        assert!(limiter.try_run(load(&db, 2)).await?.is_err());
    }

    a_limiter_lends_permits {
        let limiter = Limiter::new(8, 64);
        limiter.try_acquire()?.fail();
        let shared = limiter.clone();
        drop(tokio::task::spawn_blocking(move || shared.blocking_acquire()).await??);
        let permit = limiter.acquire().await?;
        let holder = async move { permit.revoked().await };
        let (drained, ()) = tokio::join!(limiter.shutdown(Duration::ZERO), holder);
        assert_eq!(drained.abandoned, 1);
    }

    a_limiter_is_resized_and_closed {
        let limiter = Limiter::new(8, 64);
        limiter.set_limit(4);
        limiter.close();
        limiter.idle().await;
        assert_eq!((limiter.stats().limit, limiter.stats().closed), (4, true));
    }

    a_task_is_awaited_cancelled_or_detached {
        let limiter = Limiter::new(8, 64);
        assert_eq!(limiter.submit(render("7".into())).await??, 7);
        assert_eq!(limiter.submit(pending::<()>()).cancel().await, None);
        let (sender, receiver) = tokio::sync::oneshot::channel();
        limiter.submit(async move { sender.send(7) }).detach();
        assert_eq!(receiver.await?, 7);
    }

    a_group_spawns_and_shuts_down {
        let own_threads = TaskGroup::with_threads("name", 4)?;
        for group in [TaskGroup::new(), TaskGroup::on(Handle::current()), own_threads] {
            assert_eq!(group.spawn(render("7".into())).await??, 7);
            group.spawn(context::cancelled()).detach();
            assert_eq!(group.stats().active, 1);
            group.close();
            assert_eq!(group.spawn(async {}).await, Err(Rejected::Closed.into()));
            assert_eq!(group.shutdown(LONG).await.finished, 1);
        }
    }

    a_deferred_is_read_and_derived {
        let value = Deferred::new(async { String::from("seven") });
        let other = Deferred::lazy(async { 7 });
        assert_eq!(value.get().await?, "seven");
        assert_eq!(value.map(|text| text.len()).get().await?, 5);
        let first = value.flat_map(|text| Deferred::new(async move { text.chars().next() }));
        assert_eq!(first.zip(&other).get().await?, (Some('s'), 7));
        assert_eq!(thread::spawn(move || value.blocking_get()).join().unwrap()?, "seven");

        let endless = Deferred::new(pending::<()>());
        endless.close();
        assert_eq!(endless.get().await, Err(TaskError::Aborted));
    }

    tasks_are_combined {
        let (db, group) = (database(), TaskGroup::new());
        let (index, outcome, others) = any([group.spawn(pending()), group.spawn(async { 7 })]).await;
        assert_eq!((index, outcome?, others.len()), (1, 7, 1));

        let rows = || db.iter().filter(|row| row.ends_with('1'));
        assert_eq!(any(rows().map(|row| group.spawn(render(row.clone())))).await.1??, 11);
        assert_eq!(race(rows().map(|row| group.spawn(render(row.clone())))).await??, 11);
        assert_eq!(zip(group.spawn(async { 7 }), group.spawn(async { "a" })).await?, (7, "a"));
    }

    context_wraps_borrowed_work {
        let db = database();
        let seen = context::with_value(RequestId(7), async {
            (load(&db, 0).await, context::get::<RequestId>(), context::is_cancelled())
        });
        assert_eq!(seen.await, (Ok(10), Some(RequestId(7)), false));

        assert_eq!(timeout(LONG, load(&db, 1)).await??, 11);
        assert_eq!(timeout(Duration::ZERO, pending::<()>()).await, Err(DeadlineExceeded));
        let end = Instant::now() + LONG;
        assert_eq!(timeout_at(end, async { context::deadline() }).await?, Some(end));
    }

    a_scope_takes_an_async_closure {
        let (db, id, data) = (database(), 0, String::from("7"));
        let page = scope(async |s| {
            let profile = s.fork(load(&db, id));
            let report = s.spawn(render(data));
            Ok::<_, AppError>((profile.await, report.await, load(&db, 1).await?))
        })
        .await?;
        assert_eq!(page, (10, 7, 11));
    }

    a_scope_takes_a_closure_that_returns_a_block {
        let (db, id, data) = (&database(), 0, String::from("7"));
        let page = scope(|s| async move {
            let profile = s.fork(async move { Ok(load(db, id).await? + 1) });
            let report = s.spawn(render(data));
            Ok::<_, AppError>((profile.await, report.await))
        })
        .await?;
        assert_eq!(page, (11, 7));
    }

    a_scope_takes_its_options {
        let db = database();
        let mut rows = [0; 2];
        scope(async |s| {
            for (id, row) in rows.iter_mut().enumerate().filter(|(id, _)| *id < 2) {
                s.ready().await;
                let db = &db;
                s.fork(async move {
                    *row = load(db, id).await?;
                    Ok(())
                });
            }
            Ok::<_, AppError>(())
        })
        .limit(1)
        .timeout(LONG)
        .grace(LONG)
        .await??;
        assert_eq!(rows, [10, 11]);
    }

    a_handle_is_cloned_and_lent {
        let db = &database();
        let sum = scope(async |s| {
            s.fork(pending::<Result<(), _>>()).cancel();
            let handle = s.clone();
            let nested = s.fork(async move { Ok(handle.fork(load(db, 0)).await) });
            let [a, b] = fork_rows(&s, db);
            Ok(nested.await + a.await + b.await)
        });
        assert_eq!(sum.await?, 31);
    }

    scopes_nest_over_borrowed_data {
        let db = database();
        let sum = scope(async |s| {
            let inner = s.fork(scope(async |s| Ok(s.fork(load(&db, 0)).await)));
            let first = s.fork(async {
                let first = first_success(async |s| drop(s.fork(load(&db, 1))));
                first.await.map_err(|all| all.into_errors().remove(0))
            });
            Ok(inner.await + first.await)
        });
        assert_eq!(timeout(LONG, sum).await??, 21);
    }

    first_success_takes_both_closures {
        let db = &database();
        let first = first_success(|s| async move {
            s.fork(load(db, 2));
            s.spawn(render("7".into()));
        });
        assert_eq!(first.await?, 7);

        let first = first_success(async |s| {
            for row in db.iter().filter(|row| row.len() > 2) {
                s.fork(async move { row.parse::<u32>() });
            }
        });
        assert_eq!(first.timeout(LONG).await?.unwrap_err().errors().len(), 1);
    }

    supervised_takes_both_closures {
        let db = &database();
        let outcomes = supervised(|s| async move {
            s.fork(load(db, 2));
            s.spawn(render("7".into()));
        });
        assert!(matches!(outcomes.await[..], [Outcome::Err(_), Outcome::Ok(7)]));

        let outcomes = supervised(async |s| {
            for row in db.iter().filter(|row| row.len() == 2) {
                s.fork(async move { row.parse::<u32>() });
            }
        });
        assert_eq!(outcomes.limit(1).timeout(LONG).await, [Outcome::Ok(10), Outcome::Ok(11)]);
    }

    wrappers_with_borrowed_results_pass_through_a_generic_function {
        let (db, limiter, pool) = (database(), Limiter::new(8, 64), Pool::blocking(1, 1));
        assert_eq!(traced(timeout(LONG, first_row(&db))).await?, Ok("10"));
        assert_eq!(traced(limiter.run(first_row(&db))).await?, Ok("10"));
        assert_eq!(traced(limiter.try_run(first_row(&db))).await?, Ok("10"));
        assert_eq!(traced(context::with_value(RequestId(7), first_row(&db))).await, Ok("10"));
        assert_eq!(traced(timeout(LONG, pool.run(|| "10"))).await??, "10");
    }

    retries_with_borrowed_results_pass_through_a_generic_function {
        let (db, budget) = (database(), RetryBudget::new(0.1, 10));
        let retry = Retry::new([LONG], &budget);
        assert_eq!(traced(retry.clone().run(|| first_row(&db))).await, Ok("10"));
        let filtered = retry.run(async || first_row(&[]).await).when(|error| error.is_empty());
        assert_eq!(traced(timeout(LONG, filtered)).await?, Err("no rows"));
        assert_eq!(traced(hedge(LONG, &budget, || first_row(&db))).await, Ok("10"));
    }

    a_retry_takes_a_deadline_and_a_signal_before_or_after_its_call {
        let (db, budget) = (database(), RetryBudget::new(0.1, 10));
        let retry = Retry::new([LONG], &budget);
        let early = retry.clone().before(context::deadline()).until(context::cancelled());
        assert_eq!(traced(early.run(|| first_row(&db))).await, Ok("10"));
        let late = retry.run(|| first_row(&[])).until(first_row(&db)).when(|error| error.len() > 1);
        assert_eq!(traced(late.before(Instant::now() + 2 * LONG)).await, Err("no rows"));
    }

    a_pool_runs_closures {
        for pool in [Pool::blocking(32, 1024), Pool::cpu(1024)] {
            let db = database();
            assert_eq!(pool.run(move || db[0].parse::<u32>()).await??, 10);
            assert_eq!(pool.submit(database).await?.len(), 3);
            pool.close();
            assert!(pool.stats().closed);
            assert!(pool.shutdown(LONG).await.is_clean());
        }
    }
}
