//! Wakes the streams that follow a topic, on this instance and on the others.

use std::sync::Arc;

use futures_util::future::select_all;

use crate::backend::SharedBackend;
use crate::backend::changes::{Channel, Listeners};
use crate::backend::watch::{Watch, Watchers};

pub(super) struct News {
    topics: Arc<Watchers<()>>,
    /// `None` if this process is the only one.
    channel: Option<Channel>,
}

/// One stream's interest in some topics.
pub(super) struct Follower<'a>(Vec<Watch<'a, ()>>);

impl News {
    pub(super) fn new(backend: Option<&SharedBackend>, server: &str) -> Self {
        let topics = Arc::new(Watchers::default());
        let channel =
            backend.map(|backend| Channel::new(backend.clone(), Some(server.to_owned()), Listeners::default()));
        if let Some(channel) = &channel {
            let topics = topics.clone();
            channel.on_topic_news(move |topic| topics.notify(topic, ()));
        }
        Self { topics, channel }
    }

    pub(super) fn tell_here(&self, topic: &str) {
        self.topics.notify(topic, ());
    }

    /// If this fails, the streams find the events when they next look by themselves.
    pub(super) async fn tell_everywhere(&self, topic: String) {
        if let Some(channel) = &self.channel {
            let _ = channel.publish_topic_news(topic).await;
        }
    }

    pub(super) async fn follow(&self, topics: impl Iterator<Item = String>) -> Follower<'_> {
        let follower = Follower(topics.map(|topic| self.topics.watch(&topic)).collect());
        if let Some(channel) = &self.channel {
            channel.follow().await;
        }
        follower
    }
}

impl Follower<'_> {
    /// Is ready once any of its topics has had news since this was last ready.
    pub(super) async fn news(&mut self) {
        select_all(self.0.iter_mut().map(|topic| Box::pin(topic.changed()))).await;
    }
}
