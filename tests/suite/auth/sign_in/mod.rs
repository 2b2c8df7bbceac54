//! Signing users in, as a browser and a client see it over HTTP.

mod clients;
mod consent;
mod fixture;
mod floods;
mod fuzzing;
mod providers;
mod stand_in;
mod stored;
mod tokens;
mod upstream;
mod webhooks;
