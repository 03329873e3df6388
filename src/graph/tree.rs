use crate::sync::Arc;

const BITS: u32 = 4;
const WIDTH: usize = 1 << BITS;

/// An array that grows as it is written to, and whose clones share all that neither has changed.
/// Writing copies one path of a 16-way tree.
#[derive(Clone)]
pub(crate) struct Tree<T> {
    root: Node<T>,
    /// How far an index is shifted to choose among the root's children.
    shift: u32,
}

#[derive(Clone, Default)]
enum Node<T> {
    #[default]
    Empty,
    Leaf(Arc<[T; WIDTH]>),
    Branch(Arc<[Node<T>; WIDTH]>),
}

impl<T> Default for Tree<T> {
    fn default() -> Self {
        Self { root: Node::Empty, shift: 0 }
    }
}

impl<T: Clone + Default> Tree<T> {
    /// An entry that was never written is missing, or has the default.
    #[inline]
    pub(crate) fn get(&self, index: usize) -> Option<&T> {
        let (mut node, mut shift) =
            (Some(&self.root).filter(|_| index >> self.shift < WIDTH)?, self.shift);
        loop {
            match node {
                Node::Empty => return None,
                Node::Leaf(leaf) => return Some(&leaf[index % WIDTH]),
                Node::Branch(children) => node = &children[(index >> shift) % WIDTH],
            }
            shift -= BITS;
        }
    }

    pub(crate) fn get_mut(&mut self, index: usize) -> &mut T {
        &mut self.leaf_mut(index)[index % WIDTH]
    }

    /// Sets many entries, with one descent for each run of them that shares a leaf.
    pub(crate) fn set_all(&mut self, indexes: &[u32], value: impl Fn(usize) -> T) {
        for run in indexes.chunk_by(|a, b| a >> BITS == b >> BITS) {
            let leaf = self.leaf_mut(run[0] as usize);
            run.iter().for_each(|&index| leaf[index as usize % WIDTH] = value(index as usize));
        }
    }

    fn leaf_mut(&mut self, index: usize) -> &mut [T; WIDTH] {
        while index >> self.shift >= WIDTH {
            let mut children: [Node<T>; WIDTH] = Default::default();
            children[0] = std::mem::take(&mut self.root);
            (self.root, self.shift) = (Node::Branch(Arc::new(children)), self.shift + BITS);
        }
        let (mut node, mut shift) = (&mut self.root, self.shift);
        loop {
            match node {
                Node::Empty if shift == 0 => *node = Node::Leaf(Arc::default()),
                Node::Empty => *node = Node::Branch(Arc::default()),
                Node::Leaf(leaf) => return Arc::make_mut(leaf),
                Node::Branch(children) => {
                    node = &mut Arc::make_mut(children)[(index >> shift) % WIDTH];
                    shift -= BITS;
                }
            }
        }
    }
}
