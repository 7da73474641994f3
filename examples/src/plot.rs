//! Goodput over time, as SVG.

use crate::Trial;

const COLOURS: [&str; 2] = ["#0072b2", "#d55e00"];
const LEFT: usize = 50;
const BOTTOM: usize = 230;
const WIDTH: usize = 560;
const HEIGHT: usize = 180;
/// Answers a second between grid lines.
const GRID: usize = 50;

/// Draws the goodput of two named trials of one load, second by second.
pub fn goodput_plot(trials: [(&'static str, &Trial); 2]) -> String {
    let [(_, first), (_, second)] = trials;
    let seconds = first.goodput.len();
    let top = (first.peak().max(second.peak()) as usize + 1).next_multiple_of(GRID);
    let x = |second: usize| LEFT + WIDTH * second / seconds;
    let y = |goodput: usize| BOTTOM - HEIGHT * goodput / top;
    let text = |x: usize, y: usize, style: &str, text: &str| {
        format!(r#"<text x="{x}" y="{y}" {style}>{text}</text>"#)
    };

    let mut svg = vec![
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 260" width="640" font-family="sans-serif" font-size="13">"#.to_owned(),
        r#"<rect width="640" height="260" fill="white"/>"#.to_owned(),
        text(LEFT, 28, "", "Goodput, answers a second"),
    ];
    for goodput in (0..=top).step_by(GRID) {
        let (y, label) = (y(goodput), goodput.to_string());
        svg.push(format!(
            r#"<path d="M{LEFT} {y}h{WIDTH}" stroke="gainsboro"/>"#
        ));
        svg.push(text(LEFT - 8, y + 4, r#"text-anchor="end""#, &label));
    }
    for second in (0..=seconds).step_by(seconds.div_ceil(6)) {
        let label = format!("{second} s");
        svg.push(text(
            x(second),
            BOTTOM + 20,
            r#"text-anchor="middle""#,
            &label,
        ));
    }
    for (((name, trial), colour), legend) in trials.into_iter().zip(COLOURS).zip([380, 540]) {
        let point = |(second, &goodput)| format!("{},{}", x(second), y(goodput as usize));
        let points: Vec<_> = (1..).zip(&trial.goodput).map(point).collect();
        let points = points.join(" ");
        svg.push(format!(
            r#"<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>"#
        ));
        svg.push(text(legend, 28, &format!(r#"fill="{colour}""#), name));
    }
    svg.join("\n") + "\n</svg>\n"
}
