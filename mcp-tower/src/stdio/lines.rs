//! Splits input into lines of a limited length.

use std::io;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

use super::ids::{Id, IdFinder};

const READ_BUFFER_SIZE: usize = 64 * 1024;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) enum Line {
    Message(Vec<u8>),
    TooLong(Vec<Id>),
}

pub(super) struct Lines<R> {
    input: BufReader<R>,
    limit: usize,
    /// The line so far. It lives here so that `next` can be cancelled.
    line: Vec<u8>,
    /// Has read the start of an overlong line, whose rest is still to come.
    overlong: Option<IdFinder>,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub(super) fn new(input: R, limit: usize) -> Self {
        Self {
            input: BufReader::with_capacity(READ_BUFFER_SIZE, input),
            limit,
            line: Vec::new(),
            overlong: None,
        }
    }

    /// The next line that is not blank. The last needs no newline.
    pub(super) async fn next(&mut self) -> io::Result<Option<Line>> {
        loop {
            let room = self.limit.saturating_add("\r\n".len()) - self.line.len();
            let mut input = (&mut self.input).take(room as u64);
            input.read_until(b'\n', &mut self.line).await?;
            let line = std::mem::take(&mut self.line);
            let text = without_line_break(&line);
            if self.overlong.is_some() || text.len() > self.limit {
                let mut finder = self.overlong.take().unwrap_or_default();
                finder.read(&line);
                if line.is_empty() || line.ends_with(b"\n") {
                    return Ok(Some(Line::TooLong(finder.finish())));
                }
                self.overlong = Some(finder);
            } else if line.is_empty() {
                return Ok(None);
            } else if !is_blank(text) {
                return Ok(Some(Line::Message(line)));
            }
        }
    }
}

fn without_line_break(line: &[u8]) -> &[u8] {
    match line {
        [text @ .., b'\r', b'\n'] | [text @ .., b'\n'] => text,
        text => text,
    }
}

fn is_blank(text: &[u8]) -> bool {
    let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
    text.trim_ascii().is_empty()
}
