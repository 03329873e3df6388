//! Which steps of a job keep its one order. A step does so only if it or a later one needs that.

use super::stream::Port;
use super::{Job, Kind, Node, Stream};
use crate::executor::settings::Order;

/// What a step does to the order of its input.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OutputOrder {
    Kept,
    /// When it emits depends on timing.
    Lost,
    /// Its one shard gives its main output an order of its own, as a source does.
    Made,
}

impl Job {
    pub(in crate::executor) fn set_output_order<T>(
        &mut self,
        output: &Stream<T>,
        order: OutputOrder,
    ) {
        self.nodes[output.ports[0].node].output_order = order;
    }

    /// Whether `stream` is ordered, but a step that takes it as it comes would not have it in that order.
    pub(in crate::executor) fn needs_merging<T>(&self, stream: &Stream<T>) -> bool {
        let origins = origins(&self.nodes, self.keep_order);
        let ports = stream.ports.iter().filter(|port| port.job == self.id);
        ports.filter_map(|port| origin_of(port, &self.nodes, &origins)).any(|it| !it.is_direct)
    }
}

/// Where an ordered stream gets its order from.
#[derive(Clone, Copy)]
struct Origin {
    /// A source, or a step that makes an order.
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
        // A step that makes an order stamps its outputs itself.
        order.keeps_stamps &= node.output_order != OutputOrder::Made;
        let needs_order = matches!(node.kind, Kind::Keyed { needs_order: true } | Kind::Ordering);
        order.is_followed = order.exists && (needs_order || order.is_passed_on);
        let order = *order;
        for port in &node.inputs {
            orders[port.node].feeds_timers |=
                order.feeds_timers || matches!(node.kind, Kind::Keyed { .. });
        }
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
        let mut inputs = node.inputs.iter().map(|port| origin_of(port, nodes, &origins));
        let first = inputs.next().unwrap_or(Some(Origin { source: index, is_direct: true }));
        let origin = inputs.fold(first, |union, input| {
            let source = union?.source;
            (input?.source == source).then_some(Origin { source, is_direct: false })
        });
        let is_kept = node.output_order == OutputOrder::Kept;
        origins.push(origin.filter(|origin| is_kept && (origin.is_direct || keep_order)));
    }
    origins
}

/// The origin of an output, given those of the nodes' inputs.
fn origin_of(port: &Port, nodes: &[Node], origins: &[Option<Origin>]) -> Option<Origin> {
    let node = &nodes[port.node];
    if node.output_order == OutputOrder::Made && port.output == 0 {
        return Some(Origin { source: port.node, is_direct: true });
    }
    let (origin, is_keyed) = (origins[port.node]?, matches!(node.kind, Kind::Keyed { .. }));
    Some(Origin { is_direct: origin.is_direct && !is_keyed, ..origin })
}
