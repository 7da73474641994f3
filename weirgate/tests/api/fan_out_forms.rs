//! Every way to run a concurrent map behind one call, so that a promise is tested on all of them.

use std::sync::Arc;

use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, Stream, StreamExt, stream};
use weirgate::FlowExt;

use crate::support::*;

/// An item gives its number, as a value or as an error.
pub type Numbered = Result<usize, usize>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Form {
    Collect,
    TryCollect,
    ForEach,
    TryForEach,
    Fold,
    TryFold,
    MapConcurrent,
    MapPerKey,
}
use Form::*;

pub const ALL: &[Form] = &[
    Collect,
    TryCollect,
    ForEach,
    TryForEach,
    Fold,
    TryFold,
    MapConcurrent,
    MapPerKey,
];
pub const IN_TASK: &[Form] = ALL.split_at(6).0;
pub const SPAWNED: &[Form] = ALL.split_at(6).1;
pub const WITH_CONSUMER: &[Form] = ALL.split_at(2).1;
pub const FALLIBLE: &[Form] = &[TryCollect, TryForEach, TryFold];

#[derive(Debug, Clone, Copy)]
pub struct Plan {
    pub form: Form,
    pub limit: usize,
    pub window: Option<usize>,
    pub is_ordered: bool,
    /// An item's key is its number modulo this.
    pub keys: usize,
}

type Callback<T> = Arc<dyn Fn(usize) -> BoxFuture<'static, T> + Send + Sync>;

impl Form {
    pub fn limit(self, limit: usize) -> Plan {
        Plan {
            form: self,
            limit,
            window: None,
            is_ordered: true,
            keys: usize::MAX,
        }
    }
}

impl Plan {
    pub fn window(mut self, window: usize) -> Self {
        self.window = Some(window);
        self
    }

    pub fn unordered(mut self) -> Self {
        self.is_ordered = false;
        self
    }

    pub fn map<Fut: Future<Output = Numbered> + Send + 'static>(
        self,
        input: impl Iterator<Item = usize> + Send + 'static,
        f: impl Fn(usize) -> Fut + Send + Sync + 'static,
    ) -> BoxFuture<'static, Result<Vec<usize>, usize>> {
        self.run(stream::iter(input), f, async |_| {})
    }

    /// Gives the values in the order that they were handed on. The collecting forms ignore `consume`.
    pub fn run<Fut, Consumed>(
        self,
        input: impl Stream<Item = usize> + Send + 'static,
        f: impl Fn(usize) -> Fut + Send + Sync + 'static,
        consume: impl Fn(usize) -> Consumed + Send + Sync + 'static,
    ) -> BoxFuture<'static, Result<Vec<usize>, usize>>
    where
        Fut: Future<Output = Numbered> + Send + 'static,
        Consumed: Future<Output = ()> + Send + 'static,
    {
        let f = Arc::new(move |n| f(n).boxed());
        let consume = Arc::new(move |n| consume(n).boxed());
        self.run_boxed(input.boxed(), f, consume).boxed()
    }

    async fn run_boxed(
        self,
        input: BoxStream<'static, usize>,
        f: Callback<Numbered>,
        consume: Callback<()>,
    ) -> Result<Vec<usize>, usize> {
        macro_rules! shaped {
            ($map:expr) => {{
                let mut map = $map;
                if let Some(window) = self.window {
                    map = map.window(window);
                }
                if self.is_ordered {
                    map
                } else {
                    map.unordered()
                }
            }};
        }
        let (limit, f) = (self.limit, move |n| f(n));
        let fanned = |input: BoxStream<'static, _>, f| shaped!(input.fan_out(limit, f));
        let push = |mut all: Vec<usize>, n| {
            all.push(n);
            consume(n).map(|()| all)
        };
        let mut all = Vec::new();
        let mut keep = |n| {
            all.push(n);
            consume(n)
        };
        let mut results = match self.form {
            Collect => return fanned(input, f).collect().await.into_iter().collect(),
            TryCollect => return fanned(input, f).try_collect().await,
            ForEach => {
                fanned(input, f).for_each(|n| keep(n.unwrap())).await;
                return Ok(all);
            }
            TryForEach => {
                fanned(input, f).try_for_each(|n| keep(n).map(Ok)).await?;
                return Ok(all);
            }
            Fold => {
                let step = |all, n: Numbered| push(all, n.unwrap());
                return Ok(fanned(input, f).fold(Vec::new(), step).await);
            }
            TryFold => {
                let step = |all, n| push(all, n).map(Ok);
                return fanned(input, f).try_fold(Vec::new(), step).await;
            }
            MapConcurrent => shaped!(input.map_concurrent(limit, f)).boxed(),
            MapPerKey => shaped!(input.map_per_key(limit, move |n| n % self.keys, f)).boxed(),
        };
        while let Some(result) = results.next().await {
            keep(result?).await;
        }
        Ok(all)
    }
}

/// Runs `test` for each form on both runtime flavours.
pub fn each<Fut: Future<Output = ()> + Send + 'static>(forms: &[Form], test: impl Fn(Form) -> Fut) {
    for &form in forms {
        println!("{form:?}");
        on_both_runtimes!(test(form));
    }
}

pub fn each_paused<Fut>(forms: &[Form], test: impl Fn(Form) -> Fut)
where
    Fut: Future<Output = ()> + Send + 'static,
{
    for &form in forms {
        println!("{form:?}");
        on_paused_clock(test(form));
    }
}

pub async fn taking(delay: u64, n: usize) -> Numbered {
    tokio::time::sleep(ms(delay)).await;
    Ok(n)
}

pub fn in_order(count: usize) -> Result<Vec<usize>, usize> {
    Ok((0..count).collect())
}
