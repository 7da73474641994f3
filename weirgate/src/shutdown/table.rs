//! Prints a [`Report`] as a table.

use std::time::Duration;
use std::{array, fmt};

use super::report::Phases;
use super::{Report, Step};

type Row = [String; 7];

const HEADINGS: [&str; 7] = [
    "step",
    "outcome",
    "producer stop",
    "drain",
    "queue cancel",
    "close",
    "detail",
];

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = vec![HEADINGS.map(String::from)];
        rows.extend(self.steps.iter().map(|step| {
            row(
                &step.name,
                step.outcome.label(),
                step.phases(),
                &detail(step),
            )
        }));
        let totals = array::from_fn(|phase| {
            let times = self.steps.iter().filter_map(|step| step.phases()[phase]);
            times.reduce(Duration::saturating_add)
        });
        let verdict = if self.is_clean() {
            "clean"
        } else {
            "not clean"
        };
        let mut elapsed = format!("{} in all", seconds(self.elapsed()));
        if !self.lame_duck.is_zero() {
            elapsed += &format!(", with {} of lame duck", seconds(self.lame_duck));
        }
        rows.push(row("total", verdict, totals, &elapsed));

        let [w0, w1, w2, w3, w4, w5] = array::from_fn(|column| {
            let widths = rows.iter().map(|row| row[column].chars().count());
            // The formatter panics on a width that is over `u16::MAX`.
            widths.max().unwrap_or(0).min(u16::MAX.into())
        });
        for (index, [name, outcome, stop, drain, cancel, close, detail]) in rows.iter().enumerate()
        {
            let line = format!(
                "{name:w0$}  {outcome:w1$}  {stop:>w2$}  {drain:>w3$}  {cancel:>w4$}  {close:>w5$}  {detail}"
            );
            let separator = if index == 0 { "" } else { "\n" };
            write!(f, "{separator}{}", line.trim_end())?;
        }
        Ok(())
    }
}

fn row(name: &str, outcome: &str, phases: Phases, detail: &str) -> Row {
    let [stop, drain, cancel, close] = phases.map(|time| time.map_or_else(|| "-".into(), seconds));
    let (name, detail) = (one_line(name), one_line(detail));
    [name, outcome.into(), stop, drain, cancel, close, detail]
}

fn detail(step: &Step) -> String {
    let counts = step.drained.into_iter().flat_map(|drained| {
        [
            (drained.finished, "finished"),
            (drained.faulted, "faulted"),
            (drained.cancelled, "cancelled"),
            (drained.aborted, "aborted"),
            (drained.abandoned, "abandoned"),
        ]
    });
    let counts = counts
        .filter(|&(count, _)| count > 0)
        .map(|(count, fate)| format!("{count} {fate}"));
    let parts: Vec<_> = step.outcome.cause().into_iter().chain(counts).collect();
    parts.join(", ")
}

fn seconds(time: Duration) -> String {
    format!("{:.3}s", time.as_secs_f64())
}

/// Keeps a name or a message from breaking its row or driving the terminal.
pub(super) fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}
