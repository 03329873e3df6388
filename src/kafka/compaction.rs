//! Asks the brokers whether a topic is compacted.

use std::pin::pin;
use std::task::{self, Poll, Waker};
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, ResourceSpecifier};

use super::context::{Context, Secrets};
use super::{Topics, config};
use crate::sync::thread;

/// `None` if they do not say, as when the client may not describe the topic's settings.
pub(super) fn is_compacted(topics: &Topics, topic: &str) -> Option<bool> {
    let context = Context::new(Secrets::of(topics));
    let admin: AdminClient<_> =
        config::monitoring(topics).ok()?.create_with_context(context).ok()?;
    let options = AdminOptions::new().request_timeout(Some(topics.timeout));
    let resource = ResourceSpecifier::Topic(topic);
    let mut answer = pin!(admin.describe_configs([&resource], &options));
    let mut answer = loop {
        match answer.as_mut().poll(&mut task::Context::from_waker(Waker::noop())) {
            Poll::Ready(answer) => break answer.ok()?,
            Poll::Pending => thread::sleep(Duration::from_millis(2)),
        }
    };
    let settings = answer.pop()?.ok()?;
    Some(settings.get("cleanup.policy")?.value.as_ref()?.contains("compact"))
}
