//! A test's subscription to a type of event.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::client::typed;
use super::{TestClient, TestError};

/// Reads the events of one type by polling. It comes from [`TestClient::subscribe`].
#[derive(Clone, Debug)]
pub struct TestSubscription {
    client: TestClient,
    /// Those of the next poll.
    params: Value,
}

impl TestClient {
    /// Subscribes to the events that happen from now on.
    pub async fn subscribe(&self, name: &str, arguments: Value) -> Result<TestSubscription, TestError> {
        let mut subscription = TestSubscription {
            client: self.clone(),
            params: json!({ "name": name, "arguments": arguments }),
        };
        subscription.events::<Value>().await?;
        Ok(subscription)
    }
}

impl TestSubscription {
    /// The payloads of the events since the last call, in order. It does not wait for any.
    ///
    /// # Errors
    ///
    /// If a poll is refused, or says that events were left out.
    pub async fn events<P: DeserializeOwned>(&mut self) -> Result<Vec<P>, TestError> {
        let (mut payloads, mut has_gap) = (Vec::new(), false);
        loop {
            let mut page = self.client.request("events/poll", self.params.clone()).await?;
            self.params["cursor"] = page["cursor"].take();
            has_gap |= page["truncated"] == true;
            for event in page["events"].as_array_mut().into_iter().flatten() {
                payloads.push(typed(event["data"].take())?);
            }
            match (page["hasMore"] == true, has_gap) {
                (true, _) => {}
                (false, true) => return Err(TestError::new("some events were left out")),
                (false, false) => return Ok(payloads),
            }
        }
    }
}
