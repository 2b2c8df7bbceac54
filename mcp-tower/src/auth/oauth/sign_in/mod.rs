//! An OAuth 2.1 authorization server for one resource: this server.
//!
//! ```text
//! authorize -> login -> consent ------------------------------> code -> token -> refresh, revoke
//! authorize ----------> consent -> the provider -> callback --> code
//! ```
//!
//! Until a user has signed in and agreed, nothing is stored: a registration is sealed into its client's id, and a
//! sign-in in progress into a form and a cookie. A code or a token is sealed too, and is good only while the record of
//! its connection says so.
//!
//! | Files | Job |
//! |---|---|
//! | `definition`, `options`, `login` | What an application says |
//! | `clients`, `documents`, `redirect` | Who is asking |
//! | `endpoints`, `params`, `error`, `secrets` | HTTP |
//! | `request`, `authorize`, `cookies`, `pages`, `users` | The browser's part |
//! | `tokens`, `grants`, `bearer`, `cache`, `connections`, `admin` | Codes and tokens |
//! | `provider`, `upstream` | GitHub, Google and OpenID Connect |

mod admin;
mod authorize;
mod bearer;
mod cache;
mod clients;
mod connections;
mod cookies;
mod definition;
mod documents;
mod endpoints;
mod error;
mod grants;
mod login;
mod options;
mod pages;
mod params;
mod provider;
mod redirect;
mod request;
mod secrets;
mod tokens;
mod upstream;
mod users;

pub use admin::Connection;
pub use clients::OAuthClient;
pub use definition::SignIn;
pub use login::{Browser, Login};
pub use pages::Consent;
