//! Where the messages of a gRPC or gRPC-Web body begin and end.
//!
//! Each has a prefix of five bytes: flags, then its length. gRPC-Web sends its trailers as a last
//! message, and its text form is all in base64.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use http::HeaderMap;

use crate::grpc::{self, Flavor};

const PREFIX: usize = 5;
const TRAILERS_FLAG: u8 = 0x80;
const MAX_TRAILERS: usize = 64 * 1024;

#[derive(Default)]
pub(super) struct Framing {
    is_text: bool,
    /// Base64 digits short of a group of four.
    digits: Vec<u8>,
    prefix: [u8; PREFIX],
    /// How much of the current message has passed, with its prefix.
    offset: usize,
    has_whole_message: bool,
    trailers: Vec<u8>,
}

impl Framing {
    pub(super) fn new(flavor: Flavor) -> Box<Self> {
        Box::new(Self {
            is_text: flavor == Flavor::WebText,
            ..Self::default()
        })
    }

    pub(super) fn advance(&mut self, data: &[u8]) {
        if !self.is_text {
            return self.advance_binary(data);
        }
        // A group at a time, since each piece of the text has its own padding.
        for &digit in data {
            self.digits.push(digit);
            if self.digits.len() == 4 {
                let mut bytes = [0; 3];
                let len = BASE64_STANDARD.decode_slice(&self.digits, &mut bytes);
                self.digits.clear();
                self.advance_binary(&bytes[..len.unwrap_or(0)]);
            }
        }
    }

    fn advance_binary(&mut self, mut data: &[u8]) {
        while !data.is_empty() {
            let (part, rest) = data.split_at((self.known_len() - self.offset).min(data.len()));
            if self.offset < PREFIX {
                self.prefix[self.offset..][..part.len()].copy_from_slice(part);
            } else if self.prefix[0] & TRAILERS_FLAG != 0 {
                let room = MAX_TRAILERS - self.trailers.len();
                self.trailers.extend(part.iter().take(room));
            }
            self.offset += part.len();
            if self.offset == self.known_len() {
                (self.offset, self.has_whole_message) = (0, true);
            }
            data = rest;
        }
    }

    /// The length of the current message, as far as its prefix has told.
    fn known_len(&self) -> usize {
        let [_, len @ ..] = self.prefix;
        match self.offset < PREFIX {
            true => PREFIX,
            false => PREFIX.saturating_add(u32::from_be_bytes(len) as usize),
        }
    }

    pub(super) fn is_between_messages(&self) -> bool {
        self.offset == 0 && self.digits.is_empty()
    }

    /// The bytes still to come of a first message that has begun.
    pub(super) fn missing_of_first(&self) -> Option<usize> {
        (!self.has_whole_message && self.offset > 0).then(|| self.known_len() - self.offset)
    }

    /// Whether gRPC-Web trailers have passed whole, and report a fault of the server.
    pub(super) fn has_server_error(&self) -> bool {
        let mut fields = self.trailers.split(|&byte| byte == b'\n');
        self.is_between_messages()
            && fields.any(|field| match field.split_at_checked("grpc-status:".len()) {
                Some((name, code)) if name.eq_ignore_ascii_case(b"grpc-status:") => {
                    grpc::is_server_error_code(code.trim_ascii())
                }
                _ => false,
            })
    }

    /// `fields` as gRPC-Web trailers, unless the body is at a point where none can follow.
    pub(super) fn encode_trailers(&self, fields: &HeaderMap) -> Option<Bytes> {
        if !self.is_between_messages() || !self.trailers.is_empty() {
            return None;
        }
        let lines = fields
            .iter()
            .flat_map(|(name, value)| [name.as_ref(), b":".as_slice(), value.as_ref(), b"\r\n"]);
        let text = Vec::from_iter(lines).concat();
        let len = (text.len() as u32).to_be_bytes();
        let message = [&[TRAILERS_FLAG], len.as_slice(), &text].concat();
        Some(match self.is_text {
            true => BASE64_STANDARD.encode(message).into(),
            false => message.into(),
        })
    }
}
