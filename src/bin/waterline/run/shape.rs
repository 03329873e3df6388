//! The value of `--window`.

use std::fmt;
use std::time::Duration;

use waterline::window::{Sessions, Sliding, Tumbling};

use crate::{flags, text};

/// The windows to count in, known to be possible.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub assigner: Kind,
    lengths: (Duration, Duration),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Tumbling(Tumbling),
    Sliding(Sliding),
    Sessions(Sessions),
}

pub fn parse(text: &str) -> Result<Shape, String> {
    let forms =
        || "use tumbling:SIZE, sliding:SIZE/SLIDE or session:GAP, as in sliding:2h/30m".into();
    let (kind, lengths) = text.split_once(':').ok_or_else(forms)?;
    let (size, slide) = lengths.split_once('/').map_or((lengths, None), |(a, b)| (a, Some(b)));
    let (size, slide) = (flags::duration(size)?, slide.map(flags::duration).transpose()?);
    let assigner = match (kind.to_ascii_lowercase().as_str(), slide) {
        ("tumbling", None) => Tumbling::new(size).map(Kind::Tumbling),
        ("sliding", Some(slide)) => Sliding::new(size, slide).map(Kind::Sliding),
        ("session", None) => Sessions::new(size).map(Kind::Sessions),
        _ => return Err(forms()),
    };
    let assigner = assigner.map_err(|error| error.to_string())?;
    Ok(Shape { assigner, lengths: (size, slide.unwrap_or(size)) })
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (size, slide) = (text::duration(self.lengths.0), text::duration(self.lengths.1));
        match self.assigner {
            Kind::Tumbling(_) => write!(f, "tumbling:{size}"),
            Kind::Sliding(_) => write!(f, "sliding:{size}/{slide}"),
            Kind::Sessions(_) => write!(f, "session:{size}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn what_parses_is_printed_so_that_it_parses_again(
            text in r"\PC{0,20}|(tumbling|sliding|session):[0-9]{1,3}(ms|h|d)?(/[0-9]{1,3}(ms|h))?",
        ) {
            if let Ok(shape) = super::parse(&text) {
                prop_assert_eq!(super::parse(&shape.to_string()), Ok(shape));
            }
        }
    }
}
