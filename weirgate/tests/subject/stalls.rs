//! Subjects in the dump, and the warning about a reader that holds one up.

use std::rc::Rc;
use std::thread::sleep;
use std::time::Duration;

use futures::{FutureExt, StreamExt, stream};
use weirgate::dump::{Entry, Kind};
use weirgate::{FlowExt, Subject, dump, share_while_read};

use crate::support::{ms, on_paused_clock, waiting};
use crate::warnings::Warnings;

fn site(line: u32) -> String {
    format!("({}:{line})", file!())
}

fn named(name: &str, stall_after: Duration) -> Subject<u32> {
    let builder = Subject::builder(1).name(name);
    builder.stall_after(stall_after).build()
}

fn made_at(kind: Kind, line: u32) -> Option<Entry> {
    let is_here = |it: &Entry| it.site.map(|it| (it.file(), it.line())) == Some((file!(), line));
    let mut entries = dump().entries.into_iter();
    entries.find(|it| it.kind == kind && is_here(it))
}

#[test]
fn the_dump_shows_a_subject_and_how_far_each_reader_is_behind() {
    let (subject, line) = (Subject::<Rc<u32>>::publish(2), line!());
    let (mut quick, quick_line) = (subject.subscribe(), line!());
    let (slow, slow_line) = ([(); 2].map(|()| subject.reader().subscribe()), line!());
    (0..2).for_each(|value| subject.try_emit(Rc::new(value)).unwrap());
    quick.next().now_or_never().unwrap();
    let emit = waiting(subject.emit(Rc::new(2)));

    let entry = made_at(Kind::Subject, line).unwrap();
    assert_eq!(format!("{entry:#}"), "2 of 2, 1 waiting, 3 readers");
    let facts = |it: &Entry| (it.site.unwrap().line(), it.count, it.load.unwrap().used);
    let readers = Vec::from_iter(entry.children.iter().map(facts));
    assert_eq!(readers, [(quick_line, 1, 1), (slow_line, 2, 4)]);

    drop(slow);
    let entry = made_at(Kind::Subject, line).unwrap();
    assert_eq!(format!("{entry:#}"), "1 of 2, 1 reader");
    drop((emit, quick));
    drop(subject);
    assert_eq!(made_at(Kind::Subject, line), None);
}

#[test]
fn every_way_to_make_or_feed_a_subject_shows_the_callers_line() {
    on_paused_clock(async {
        let (first, a) = (Subject::<u32>::behavior(0, 1), line!());
        let (second, b) = (Subject::<u32>::replay(1, 1), line!());
        let (_third, c) = (Subject::<u32>::builder(1).lossy().build(), line!());
        let _feeds = (
            stream::pending().share(first),
            share_while_read(second, stream::pending),
        );
        tokio::task::yield_now().await;
        for line in [a, b, c] {
            assert!(made_at(Kind::Subject, line).is_some(), "{}", dump());
        }
        assert!(!dump().to_string().contains("src/"), "{}", dump());
    });
}

#[test]
fn a_stall_names_only_the_readers_that_do_not_read_and_repeats_ever_less_often() {
    let warnings = Warnings::listen();
    let subject = named("prices", ms(20));
    let (mut reading, reading_line) = (subject.subscribe(), line!());
    let (_stuck, stuck_line) = ([subject.subscribe(), subject.subscribe()], line!());
    subject.try_emit(1).unwrap();
    reading.next().now_or_never().unwrap();
    let started = std::time::Instant::now();
    let _emit = waiting(subject.emit(2));

    let first = warnings.next();
    assert!(first.contains(r#"subject=subject "prices" ("#), "{first}");
    assert!(first.contains(&site(stuck_line)), "{first}");
    assert!(!first.contains(&site(reading_line)), "{first}");
    for _ in 0..3 {
        warnings.next();
    }
    // After 20, 60, 140 and 300 ms.
    assert!(started.elapsed() >= ms(250));
    let mut entries = dump().entries.into_iter();
    let entry = entries.find(|it| it.name.as_deref() == Some("prices"));
    assert!(entry.unwrap().load.unwrap().stalled_for.is_some());
}

#[test]
fn a_producer_that_is_only_ever_refused_is_stalled_too() {
    let warnings = Warnings::listen();
    let subject = named("refusing", ms(20));
    let (_stuck, line) = (subject.subscribe(), line!());
    subject.try_emit(1).unwrap();
    let warning = (0..1_000).find_map(|_| {
        subject.try_emit(2).unwrap_err();
        sleep(ms(15));
        warnings.try_next()
    });
    assert!(warning.unwrap().contains(&site(line)));
}

#[test]
fn a_slow_reader_that_moves_is_no_stall() {
    let warnings = Warnings::listen();
    let subject = named("slow", ms(700));
    let mut reader = subject.subscribe();
    subject.try_emit(0).unwrap();
    for value in 1..60 {
        let emit = waiting(subject.emit(value));
        sleep(ms(20));
        while reader.next().now_or_never().is_none() {}
        emit.output().unwrap();
    }
    assert_eq!(warnings.try_next(), None);
}

#[test]
fn a_full_subject_that_nobody_waits_for_is_no_stall() {
    let warnings = Warnings::listen();
    let subject = named("left alone", ms(300));
    let _unread = subject.subscribe();
    subject.try_emit(1).unwrap();
    drop(waiting(subject.emit(2)));
    sleep(ms(600));
    assert_eq!(warnings.try_next(), None);
}
