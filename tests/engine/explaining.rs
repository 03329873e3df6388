//! What `explain` says, in values and in words.

use waterline::{Explanation, RestraintKind};

use crate::support::{Job, ms};

fn explain(job: &Job, name: &str) -> Explanation<&'static str> {
    job.engine.explain(job.id(name)).unwrap().unwrap()
}

#[test]
fn a_late_bundle_on_an_idle_path_does_not_hide_the_hold_that_binds() {
    let mut job = Job::new(&["quiet", "busy", "window: quiet", "join: window busy"]);
    job.commit(job.at("window", "k").hold(ms(40)));
    job.idle("quiet", 100);
    job.advance("busy", 500);
    let late = job.emit("quiet", 10);

    let explanation = explain(&job, "join");
    assert_eq!(
        (explanation.cause().kind(), explanation.watermark()),
        (RestraintKind::Hold, ms(40))
    );
    job.commit(job.at("window", "k").release_hold());
    let explanation = explain(&job, "join");
    assert_eq!((explanation.cause().bundle(), explanation.watermark()), (Some(late.id()), ms(100)));
}
