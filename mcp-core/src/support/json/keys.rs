//! The keys that an object may not have: one that it already has, and those that serde_json keeps for itself.

use std::borrow::Cow;
use std::collections::HashSet;

use memchr::memchr2;

use super::{JsonError, JsonErrorKind, RESERVED, strings};
use crate::support::util::cut;

/// Up to this many keys are compared one by one, with no allocation.
const FEW: usize = 8;

/// The keys of one object so far.
#[derive(Default)]
pub(crate) struct Keys<'a> {
    few: [&'a str; FEW],
    /// How many of `few` are in use.
    count: usize,
    /// Every key, once there are too many for `few` or one has had escapes.
    more: Option<HashSet<Cow<'a, str>>>,
}

impl<'a> Keys<'a> {
    #[inline(always)]
    pub(crate) fn add(&mut self, key: Cow<'a, str>) -> Result<(), JsonError> {
        if key.starts_with(RESERVED) {
            return Err(reserved(&key));
        }
        match key {
            Cow::Borrowed(key) if self.count < FEW && self.more.is_none() => self.add_to_few(key),
            key => self.add_to_more(key),
        }
    }

    #[inline(always)]
    fn add_to_few(&mut self, key: &'a str) -> Result<(), JsonError> {
        if self.few[..self.count].contains(&key) {
            return Err(repeated(key));
        }
        self.few[self.count] = key;
        self.count += 1;
        Ok(())
    }

    #[inline(never)]
    fn add_to_more(&mut self, key: Cow<'a, str>) -> Result<(), JsonError> {
        let few = self.few[..self.count].iter().copied();
        let more = self.more.get_or_insert_with(|| few.map(Cow::Borrowed).collect());
        match more.replace(key) {
            Some(key) => Err(repeated(&key)),
            None => Ok(()),
        }
    }
}

#[cold]
fn repeated(key: &str) -> JsonError {
    JsonErrorKind::RepeatedKey(cut(key, 64).into_owned()).into()
}

#[cold]
fn reserved(key: &str) -> JsonError {
    JsonErrorKind::ReservedKey(cut(key, 64).into_owned()).into()
}

/// Fails if any object in `text`, however deep, has one of serde_json's private keys.
pub(crate) fn refuse_reserved_keys(text: &str) -> Result<(), JsonError> {
    // Such a key starts with a dollar sign, or with an escape that stands for one.
    if text.len() <= RESERVED.len() || memchr2(b'$', b'\\', text.as_bytes()).is_none() {
        return Ok(());
    }
    let keys = strings(text).filter(|string| string.is_key());
    let found = keys
        .filter_map(|key| key.value().ok())
        .find(|key| key.starts_with(RESERVED));
    found.map_or(Ok(()), |key| Err(reserved(&key)))
}
