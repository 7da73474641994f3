//! Retries and hedges inside one another.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use tokio::time::sleep;
use weirgate::{Limiter, Retry, RetryBudget, TaskGroup, hedge, scope};

use crate::support::{ms, on_paused_clock};

type Call = Arc<dyn Fn() -> BoxFuture<'static, Result<(), ()>> + Send + Sync>;

#[derive(Clone, Copy, Debug)]
enum Layer {
    Retry,
    Hedge,
    Loop,
    /// A retry on another budget, which has this ratio and never runs out.
    OtherRetry(f64),
    Submit,
    ScopeChild,
}

fn wrap(inner: Call, layer: Layer, budget: &RetryBudget) -> Call {
    let budget = match layer {
        Layer::OtherRetry(ratio) => RetryBudget::new(ratio, 100_000),
        _ => budget.clone(),
    };
    let limiter = Limiter::new(8, 8);
    Arc::new(move || {
        let (inner, budget) = (inner.clone(), budget.clone());
        match layer {
            Layer::Retry | Layer::OtherRetry(_) => {
                async move { Retry::new([ms(1)], &budget).run(&*inner).await }.boxed()
            }
            Layer::Hedge => async move { hedge(ms(5), &budget, &*inner).await }.boxed(),
            Layer::Loop => async move {
                let mut tries = Retry::new([ms(1)], &budget).start();
                while tries.nest(async { inner().await }).await.is_err() && tries.again().await {}
                Err(())
            }
            .boxed(),
            // Submitted by the closure itself, before the try is polled.
            Layer::Submit => limiter.submit(inner()).map(Result::unwrap).boxed(),
            Layer::ScopeChild => {
                async move { scope(async |s| s.spawn(inner()).map(Ok).await).await }.boxed()
            }
        }
    })
}

/// The tries that 1,000 slow, failing calls make through `layers`, outermost first.
async fn tries_through(layers: &[Layer], budget: &RetryBudget) -> u64 {
    let tries = Arc::new(AtomicU64::new(0));
    let counted = tries.clone();
    let mut call: Call = Arc::new(move || {
        counted.fetch_add(1, SeqCst);
        sleep(ms(10)).map(Err).boxed()
    });
    for &layer in layers.iter().rev() {
        call = wrap(call, layer, budget);
    }
    for _ in 0..1_000 {
        assert_eq!(call().await, Err(()));
    }
    tries.load(SeqCst)
}

#[test]
fn calls_that_nest_on_one_budget_earn_once() {
    use Layer::*;
    on_paused_clock(async {
        for layers in [
            &[Retry, Hedge][..],
            &[Retry, Retry],
            &[Hedge, Retry],
            &[Hedge, Hedge],
            &[Loop],
            &[Loop, Loop],
            &[Loop, Hedge],
            &[Loop, Retry],
            &[Retry, Loop],
            &[Hedge, Loop],
            &[Retry, Loop, Submit, Hedge],
            &[Retry, Hedge, Retry],
            &[Retry, Submit, Hedge],
            &[Hedge, Submit, Retry],
            &[Retry, ScopeChild, Hedge],
        ] {
            let tries = tries_through(layers, &RetryBudget::new(0.1, 0)).await;
            assert_eq!(tries, 1_100, "{layers:?}");
        }
    });
}

#[test]
fn a_retry_on_another_budget_between_two_calls_does_not_make_them_earn_twice() {
    on_paused_clock(async {
        for ratio in [0.0, 0.1] {
            let layers = [Layer::Retry, Layer::OtherRetry(ratio), Layer::Hedge];
            let budget = RetryBudget::new(0.1, 0);
            // The other budget doubles each call, and this one pays for 100 hedges.
            assert_eq!(tries_through(&layers, &budget).await, 2_100, "{ratio}");
        }
    });
}

/// A budget that earns one retry for each first try, and has room for 100.
fn spent() -> RetryBudget {
    let budget = RetryBudget::new(1.0, 100);
    while budget.try_spend() {}
    budget
}

async fn succeed(budget: &RetryBudget) -> Result<(), ()> {
    Retry::new([], budget).run(|| ready(Ok(()))).await
}

#[test]
fn calls_that_nest_on_two_budgets_earn_for_both() {
    on_paused_clock(async {
        let (outer, inner) = (spent(), spent());
        let result = Retry::new([], &outer).run(|| succeed(&inner)).await;
        assert_eq!(
            (result, outer.available(), inner.available()),
            (Ok(()), 1, 1)
        );
    });
}

#[test]
fn each_call_of_a_fan_out_in_a_try_earns() {
    on_paused_clock(async {
        let budget = spent();
        let fan_out = || join_all((0..20).map(|_| succeed(&budget))).map(Ok::<_, ()>);
        Retry::new([], &budget).run(fan_out).await.unwrap();
        assert_eq!(budget.available(), 20);
    });
}

#[test]
fn work_that_outlives_the_try_that_started_it_goes_on_earning() {
    on_paused_clock(async {
        let (budget, group) = (spent(), TaskGroup::new());
        let start = || {
            let budget = budget.clone();
            ready(Ok::<_, ()>(group.spawn(async move {
                for _ in 0..20 {
                    sleep(ms(10)).await;
                    succeed(&budget).await.unwrap();
                }
            })))
        };
        let worker = Retry::new([], &budget).run(start).await.unwrap();
        worker.await.unwrap();
        assert_eq!(budget.available(), 20);
    });
}

#[test]
fn a_first_try_on_a_full_budget_allocates_nothing() {
    let budget = RetryBudget::new(1.0, 10);
    budget.count_first_try();
    let call = || assert_eq!(succeed(&budget).now_or_never(), Some(Ok(())));
    assert_eq!(allocation_counter::measure(call).count_total, 0);
}
