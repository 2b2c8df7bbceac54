//! The builder's methods for events.

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Builder;
use crate::extensions::events::{Event, Events, Page, Query};
use crate::handler::context::Context;
use crate::handler::error::{Error, HandlerResult};
use crate::items::definition::Arguments;

/// # Events
impl<S: Send + Sync + 'static> Builder<S> {
    /// Adds a type of event that you [emit](Events::emit), and whose log the library keeps.
    ///
    /// A subscriber gives the arguments `A`. Of the events that are addressed to it, it gets those whose payload `P`
    /// passes `filter`.
    pub fn event<A, P, F>(self, event: Event, filter: F) -> Self
    where
        A: Arguments,
        P: Serialize + DeserializeOwned + JsonSchema + 'static,
        F: Fn(&A, &P, &Context<S>) -> bool + Send + Sync + 'static,
    {
        self.define(|group| group.event(event, filter))
    }

    /// Adds a type of event that `source` reads from your own table, a [`Page`] at a time. It must give only what the
    /// context's caller may see. [`Events::announce`] says when there is news.
    ///
    /// `C` is a position in the table, such as a row's number. Clients keep it, can read it, and can make one up.
    ///
    /// ```
    /// # use mcp_core as mcp_tower;
    /// use mcp_tower::events::{Event, Page, Query};
    /// use mcp_tower::{Error, NoArgs, Server};
    ///
    /// # #[derive(serde::Serialize, schemars::JsonSchema)]
    /// # struct Paid {}
    /// # async fn last_payment() -> Result<i64, Error> { Ok(0) }
    /// # async fn payments(_: Option<&str>, _: i64, _: usize) -> Result<Vec<(i64, std::time::SystemTime, Paid)>, Error> { Ok(vec![]) }
    /// let event = Event::new("invoice.paid", "An invoice was paid.");
    /// let server = Server::builder("billing", "1.0").event_source(event, async |_: NoArgs, query: Query<i64>, cx| {
    ///     let Some(after) = query.after else {
    ///         return Ok(Page::at(last_payment().await?));
    ///     };
    ///     let mut page = Page::at(after);
    ///     for (number, time, paid) in payments(cx.caller().tenant(), after, query.limit).await? {
    ///         page.push(number, time, paid);
    ///     }
    ///     Ok(page)
    /// });
    /// ```
    pub fn event_source<A, P, C, F, Fut>(self, event: Event, source: F) -> Self
    where
        A: Arguments,
        P: Serialize + JsonSchema + 'static,
        C: Serialize + DeserializeOwned + 'static,
        F: FnOnce(A, Query<C>, Context<S>) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<Page<P, C>, Error>> + Send + 'static,
        Fut::Output: HandlerResult,
    {
        self.define(|group| group.event_source(event, source))
    }

    /// Ties this handle to the server, and takes its limits. A server whose event types all come from
    /// [catalogs](Self::catalogs) needs this to serve the extension.
    pub fn events(mut self, events: Events) -> Self {
        self.parts.events = Some(events);
        self
    }
}
