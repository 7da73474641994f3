//! Reading a server's `Retry-After`.

use std::time::{Duration, SystemTime};

use http::header::{DATE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue};
use weirgate_tower::retry_after;

fn headers(value: &str) -> HeaderMap {
    let value = HeaderValue::from_bytes(value.as_bytes()).unwrap();
    HeaderMap::from_iter([(RETRY_AFTER, value)])
}

fn seconds(value: &str) -> Option<u64> {
    retry_after(&headers(value)).map(|wait| wait.as_secs())
}

#[test]
fn seconds_are_obeyed_up_to_the_cap() {
    assert_eq!(seconds("0"), Some(0));
    assert_eq!(seconds(" 120 "), Some(120));
    assert_eq!(seconds("31536000"), Some(300));
    assert_eq!(seconds(&"9".repeat(40)), Some(300));
}

#[test]
fn a_date_is_obeyed_up_to_the_cap() {
    let after = |wait| httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(wait));
    assert!(matches!(seconds(&after(200)), Some(170..=200)));
    assert_eq!(seconds(&after(31_536_000)), Some(300));
}

#[test]
fn a_date_is_measured_by_the_servers_clock() {
    for date in [
        "Sun, 06 Nov 1994 08:49:37 GMT",
        "Sunday, 06-Nov-94 08:49:37 GMT",
        "Sun Nov  6 08:49:37 1994",
    ] {
        let mut headers = headers(date);
        headers.insert(DATE, "Sun, 06 Nov 1994 08:49:30 GMT".parse().unwrap());
        assert_eq!(retry_after(&headers), Some(Duration::from_secs(7)));
    }
}

#[test]
fn the_past_and_rubbish_ask_for_nothing() {
    assert_eq!(retry_after(&HeaderMap::new()), None);
    let past = "Sun, 06 Nov 1994 08:49:37 GMT";
    for value in [past, "", "soon", "-1", "+1", "1e9", "1 2", "٣"] {
        assert_eq!(seconds(value), None, "{value}");
    }
}
