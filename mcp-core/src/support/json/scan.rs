//! One pass over JSON text that checks it and builds nothing.
//!
//! serde_json can pass over a value too, but it reads the text twice to say where the value is, and does not notice a
//! repeated key.

use memchr::memmem;

use super::error::MAX_DEPTH;
use super::strings::{Literal, unescape};
use super::{JsonError, JsonErrorKind, Keys, Numbers, Rounding, Step, number};

type ReadValue<'a, 'f> = dyn FnMut(&mut Scan<'a>, &str) -> Result<(), JsonError> + 'f;

/// A position in JSON text. After an error it is of no further use.
pub(crate) struct Scan<'a> {
    text: &'a str,
    next: usize,
    /// How many objects and arrays are open.
    depth: usize,
    rounding: Rounding,
    numbers: Numbers,
}

impl<'a> Scan<'a> {
    pub(crate) fn new(text: &'a str, depth: usize, rounding: Rounding) -> Self {
        Self {
            text,
            next: 0,
            depth,
            rounding,
            numbers: Numbers::Plain,
        }
    }

    /// Reads a value, and returns its text.
    #[inline(never)]
    pub(crate) fn value(&mut self) -> Result<&'a str, JsonError> {
        self.peek()?;
        let start = self.next;
        self.skip_value()?;
        Ok(&self.text[start..self.next])
    }

    /// Like [`value`](Self::value), and also says what numbers the value holds.
    pub(crate) fn value_and_numbers(&mut self) -> Result<(&'a str, Numbers), JsonError> {
        self.numbers = Numbers::Plain;
        Ok((self.value()?, self.numbers))
    }

    /// Reads an object. `read_value` is given each key, and must read the value that follows it.
    ///
    /// It is not generic, because a copy for each reader costs a small message more in cache misses than it saves.
    #[inline(never)]
    pub(crate) fn members(&mut self, read_value: &mut ReadValue<'a, '_>) -> Result<(), JsonError> {
        let mut keys = Keys::default();
        let mut has_more = self.open(b'{', b'}')?;
        while has_more {
            let key = self.string()?.value().map_err(bad_escape)?;
            self.expect(b':')?;
            read_value(self, &key).map_err(|error| error.within(Step::Field(key.to_string())))?;
            keys.add(key)?;
            has_more = self.comma_or_close(b'}')?;
        }
        Ok(())
    }

    /// Refuses anything but white space after the last value.
    pub(crate) fn end(&self) -> Result<(), JsonError> {
        if self.text.as_bytes()[self.next..].iter().all(is_space) {
            Ok(())
        } else {
            Err(malformed())
        }
    }

    #[inline(never)]
    fn skip_value(&mut self) -> Result<(), JsonError> {
        match self.peek()? {
            b'"' => {
                let string = self.string()?;
                if string.has_escapes {
                    check_unicode_escapes(&self.text[string.span()])?;
                }
                Ok(())
            }
            b'-' | b'0'..=b'9' => {
                let (length, kind) = number::read(&self.text[self.next..], self.rounding)?;
                self.next += length;
                if kind > self.numbers {
                    self.numbers = kind;
                }
                Ok(())
            }
            b'{' => self.members(&mut |scan, _key| scan.skip_value()),
            b'[' => self.array(),
            _ => self.word(),
        }
    }

    fn array(&mut self) -> Result<(), JsonError> {
        let mut index = 0;
        let mut has_more = self.open(b'[', b']')?;
        while has_more {
            self.skip_value().map_err(|error| error.within(Step::Item(index)))?;
            index += 1;
            has_more = self.comma_or_close(b']')?;
        }
        Ok(())
    }

    fn word(&mut self) -> Result<(), JsonError> {
        let rest = &self.text.as_bytes()[self.next..];
        let mut words = ["true", "false", "null"].into_iter();
        let word = words.find(|word| rest.starts_with(word.as_bytes()));
        self.next += word.ok_or_else(malformed)?.len();
        Ok(())
    }

    #[inline(always)]
    fn string(&mut self) -> Result<Literal<'a>, JsonError> {
        if self.peek()? != b'"' {
            return Err(malformed());
        }
        let string = Literal::at(self.text, self.next).ok_or_else(malformed)?;
        self.next = string.end;
        Ok(string)
    }

    /// Enters an object or an array, and returns whether it has anything in it.
    #[inline(always)]
    fn open(&mut self, opening: u8, closing: u8) -> Result<bool, JsonError> {
        self.expect(opening)?;
        if self.depth >= MAX_DEPTH {
            return Err(JsonErrorKind::TooDeep.into());
        }
        if self.peek()? == closing {
            self.next += 1;
            return Ok(false);
        }
        self.depth += 1;
        Ok(true)
    }

    /// Reads what follows a member or an item, and returns whether another one follows.
    #[inline(always)]
    fn comma_or_close(&mut self, closing: u8) -> Result<bool, JsonError> {
        if self.peek()? == b',' {
            self.next += 1;
            return Ok(true);
        }
        self.expect(closing)?;
        self.depth -= 1;
        Ok(false)
    }

    #[inline(always)]
    fn expect(&mut self, byte: u8) -> Result<(), JsonError> {
        if self.peek()? != byte {
            return Err(malformed());
        }
        self.next += 1;
        Ok(())
    }

    /// Steps over white space, and returns the byte after it.
    #[inline(always)]
    fn peek(&mut self) -> Result<u8, JsonError> {
        loop {
            match self.text.as_bytes().get(self.next) {
                Some(&byte) if byte > b' ' => return Ok(byte),
                Some(byte) if is_space(byte) => self.next += 1,
                _ => return Err(malformed()),
            }
        }
    }
}

fn is_space(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b'\r')
}

#[inline(never)]
fn check_unicode_escapes(written: &str) -> Result<(), JsonError> {
    if memmem::find(written.as_bytes(), br"\u").is_some() {
        unescape(written).map_err(bad_escape)?;
    }
    Ok(())
}

#[cold]
fn malformed() -> JsonError {
    JsonErrorKind::Syntax("it is not JSON".into()).into()
}

/// serde_json has only these words for half of a surrogate pair, and no kind of error.
#[cold]
fn bad_escape(error: serde_json::Error) -> JsonError {
    if error.to_string().contains("hex escape") {
        JsonErrorKind::LoneSurrogate.into()
    } else {
        error.into()
    }
}
