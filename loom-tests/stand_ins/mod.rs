//! Stand-ins for what the engine's protocol rests on.
