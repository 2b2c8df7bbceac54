//! Wakes the streams that follow a topic, on this instance and on the others.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures_util::future::select_all;
use tokio::sync::watch;

use crate::backend::SharedBackend;
use crate::backend::changes::{Channel, Listeners};
use crate::support::util::lock;

type Topics = Mutex<HashMap<String, watch::Sender<()>>>;

pub(super) struct News {
    topics: Arc<Topics>,
    /// `None` if this process is the only one.
    channel: Option<Channel>,
}

/// One stream's interest in some topics.
pub(super) struct Follower<'a> {
    news: &'a News,
    topics: Vec<(String, watch::Receiver<()>)>,
}

fn wake(topics: &Topics, topic: &str) {
    if let Some(followers) = lock(topics).get(topic) {
        followers.send_replace(());
    }
}

impl News {
    pub(super) fn new(backend: Option<&SharedBackend>, server: &str) -> Self {
        let topics = Arc::<Topics>::default();
        let channel =
            backend.map(|backend| Channel::new(backend.clone(), Some(server.to_owned()), Listeners::default()));
        if let Some(channel) = &channel {
            let topics = topics.clone();
            channel.on_topic_news(move |topic| wake(&topics, topic));
        }
        Self { topics, channel }
    }

    pub(super) fn tell_here(&self, topic: &str) {
        wake(&self.topics, topic);
    }

    /// If this fails, the streams find the events when they next look by themselves.
    pub(super) async fn tell_everywhere(&self, topic: String) {
        if let Some(channel) = &self.channel {
            let _ = channel.publish_topic_news(topic).await;
        }
    }

    pub(super) async fn follow(&self, topics: impl Iterator<Item = String>) -> Follower<'_> {
        let subscribe = |topic: String| {
            let receiver = lock(&self.topics).entry(topic.clone()).or_default().subscribe();
            (topic, receiver)
        };
        let follower = Follower {
            news: self,
            topics: topics.map(subscribe).collect(),
        };
        if let Some(channel) = &self.channel {
            channel.follow().await;
        }
        follower
    }
}

impl Follower<'_> {
    /// Is ready once any of its topics has had news since this was last ready.
    pub(super) async fn news(&mut self) {
        let changes = self.topics.iter_mut().map(|(_, receiver)| Box::pin(receiver.changed()));
        let _ = select_all(changes).await;
    }
}

impl Drop for Follower<'_> {
    fn drop(&mut self) {
        let mut all = lock(&self.news.topics);
        for (topic, receiver) in self.topics.drain(..) {
            drop(receiver);
            if all.get(&topic).is_some_and(watch::Sender::is_closed) {
                all.remove(&topic);
            }
        }
    }
}
