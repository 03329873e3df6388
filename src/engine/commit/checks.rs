//! What makes a commit invalid.

use std::collections::HashSet;

use super::extras::Parts;
use super::refused::RefusedBatch;
use super::result::Commit;
use crate::engine::error::Error;
use crate::graph::{CollectionId, Graph, TransformId};
use crate::time::Timestamp;
use crate::tracker::{Key, TimerChange};

#[inline]
pub(super) fn check_without_bundle<K: Key>(
    commit: &Commit<K>,
    engine: u32,
    graph: &Graph,
) -> Result<(), Error> {
    if !commit.bundle.is_blank() || commit.delivery().is_some_and(|token| token.engine() != engine)
    {
        Err(Error::ForeignToken)
    } else if !graph.contains(commit.bundle.transform()) {
        Err(Error::ForeignId)
    } else if commit.remainder.get().is_some() {
        Err(Error::NoBundle { transform: graph.label(commit.bundle.transform()).into() })
    } else {
        Ok(())
    }
}

#[cold]
pub(super) fn not_producer(graph: &Graph, from: TransformId, to: CollectionId) -> Error {
    match graph.producer(to).zip(graph.collection_name(to)) {
        None => Error::ForeignId,
        Some((producer, collection)) => Error::NotProducer {
            transform: graph.label(from).into(),
            collection: collection.into(),
            producer: graph.label(producer).into(),
        },
    }
}

#[inline]
pub(super) fn check_extras<K: Key>(
    commit: &Commit<K>,
    parts: &Parts,
    graph: &Graph,
) -> Result<(), Error> {
    let transform = || graph.label(commit.bundle.transform()).into();
    let endless = parts.timers.iter().find_map(|change| match *change {
        TimerChange::Set(timer) if timer.at() == Timestamp::MAX => Some(timer),
        _ => None,
    });
    if parts.note.is_some() && !graph.inputs(commit.bundle.transform()).is_empty() {
        Err(Error::NotSource { transform: transform() })
    } else if parts.note.is_some() && commit.remainder.get().is_none() {
        Err(Error::NoRemainder { transform: transform() })
    } else if let Some([first, second]) = parts.two_keys.as_deref().cloned() {
        Err(Error::TwoKeys { transform: transform(), first, second })
    } else {
        endless
            .map_or(Ok(()), |timer| Err(Error::TimerAtEndOfTime { transform: transform(), timer }))
    }
}

/// A retiring transform is removed once it has no work, so only a token may bring it more.
#[inline(never)]
pub(super) fn check_retiring<K: Key>(
    commits: &[Commit<K>],
    graph: &Graph,
) -> Result<(), RefusedBatch> {
    let mut with_token: Option<HashSet<_>> = None;
    let find_all =
        || commits.iter().filter(|it| it.has_token()).map(|it| it.bundle.transform()).collect();
    for (index, commit) in commits.iter().enumerate() {
        let id = commit.bundle.transform();
        if !commit.has_token()
            && graph.is_retiring(id)
            && !with_token.get_or_insert_with(find_all).contains(&id)
        {
            let transform = graph.label(id).into();
            return Err(RefusedBatch::new(Error::Retiring { transform }, Some(index)));
        }
    }
    Ok(())
}
