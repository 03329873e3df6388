//! Lock-free lists that any thread adds to, and that are emptied all at once.
//!
//! A push links its node before one compare-and-swap shows it, so a thread that stops halfway has
//! shown nothing. crossbeam's queues claim a slot and then fill it, and others wait in between.

use std::ops::Deref;

use crate::sync::{Arc, ArcSwapOption, Handoff};

/// A value that can be on one [`Stack`] at a time, again and again, with no allocation.
pub(crate) struct Node<T> {
    value: T,
    next: Handoff<Arc<Node<T>>>,
    closes: bool,
}

impl<T> Node<T> {
    pub(super) fn new(value: T) -> Arc<Self> {
        Arc::new(Self { value, next: Handoff::new(None), closes: false })
    }
}

impl<T> Deref for Node<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

pub(super) struct Stack<T>(ArcSwapOption<Node<T>>);

impl<T> Stack<T> {
    pub(super) fn new() -> Self {
        Self(ArcSwapOption::new(None))
    }

    /// Says whether it went on, which it does unless the stack is closed.
    pub(super) fn push(&self, node: &Arc<Node<T>>) -> bool {
        let is_open = |top: &Option<Arc<Node<T>>>| top.as_ref().is_none_or(|top| !top.closes);
        is_open(&self.0.rcu(|top| {
            if !is_open(top) {
                return top.clone();
            }
            node.next.swap(top.clone());
            Some(node.clone())
        }))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.load().as_ref().is_none_or(|top| top.closes)
    }

    /// Everything on it, newest first. It must not race with closing.
    pub(super) fn take(&self) -> impl Iterator<Item = Arc<Node<T>>> + use<T> {
        unlink(if self.is_empty() { None } else { self.0.swap(None) })
    }

    /// Takes everything, and refuses all that comes later. `filler` stays on it, and is never taken.
    pub(super) fn close(&self, filler: T) -> impl Iterator<Item = Arc<Node<T>>> + use<T> {
        let end = Node { value: filler, next: Handoff::new(None), closes: true };
        unlink(self.0.swap(Some(Arc::new(end))).filter(|top| !top.closes))
    }
}

fn unlink<T>(top: Option<Arc<Node<T>>>) -> impl Iterator<Item = Arc<Node<T>>> {
    std::iter::successors(top, |node| node.next.swap(None))
}

impl<T> Drop for Stack<T> {
    /// One at a time, since a long chain would overflow the call stack.
    fn drop(&mut self) {
        self.take().for_each(drop);
    }
}

/// Values that are handed over whole, in the order in which they came.
pub(super) struct Queue<T>(Stack<Handoff<Box<T>>>);

impl<T> Queue<T> {
    pub(super) fn new() -> Self {
        Self(Stack::new())
    }

    /// Gives `value` back if the queue is closed.
    pub(super) fn push(&self, value: T) -> Result<(), T> {
        let node = Node::new(Handoff::new(Some(Box::new(value))));
        let refused = if self.0.push(&node) { None } else { node.swap(None) };
        refused.map_or(Ok(()), |value| Err(*value))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn take(&self) -> Vec<T> {
        values(self.0.take())
    }

    /// Drops what is there, with no allocation.
    pub(super) fn clear(&self) {
        self.0.take().for_each(|node| drop(node.swap(None)));
    }

    /// Takes what is there, and refuses all that comes later.
    pub(super) fn close(&self) -> Vec<T> {
        values(self.0.close(Handoff::new(None)))
    }
}

fn values<T>(nodes: impl Iterator<Item = Arc<Node<Handoff<Box<T>>>>>) -> Vec<T> {
    let mut values: Vec<_> = nodes.filter_map(|node| Some(*node.swap(None)?)).collect();
    values.reverse();
    values
}
