//! A list of URLs, read a little ahead of its use.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::pin::Pin;
use std::task::{self, Poll};

use anyhow::Context;
use encoding_rs_io::DecodeReaderBytes;
use futures::Stream;
use tokio::sync::mpsc;

const READ_AHEAD: usize = 64;

/// A stream of the lines of a list that are not blank. It ends after a read error.
#[derive(Debug)]
pub struct UrlList(mpsc::Receiver<anyhow::Result<Line>>);

/// One line of a list.
#[derive(Debug)]
pub struct Line {
    /// Its place in the list, from 1.
    pub number: u64,
    /// Its text, trimmed but not yet checked.
    pub url: String,
}

impl UrlList {
    /// Opens a file, or standard input for `-`: UTF-8, or UTF-16 with a byte order mark.
    ///
    /// # Errors
    ///
    /// If the file cannot be opened.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        if path == "-" {
            return Ok(Self::read("standard input".to_owned(), io::stdin()));
        }
        let name = path.display().to_string();
        let file = File::open(path).with_context(|| format!("cannot open {name}"))?;
        Ok(Self::read(name, file))
    }

    pub(crate) fn read(name: String, source: impl Read + Send + 'static) -> Self {
        let (sender, receiver) = mpsc::channel(READ_AHEAD);
        // Not Tokio's blocking pool: the runtime waits for that at exit, and input may never end.
        std::thread::spawn(move || {
            for line in lines(source) {
                let failed = line.is_err();
                let line = line.with_context(|| format!("cannot read {name}"));
                if sender.blocking_send(line).is_err() || failed {
                    break;
                }
            }
        });
        Self(receiver)
    }
}

fn lines(source: impl Read) -> impl Iterator<Item = io::Result<Line>> {
    let lines = BufReader::new(DecodeReaderBytes::new(source)).split(b'\n');
    (1..)
        .zip(lines)
        .map(|(number, bytes)| {
            let url = String::from_utf8_lossy(&bytes?).trim().to_owned();
            Ok(Line { number, url })
        })
        .filter(|line| !matches!(line, Ok(Line { url, .. }) if url.is_empty()))
}

impl Stream for UrlList {
    type Item = anyhow::Result<Line>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_recv(cx)
    }
}
