use std::fmt;
use std::marker::PhantomData;

/// Names a further output of a [`Transform`](crate::executor::Transform), whose events have the type
/// `T`. Write to it with [`Context::emit_to`](crate::executor::Context::emit_to), and read it with
/// [`Job::side_output`](crate::executor::Job::side_output), which has an example.
pub struct SideOutput<T> {
    pub(in crate::executor) name: &'static str,
    events: PhantomData<fn() -> T>,
}

impl<T> SideOutput<T> {
    /// The side output called `name`. Each transform has its own of that name.
    pub const fn new(name: &'static str) -> Self {
        Self { name, events: PhantomData }
    }
}

impl<T> fmt::Debug for SideOutput<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SideOutput").field(&self.name).finish()
    }
}
