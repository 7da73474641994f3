//! The `incidents` example: each hang is named, with the line that caused it.

use std::time::Duration;

use tokio::process::Command;
use tokio::time::timeout;

/// The site of the example's line that has this text, as the library prints it.
fn site(text: &str) -> String {
    let mut lines = include_str!("../../incidents.rs").lines();
    let index = lines.position(|line| line.contains(text)).unwrap();
    format!("incidents.rs:{}", index + 1)
}

#[tokio::test]
async fn each_incident_is_logged_and_dumped_with_its_call_site() -> anyhow::Result<()> {
    let mut program = Command::new(env!("CARGO_BIN_EXE_incidents_under_test"));
    let output = program.kill_on_drop(true).output();
    let output = timeout(Duration::from_secs(60), output).await??;
    assert!(output.status.success(), "{output:?}");
    let printed = String::from_utf8(output.stdout)?;
    let incidents = Vec::from_iter(printed.split("== ").skip(1));
    let has_line = |incident: usize, parts: &[&str]| {
        let mut lines = incidents[incident].lines();
        let is_found = lines.any(|line| parts.iter().all(|part| line.contains(part)));
        assert!(is_found, "no line has {parts:?} in\n{printed}");
    };

    has_line(0, &["WARN", "payments", &site("it has no timeout")]);
    has_line(0, &["2 x task", "waiting for limiter \"payments\""]);
    has_line(1, &["ERROR", &site("it already has a slot")]);
    has_line(1, &["The reports gave", "Ok(())", "Err(Deadlock)"]);
    has_line(2, &["WARN", "3 x permit", &site("exports.acquire()")]);
    has_line(
        2,
        &["limiter \"exports\"", "3 of 3, 1 waiting", "stalled for"],
    );
    assert!(!printed.contains("weirgate/src"), "{printed}");
    Ok(())
}
