//! The event that the shop reads from its own table.

use serde_json::json;
use tests::modern;

use super::{call, result, start};

#[tokio::test]
async fn a_change_of_status_reaches_a_stream_and_can_be_polled_again() {
    let orders = start(&[]).await;
    let (client, name) = (&orders.client, "order.status_changed");
    let mut stream = client
        .post(&modern(
            "events/stream",
            json!({ "name": name, "arguments": { "order_id": 7 } }),
        ))
        .await;
    let cursor = stream.event().await.unwrap()["params"]["cursor"].take();
    for id in [6, 6, 7] {
        call(client, "cancel_order", json!({ "id": id })).await;
    }
    let changed = |id| json!({ "order_id": id, "status": "cancelled" });
    assert_eq!(stream.event().await.unwrap()["params"]["data"], changed(7));
    let page = result(
        client,
        &modern("events/poll", json!({ "name": name, "cursor": cursor })),
    )
    .await;
    assert_eq!(super::column(&page["events"], "data"), json!([changed(6), changed(7)]));
}
