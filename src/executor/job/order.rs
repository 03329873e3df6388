//! Which steps of a job keep its one order. A step does so only if it or a later one needs that.

use super::{Kind, Node};
use crate::executor::settings::Order;

/// Where an ordered stream gets its order from.
#[derive(Clone, Copy)]
struct Origin {
    source: usize,
    /// Only stateless steps with one input are on the way, so the order costs nothing to keep.
    is_direct: bool,
}

/// The order of each node. A source `keeps_stamps` if it must stamp each of its events.
pub(super) fn plan(nodes: &[Node], keep_order: bool) -> Vec<Order> {
    let mut orders: Vec<_> = origins(nodes, keep_order)
        .iter()
        .map(|origin| Order { exists: origin.is_some(), ..Order::default() })
        .collect();
    // Consumers come after their producers.
    for (index, node) in nodes.iter().enumerate().rev() {
        let order = &mut orders[index];
        let needs_order = matches!(node.kind, Kind::Keyed { needs_order: true } | Kind::Ordering);
        order.is_followed = order.exists && (needs_order || order.is_passed_on);
        if order.is_followed {
            let needs_stamps = order.keeps_stamps || node.inputs.len() > 1;
            for port in &node.inputs {
                orders[port.node].is_passed_on = true;
                orders[port.node].keeps_stamps |= needs_stamps;
            }
        }
    }
    orders
}

/// By node, the origin of its input, if that is ordered.
fn origins(nodes: &[Node], keep_order: bool) -> Vec<Option<Origin>> {
    let mut origins = Vec::<Option<Origin>>::new();
    for (index, node) in nodes.iter().enumerate() {
        let mut inputs = node.inputs.iter().map(|port| {
            let origin = origins[port.node]?;
            let is_keyed = matches!(nodes[port.node].kind, Kind::Keyed { .. });
            Some(Origin { is_direct: origin.is_direct && !is_keyed, ..origin })
        });
        let first = inputs.next().unwrap_or(Some(Origin { source: index, is_direct: true }));
        let origin = inputs.fold(first, |union, input| {
            let source = union?.source;
            (input?.source == source).then_some(Origin { source, is_direct: false })
        });
        origins.push(origin.filter(|origin| origin.is_direct || keep_order));
    }
    origins
}
