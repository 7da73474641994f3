//! A list of URLs, read a little ahead of its use.

use std::fs::File;
use std::io::{self, BufReader, Bytes, Read};
use std::mem;
use std::path::Path;
use std::pin::Pin;
use std::task::{self, Poll};

use anyhow::{Context, ensure};
use encoding_rs_io::DecodeReaderBytes;
use futures::Stream;
use reqwest::Url;
use tokio::sync::mpsc;

const READ_AHEAD: usize = 64;
const LONGEST_LINE: usize = 64 << 10;
/// The characters that are kept of a longer line, to tell it by.
const EXCERPT: usize = 60;

/// A stream of the lines of a list that are neither blank nor `#` comments. It ends after a read error.
#[derive(Debug)]
pub struct UrlList(mpsc::Receiver<anyhow::Result<Line>>);

/// One line of a list.
#[derive(Debug)]
pub struct Line {
    /// Its place in the list, from 1.
    pub number: u64,
    /// Its text, trimmed but not yet checked.
    pub url: String,
    is_too_long: bool,
}

impl Line {
    /// The line as a URL.
    ///
    /// # Errors
    ///
    /// If it is not one HTTP URL.
    pub fn parse(&self) -> anyhow::Result<Url> {
        ensure!(
            !self.is_too_long,
            "the line is over 64 KiB; put one URL on a line"
        );
        let text = &self.url;
        // `Url` would escape these or drop them, and so fetch something that nobody listed.
        ensure!(
            !text.contains(char::REPLACEMENT_CHARACTER) && !text.contains('\0'),
            "not valid text; save the list as UTF-8"
        );
        ensure!(
            !text.contains(char::is_whitespace),
            "white space inside a URL; put one URL on a line, with %20 for a space"
        );
        let url = Url::parse(text).context("not a full URL, such as https://host/path")?;
        ensure!(
            matches!(url.scheme(), "http" | "https"),
            "the URL must start with http:// or https://"
        );
        Ok(url)
    }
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
    let mut bytes = with_plain_line_ends(BufReader::new(DecodeReaderBytes::new(source)).bytes());
    let is_skipped = |text: &str| text.is_empty() || text.starts_with('#');
    (1..)
        .map_while(move |number| read_line(&mut bytes, number).transpose())
        .filter(move |line| !line.as_ref().is_ok_and(|line| is_skipped(&line.url)))
}

/// Turns CR and CRLF into LF. A comment would otherwise swallow a list whose lines end in CR.
fn with_plain_line_ends(bytes: Bytes<impl Read>) -> impl Iterator<Item = io::Result<u8>> {
    let mut previous = 0;
    let mut plain = move |byte| match (mem::replace(&mut previous, byte), byte) {
        (b'\r', b'\n') => None,
        (_, b'\r') => Some(b'\n'),
        _ => Some(byte),
    };
    bytes
        .filter_map(move |byte| byte.map(&mut plain).transpose())
        .fuse()
}

fn read_line(input: impl Iterator<Item = io::Result<u8>>, number: u64) -> io::Result<Option<Line>> {
    let (mut bytes, mut input) = (Vec::new(), input.peekable());
    if input.peek().is_none() {
        return Ok(None);
    }
    for byte in input {
        match byte? {
            b'\n' => break,
            byte if bytes.len() <= LONGEST_LINE => bytes.push(byte),
            _ => {}
        }
    }

    let is_too_long = bytes.len() > LONGEST_LINE;
    let text = String::from_utf8_lossy(&bytes);
    let url = if is_too_long {
        text.trim().chars().take(EXCERPT).chain(['…']).collect()
    } else {
        text.trim().to_owned()
    };
    Ok(Some(Line {
        number,
        url,
        is_too_long,
    }))
}

impl Stream for UrlList {
    type Item = anyhow::Result<Line>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_recv(cx)
    }
}
