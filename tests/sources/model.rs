//! Random operations on partitions, against a model that scans them all.

use std::collections::{BTreeMap, BTreeSet};

use waterline::Timestamp;
use waterline::source::{Alignment, BoundedOutOfOrderness, PartitionState};

use crate::support::{Source, ms, send, span};

const TIMEOUT: i64 = 60;
const DRIFT: i64 = 40;

#[derive(Default)]
struct Model {
    watermark: Option<i64>,
    silence: i64,
    idle: bool,
    paused: bool,
    backlogged: bool,
    ahead: bool,
}

impl Model {
    fn timed(&self) -> bool {
        !(self.idle || self.paused || self.backlogged || self.ahead)
    }
}

#[test]
fn partitions_agree_with_a_naive_model() {
    (0..100).for_each(run);
}

fn run(seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut source = Source::new().with_idle_timeout(span(TIMEOUT)).with_max_drift(span(DRIFT));
    let mut models = BTreeMap::<usize, Model>::new();
    let (mut now, mut watermark, mut all_paused, mut told) = (0, None, false, BTreeSet::new());
    for step in 0..1000 {
        let (id, flag) = (random.usize(..=seed as usize % 12), random.u8(..3) == 0);
        let mut ticked = false;
        match (source.get(&id).zip(models.get_mut(&id)), random.u8(..20)) {
            (None, _) => {
                source.add(id, BoundedOutOfOrderness::ascending(), ms(now)).unwrap();
                models.insert(id, Model::default());
            }
            (Some((p, _)), 0) => {
                source.finish(p, ms(now)).unwrap();
                models.remove(&id);
                told.remove(&id);
            }
            (Some((p, model)), 1) => {
                source.set_paused(p, flag, ms(now)).unwrap();
                model.paused = flag;
            }
            (Some((p, model)), 2) => {
                source.set_backlogged(p, flag, ms(now)).unwrap();
                model.backlogged = flag;
                if flag && model.idle {
                    (model.idle, model.silence) = (false, 0);
                }
            }
            (Some((p, model)), 3) => {
                source.set_idle(p, flag, ms(now)).unwrap();
                (model.idle, model.silence) = (flag, 0);
                model.backlogged &= !flag;
            }
            (_, 4) => {
                all_paused = flag;
                source.set_all_paused(flag, ms(now));
            }
            (_, 5..10) => {
                let elapsed = random.i64(0..30);
                now += elapsed;
                source.tick(ms(now));
                for model in models.values_mut().filter(|model| model.timed() && !all_paused) {
                    model.silence += elapsed;
                    model.idle = model.silence > TIMEOUT;
                }
                ticked = true;
            }
            (Some((p, model)), _) => {
                let at = step + random.i64(0..80);
                assert_eq!(send(&mut source, p, at, now), Some(at) < watermark);
                (model.idle, model.silence) = (false, 0);
                model.watermark = model.watermark.max(Some(at));
            }
        }
        #[cfg(feature = "serde")]
        if seed % 2 == 1 && random.u8(..20) == 0 {
            now += random.i64(-5000..5000);
            source = crate::saved::restart(&source, now);
            source.set_all_paused(all_paused, ms(now));
            told.clear();
        }

        let counted =
            models.values().filter(|model| !model.idle).map(|model| model.watermark).min();
        let highest = models.values().filter_map(|model| model.watermark).max();
        watermark = watermark.max(counted.unwrap_or(highest));
        let time = |millis: Option<i64>| millis.map_or(Timestamp::MIN, ms);
        assert_eq!(source.watermark(), time(watermark), "seed {seed}, step {step}");
        assert_eq!(source.slowest().and_then(|p| source.watermark_of(p)), counted.map(time));
        assert!(models.is_empty() || source.is_idle() == counted.is_none());

        while let Some(change) = source.poll_alignment() {
            assert!(match change {
                Alignment::Pause(partition) => told.insert(*source.id(partition).unwrap()),
                Alignment::Resume(partition) => told.remove(source.id(partition).unwrap()),
            });
        }
        for (id, model) in &mut models {
            model.ahead = !model.idle && model.watermark > watermark.map(|at| at + DRIFT);
            assert_eq!(told.contains(id), model.ahead);
            let paused = source.state(source.get(id).unwrap()) == PartitionState::Paused;
            assert_eq!(paused, model.ahead || model.paused || all_paused);
        }
        if ticked {
            let timed = models.values().filter(|model| model.timed() && !all_paused);
            let deadline = timed.map(|model| ms(now + TIMEOUT + 1 - model.silence)).min();
            assert_eq!(source.next_deadline(), deadline);
        }
    }
}
