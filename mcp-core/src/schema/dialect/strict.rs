//! Respells what JavaScript tolerates only without its `u` flag (ECMA-262, annex B.1.2).
//!
//! That is an escape that is not needed, a brace or bracket that stands for itself, a hyphen beside `\w` in a class,
//! and an octal escape. An escaped letter that ECMA-262 does not define is left alone: elsewhere it has a meaning.
//!
//! A POSIX class such as `[[:alpha:]]` is spelled out. Nobody who writes one means its brackets and colons as text.

/// The characters that may be escaped under the `u` flag.
const SYNTAX: &str = r"^$\.*+?()[]{}|/";

/// What follows the first bracket of each POSIX class, and the class's members.
const POSIX_CLASSES: [(&str, &str); 14] = [
    (":alnum:]", "0-9A-Za-z"),
    (":alpha:]", "A-Za-z"),
    (":ascii:]", r"\x00-\x7f"),
    (":blank:]", r"\t "),
    (":cntrl:]", r"\x00-\x1f\x7f"),
    (":digit:]", "0-9"),
    (":graph:]", "!-~"),
    (":lower:]", "a-z"),
    (":print:]", " -~"),
    (":punct:]", r"!-/:-@\[-`{-~"),
    (":space:]", r"\t-\r "),
    (":upper:]", "A-Z"),
    (":word:]", r"\w"),
    (":xdigit:]", "0-9A-Fa-f"),
];

/// A pattern with the same meaning, and what was seen on the way through it.
#[derive(Default)]
pub(super) struct Strict {
    pub(super) text: String,
    /// Whether it has lookaround or a backreference.
    pub(super) backtracks: bool,
    pub(super) has_word_boundary: bool,
    /// Whether it has syntax that only some engines know, such as a flag, a named group or `\p{L}`.
    has_extension: bool,
}

/// What one character or escape stands for, as it is to be written.
enum Atom {
    One(String),
    /// A class such as `\w`, which cannot be the end of a range.
    Many(String),
}

#[derive(Clone, Copy, PartialEq)]
enum Position {
    InClass,
    Outside,
}

impl Strict {
    pub(super) fn of(source: &str) -> Self {
        let mut reader = Reader {
            rest: source,
            is_verbose: false,
            strict: Self::default(),
        };
        while let Some(c) = reader.next() {
            reader.term(c);
        }
        reader.strict
    }

    /// Whether JavaScript and Python both compile the text.
    pub(super) fn is_standard(&self) -> bool {
        !self.has_extension && jsonschema_regex::is_valid_ecma_regex(&self.text)
    }
}

