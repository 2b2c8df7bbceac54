//! HTTP, over real sockets.

mod http;
mod layers;
mod loopback;
mod origins;
mod sessions;
mod shared_sessions;
mod shutdown;
