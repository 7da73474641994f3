//! What the `dashboard` example answers, and at which millisecond of the paused clock.

use super::{Backends, request};

async fn expect(change: fn(&mut Backends), line: &str, millis: u128) {
    assert_eq!(request(change).await, (line.to_owned(), millis));
}

#[tokio::test(start_paused = true)]
async fn the_page_skips_what_is_down_and_does_not_wait_for_the_slower_replica() {
    expect(|_| {}, r#"Ada, replica 3, ["news", "offers"]"#, 80).await;
}

#[tokio::test(start_paused = true)]
async fn a_late_widget_is_left_out_before_the_deadline() {
    let line = r#"Ada, replica 3, ["offers"]"#;
    expect(|b| b.widgets[0].millis = 5000, line, 250).await;
}

#[tokio::test(start_paused = true)]
async fn the_slower_replica_answers_when_the_faster_is_down() {
    let line = r#"Ada, replica 2, ["news", "offers"]"#;
    expect(|b| b.replicas[2].is_up = false, line, 200).await;
}

#[tokio::test(start_paused = true)]
async fn the_page_fails_when_the_last_replica_has() {
    let all_down = |b: &mut Backends| {
        for replica in &mut b.replicas {
            replica.is_up = false;
        }
    };
    expect(all_down, "error: no replica answered", 200).await;
}

#[tokio::test(start_paused = true)]
async fn a_failed_profile_fails_the_page_at_once() {
    expect(|b| b.profile.is_up = false, "error: Ada is down", 40).await;
}

#[tokio::test(start_paused = true)]
async fn a_late_profile_fails_the_page_at_the_deadline() {
    let line = format!("error: {}", weirgate::DeadlineExceeded);
    expect(|b| b.profile.millis = 5000, &line, 300).await;
}
