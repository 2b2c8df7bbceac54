//! From the event of a function URL, an API gateway or a load balancer to a request, and back.

pub(crate) mod buffered;
pub(crate) mod error;
pub(crate) mod event;
pub(crate) mod front_door;
pub(crate) mod headers;
pub(crate) mod reader;
pub(crate) mod streamed;
