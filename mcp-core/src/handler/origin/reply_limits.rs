//! How large a reply may be.

use crate::handler::error::{CallError, Error};
use crate::protocol::Message;

#[derive(Clone, Copy)]
pub(crate) struct ReplyLimits {
    /// The server's limit on an item's result.
    pub(crate) result: usize,
    /// A serverless host's limit, which is on the reply as it is escaped inside a JSON string.
    pub(crate) host: usize,
    /// How many bytes of a reply name the server.
    pub(crate) server_info: usize,
}

impl ReplyLimits {
    pub(crate) fn check(self, reply: &Message) -> Result<(), Error> {
        let within = |size, limit| {
            if size > limit {
                Err(CallError::TooLarge { size, limit }.into())
            } else {
                Ok(())
            }
        };
        let parts = reply.parts();
        let size = parts.iter().map(|part| part.len()).sum::<usize>();
        // Escaping at most doubles JSON, so a smaller reply is not worth counting.
        if size > self.host / 2 {
            let escapes = parts
                .into_iter()
                .flatten()
                .filter(|byte| matches!(byte, b'"' | b'\\' | ..b' '));
            within(size + escapes.count(), self.host)?;
        }
        within(size, self.result)
    }
}
