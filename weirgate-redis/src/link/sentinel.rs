//! Keeps asking the sentinels which server is the primary.
//!
//! A primary that has been replaced takes writes until a sentinel demotes it, which can be many
//! seconds later. So a member does not wait for its connection to fail: it leaves within a sixth of
//! a lease, well before the new primary admits anybody.

use std::collections::HashMap;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::connection::Connection;
use super::dial::Dialer;
use super::error::ConnectError;
use super::node::Node;

const LONGEST_PERIOD: Duration = Duration::from_secs(1);
const REPLY_TIMEOUT: Duration = Duration::from_secs(2);

/// Each sentinel's last answer, once it has had the time to give one.
type Answers = Vec<Option<Result<Answer, ConnectError>>>;

struct Answer {
    /// Rises with each failover.
    epoch: u64,
    primary: Node,
}

pub(super) struct Sentinels {
    answers: watch::Receiver<Answers>,
    _watchers: JoinSet<()>,
}

impl Sentinels {
    pub(super) fn watch(nodes: Vec<Node>, master: &str, dialer: &Dialer, lease: Duration) -> Self {
        let (sender, answers) = watch::channel(nodes.iter().map(|_| None).collect::<Answers>());
        let period = LONGEST_PERIOD.min(lease / 6);
        let watchers = nodes.into_iter().enumerate().map(|(index, node)| {
            let (sender, master, dialer) = (sender.clone(), master.to_owned(), dialer.clone());
            async move {
                let mut connection = None;
                loop {
                    let answer =
                        timeout(REPLY_TIMEOUT, ask(&node, &master, &dialer, &mut connection));
                    let answer = answer
                        .await
                        .unwrap_or_else(|_| Err(ConnectError::timed_out()));
                    sender.send_modify(|answers| answers[index] = Some(answer));
                    sleep(period.mul_f64(0.75 + fastrand::f64() / 4.0)).await;
                }
            }
        });
        Self {
            _watchers: watchers.collect(),
            answers,
        }
    }

    pub(super) async fn primary(&self) -> Result<Node, ConnectError> {
        let mut answers = self.answers.clone();
        let is_settled = |all: &Answers| latest(all).is_some() || all.iter().all(Option::is_some);
        _ = answers.wait_for(is_settled).await;
        let answers = answers.borrow();
        latest(&answers).cloned().ok_or_else(|| {
            let errors = answers
                .iter()
                .flatten()
                .filter_map(|answer| answer.as_ref().err());
            ConnectError::most_telling(errors.cloned())
        })
    }

    /// Resolves when the sentinels name another primary than `node`.
    pub(super) fn replace(&self, node: Node) -> impl Future<Output = ()> + use<> {
        let mut answers = self.answers.clone();
        let is_replaced =
            move |all: &Answers| latest(all).is_some_and(|new| new.address != node.address);
        async move { _ = answers.wait_for(is_replaced).await }
    }
}

fn latest(answers: &Answers) -> Option<&Node> {
    let answers = answers.iter().flatten().flatten();
    Some(&answers.max_by_key(|answer| answer.epoch)?.primary)
}

/// Leaves a connection in `kept` only if it has answered.
async fn ask(
    sentinel: &Node,
    master: &str,
    dialer: &Dialer,
    kept: &mut Option<Connection>,
) -> Result<Answer, ConnectError> {
    let mut connection = match kept.take() {
        Some(connection) if !connection.is_broken() => connection,
        _ => {
            let settings = sentinel.settings.clone().set_db(0);
            dialer
                .open(&Node {
                    settings,
                    ..sentinel.clone()
                })
                .await?
        }
    };
    // During a failover the first reply still has the old address.
    let mut questions = redis::pipe();
    questions.cmd("SENTINEL").arg(("MASTER", master));
    questions
        .cmd("SENTINEL")
        .arg(("GET-MASTER-ADDR-BY-NAME", master));
    let replies = questions.query_async(&mut connection.redis).await;
    let (state, (host, port)): (HashMap<String, String>, (String, u16)) = replies?;
    *kept = Some(connection);
    let epoch = state.get("config-epoch").and_then(|text| text.parse().ok());
    Ok(Answer {
        epoch: epoch.unwrap_or(0),
        primary: sentinel.neighbour(&host, port),
    })
}
