//! Random changes to the graph of a [`Run`], made to the engine and the model alike.

use waterline::{Error, GraphError, Timestamp};

use crate::model::Node;
use crate::run::{Run, pending};

impl Run {
    /// Retires some transforms and adds others, in one change that may be refused.
    pub fn random_change(&mut self) {
        self.walk();
        let (nodes, mut change) = (self.model.nodes.clone(), self.engine.change_graph());
        let staying = Vec::from_iter((0..nodes.len()).filter(|&index| !nodes[index].retired));

        // The first always stays. Now and then a reader is left out, which must be refused.
        let mut retired =
            Vec::from_iter(self.rng.choice(&staying[1..]).copied().filter(|_| self.rng.bool()));
        let (whole, strict, mut is_read) = (self.rng.u8(..8) > 0, self.rng.bool(), false);
        for &index in &staying {
            let reads = nodes[index].producers.iter().any(|producer| retired.contains(producer));
            is_read |= reads && !whole;
            retired.extend((reads && whole).then_some(index));
        }
        let has_work = |node: &Node| {
            !node.bundles.is_empty()
                || !node.holds.is_empty()
                || node.live_timers().next().is_some()
        };
        let has_work = retired.iter().any(|&index| has_work(&nodes[index]));
        for &index in &retired {
            if strict { change.retire(self.ids[index]) } else { change.drain(self.ids[index]) }
        }

        let outputs =
            |&index: &usize| self.graph.outputs(self.ids[index]).iter().map(move |&it| (it, index));
        let mut collections =
            Vec::from_iter(staying.iter().filter(|it| !retired.contains(it)).flat_map(outputs));
        let (mut added, mut positions) = (Vec::new(), Vec::new());
        for index in nodes.len()..nodes.len() + self.rng.usize(..3) {
            let edges = if collections.is_empty() { 0 } else { self.rng.usize(..3) };
            let (inputs, producers): (Vec<_>, Vec<_>) =
                (0..edges).map(|_| *self.rng.choice(&collections).unwrap()).unzip();
            let output = change.collection(format!("c{index}"));
            let id = change.transform(format!("t{index}"), &inputs, &[output]);
            if edges == 0 {
                change.initial_bundle(id, Timestamp::from_millis(self.rng.i64(-20..20)));
                positions.push(index);
            }
            collections.push((output, index));
            added.push((id, Node::new(producers)));
        }

        self.log.push(format!("{change:?}"));
        let applied = change.apply().wait();
        self.meet("refused for a reader", is_read);
        self.meet("refused for work", !is_read && strict && has_work);
        let tokens = match applied {
            Err(Error::Graph(GraphError::StillRead { .. })) if is_read => return self.compare(),
            Err(Error::Unfinished { .. }) if strict && has_work => return self.compare(),
            applied => applied.unwrap(),
        };
        assert!(!(is_read || strict && has_work), "it should have been refused");
        self.meet("retired", strict && !retired.is_empty());
        self.meet("drained with work", has_work);
        self.graph = self.engine.graph();
        for (id, node) in added {
            self.meet("index reused", self.ids.iter().any(|other| other.index() == id.index()));
            self.meet("added", true);
            self.readers.push(self.engine.reader(id).unwrap());
            self.ids.push(id);
            self.model.nodes.push(node);
        }
        for (token, index) in tokens.into_iter().zip(positions) {
            assert_eq!(token.transform(), self.ids[index]);
            self.model.nodes[index]
                .bundles
                .insert(token.id(), pending(token.earliest(), Timestamp::MAX));
            self.bundles.push(token);
        }
        for &index in &retired {
            self.model.nodes[index].retired = true;
            self.model.nodes[index].producers.retain(|producer| retired.contains(producer));
        }
        self.compare();
    }
}