struct Reader<'a> {
    rest: &'a str,
    /// Whether the flag `x` has been seen, under which spaces are ignored and `#` begins a comment.
    is_verbose: bool,
    strict: Strict,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.take(c.len_utf8());
        Some(c)
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest;
        taken
    }

    /// What comes next, as far as it passes `test`. Nothing is taken.
    fn peek_while(&self, test: impl Fn(char) -> bool) -> &'a str {
        &self.rest[..self.rest.find(|c| !test(c)).unwrap_or(self.rest.len())]
    }

    fn skip(&mut self, expected: &str) -> bool {
        let is_next = self.rest.starts_with(expected);
        if is_next {
            self.take(expected.len());
        }
        is_next
    }

    fn write(&mut self, text: &str) {
        self.strict.text.push_str(text);
    }

    fn term(&mut self, c: char) {
        match c {
            '\\' => {
                let (Atom::One(text) | Atom::Many(text)) = self.escape(Position::Outside);
                self.write(&text);
            }
            '(' => self.group(),
            '[' => self.class(),
            '{' => self.brace(),
            '}' => self.write(r"\}"),
            ']' => self.write(r"\]"),
            '#' if self.is_verbose => {
                let comment = self.take(self.peek_while(|c| c != '\n').len());
                self.write("#");
                self.write(comment);
            }
            _ => self.strict.text.push(c),
        }
    }

    fn group(&mut self) {
        self.write("(");
        if ["?=", "?!", "?<=", "?<!"]
            .iter()
            .any(|start| self.rest.starts_with(start))
        {
            self.strict.backtracks = true;
        } else if !self.rest.starts_with("?:") && self.skip("?") {
            self.write("?");
            self.strict.has_extension = true;
            self.is_verbose |= self.peek_while(|c| c.is_ascii_alphabetic()).contains('x');
        }
    }

    /// A count such as `{1,5}`, or else a brace that stands for itself.
    fn brace(&mut self) {
        let inside = self.peek_while(|c| c.is_ascii_digit() || c == ',' || c == ' ');
        let is_count = self.rest[inside.len()..].starts_with('}')
            && inside.contains(|c: char| c.is_ascii_digit())
            && inside.matches(',').count() <= 1;
        if !is_count {
            return self.write(r"\{");
        }
        // Nobody who writes `{1, 5}` or `{,5}` means the text, which is how JavaScript reads it.
        let count = self.take(inside.len() + 1).replace(' ', "");
        self.write(if count.starts_with(',') { "{0" } else { "{" });
        self.write(&count);
    }

    fn class(&mut self) {
        let is_negated = self.skip("^");
        let has_leading_bracket = self.skip("]");
        // In JavaScript that bracket ends an empty class. Elsewhere it is a member, and another bracket follows.
        let next_bracket = self.rest.matches(['[', ']']).next();
        if has_leading_bracket && next_bracket != Some("]") {
            return self.write(if is_negated { r"[\s\S]" } else { r"[^\s\S]" });
        }
        self.write(if is_negated { "[^" } else { "[" });
        if has_leading_bracket {
            self.write(r"\]");
        }
        while !self.skip("]") {
            let Some(first) = self.member() else { return };
            let last = if self.skip_inner_hyphen() { self.member() } else { None };
            match (first, last) {
                (Atom::One(only) | Atom::Many(only), None) => self.write(&only),
                (Atom::One(first), Some(Atom::One(last))) => self.write(&format!("{first}-{last}")),
                (Atom::One(first) | Atom::Many(first), Some(Atom::One(last) | Atom::Many(last))) => {
                    for member in [first.as_str(), "-", last.as_str()] {
                        self.write(if member == "-" { r"\-" } else { member });
                    }
                    // It would make a range of the member that was just written.
                    if self.skip_inner_hyphen() {
                        self.write(r"\-");
                    }
                }
            }
        }
        self.write("]");
    }

    fn skip_inner_hyphen(&mut self) -> bool {
        !self.rest.starts_with("-]") && self.skip("-")
    }

    fn member(&mut self) -> Option<Atom> {
        Some(match self.next()? {
            '\\' => self.escape(Position::InClass),
            '[' => match POSIX_CLASSES.iter().find(|(name, _)| self.skip(name)) {
                Some((_, members)) => Atom::Many((*members).into()),
                None => Atom::One(r"\[".into()),
            },
            c => Atom::One(c.into()),
        })
    }

    /// Reads what follows a backslash.
    fn escape(&mut self, position: Position) -> Atom {
        if let Some(code) = self.unusual_code(position) {
            return Atom::One(format!(r"\x{code:02x}"));
        }
        if let Some(c) = self.surrogate_pair() {
            return Atom::One(c.into());
        }
        let Some(c) = self.next() else {
            return Atom::One(r"\".into());
        };
        let mut written = format!(r"\{c}");
        match c {
            'd' | 'D' | 's' | 'S' | 'w' | 'W' => return Atom::Many(written),
            'f' | 'n' | 'r' | 't' | 'v' => {}
            'b' | 'B' => self.strict.has_word_boundary = true,
            '1'..='9' => self.strict.backtracks = true,
            // The end of the text in Python, Java, Ruby and .NET.
            'Z' if position == Position::Outside => return Atom::One("$".into()),
            'x' if self.hex(0, 2).is_some() => written.push_str(self.take(2)),
            'u' if self.hex(0, 4).is_some() => written.push_str(self.take(4)),
            _ if c.is_ascii_alphanumeric() => {
                self.strict.has_extension = true;
                written.push_str(self.argument(c));
                if matches!(c, 'p' | 'P') {
                    return Atom::Many(written);
                }
            }
            '-' if position == Position::InClass => {}
            _ if SYNTAX.contains(c) => {}
            _ if self.is_verbose && (c == '#' || c.is_whitespace()) => {}
            _ => return Atom::One(c.into()),
        }
        Atom::One(written)
    }

    /// Takes the `{…}` of an escape such as `\p{L}`, or the letter of `\pL`.
    fn argument(&mut self, escape: char) -> &'a str {
        let length = match self.rest.as_bytes().first() {
            Some(b'{') => self.rest.find('}').map_or(self.rest.len(), |end| end + 1),
            Some(b'A'..=b'Z') if matches!(escape, 'p' | 'P') => 1,
            _ => 0,
        };
        self.take(length)
    }

    /// Takes an octal escape, a control escape such as `\cJ`, or the backspace `[\b]`.
    fn unusual_code(&mut self, position: Position) -> Option<u8> {
        let (code, length) = match *self.rest.as_bytes() {
            [b'c', letter, ..] if letter.is_ascii_alphabetic() => (letter % 32, 2),
            [b'b', ..] if position == Position::InClass => (0x08, 1),
            // Outside a class, any other digit begins a backreference.
            [digit @ b'0'..=b'7', ..] if digit == b'0' || position == Position::InClass => {
                let most = if digit <= b'3' { 3 } else { 2 };
                let digits = self.rest.bytes().take(most);
                let length = digits.take_while(|digit| matches!(digit, b'0'..=b'7')).count();
                (u8::from_str_radix(&self.rest[..length], 8).ok()?, length)
            }
            _ => return None,
        };
        self.take(length);
        Some(code)
    }

    /// Takes two escapes that are the halves of one character, such as `\uD83D\uDE00`.
    fn surrogate_pair(&mut self) -> Option<char> {
        const SHAPE: &str = r"uD83D\uDE00";
        if !self.rest.starts_with('u') || self.rest.get(5..7) != Some(r"\u") {
            return None;
        }
        let c = char::decode_utf16([self.hex(1, 4)?, self.hex(7, 4)?]).next()?.ok()?;
        if c.len_utf16() == 1 {
            return None;
        }
        self.take(SHAPE.len());
        Some(c)
    }

    /// The number that these bytes of what comes next are the hexadecimal digits of.
    fn hex(&self, start: usize, length: usize) -> Option<u16> {
        let digits = self.rest.get(start..start + length)?;
        if digits.starts_with('+') {
            return None;
        }
        u16::from_str_radix(digits, 16).ok()
    }
}
