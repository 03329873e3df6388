//! A saved value comes back as it was, or is refused.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Debug;
use std::net::IpAddr;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use waterline::window::Sum;

use super::support::{Keep, Memory, complete, interrupt, tens, windows};
use crate::support::Item;

trait State: Clone + Debug + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static {}
impl<T: Clone + Debug + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static> State
    for T
{
}

macro_rules! states {
    ($($item:item)+) => {$(#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)] $item)+};
}

const LOG: [(u32, i64, i64); 2] = [(1, 5, 1), (1, 5, 2)];

fn save(state: impl State) -> Result<Memory, String> {
    let storage = Memory::default();
    interrupt(storage.job(1), &LOG[..1], |job, items| {
        job.saved_transform("step", items, Keep(Some(state)));
    })
    .map_err(|error| error.to_string())?;
    Ok(storage)
}

fn restore_as<New: State>(old: impl State) -> Result<New, String> {
    let job = save(old).unwrap().job(1);
    let states = complete(job, &LOG, |job, items| job.saved_transform("step", items, Keep(None)));
    states.map(|mut states| states.pop().unwrap()).map_err(|error| error.to_string())
}

#[track_caller]
fn assert_comes_back<S: State>(state: S) {
    assert_eq!(restore_as(state.clone()), Ok(state));
}

#[track_caller]
fn assert_refused<New: State>(old: impl State, reason: &str) {
    let error = restore_as::<New>(old).unwrap_err();
    assert!(["`step`", reason, "upgrade"].iter().all(|part| error.contains(part)), "{error}");
}

states! {
    struct Marker;

    enum Payment {
        #[serde(skip)]
        #[expect(dead_code)]
        Draft,
        Paid,
        Refunded,
        Partly(u8, u8),
        Disputed { by: IpAddr },
    }

    struct Order {
        #[serde(default, skip_serializing_if = "is_zero")]
        refunds: u8,
        items: Vec<u8>,
    }

    struct Pair {
        first: u8,
        second: u8,
    }
}

fn is_zero(number: &u8) -> bool {
    *number == 0
}

#[test]
fn plain_values_come_back() {
    assert_comes_back((u128::MAX, i128::MIN, u64::MAX, i64::MIN, 'é', 0.1_f32, f64::INFINITY));
    assert_comes_back(());
    assert_comes_back((Marker, Some(Marker), vec![(), ()], Ok::<(), u8>(())));
    assert_comes_back(None::<u8>);
    assert_comes_back((Some(Some(1_u8)), None::<Option<u8>>, vec![None, Some(0_u8)]));
    assert_comes_back(BTreeMap::from([((1_u8, -1_i8), "a".to_owned()), ((0, 0), String::new())]));
    assert_comes_back(HashMap::<_, _>::from_iter(
        (0..50_u8).map(|n| (n, HashSet::<_>::from_iter(0..n))),
    ));
    assert_comes_back(json!({"list": [1, -1, null, 2.5, "text"], "empty": {}}));
}

#[test]
fn serdes_attributes_work() {
    states! {
        struct Flat {
            #[serde(flatten)]
            order: Order,
            #[serde(flatten)]
            rest: BTreeMap<String, Payment>,
        }

        #[serde(tag = "kind")]
        enum Tagged { Empty, Order(Order), Payment { payment: Payment } }

        #[serde(tag = "kind", content = "value")]
        enum Adjacent { Empty, Number(u8) }

        #[serde(untagged)]
        enum Untagged { Number(u8), Text(String), Order(Order), Nothing }
    }
    let order = || Order { refunds: 0, items: vec![1, 7] };
    let disputed = || Payment::Disputed { by: [192, 0, 2, 1].into() };
    assert_comes_back((Payment::Paid, Payment::Refunded, Payment::Partly(1, 2), disputed()));
    assert_comes_back(order());
    assert_comes_back(Flat { order: order(), rest: [("last".into(), disputed())].into() });
    assert_comes_back([
        Tagged::Empty,
        Tagged::Order(order()),
        Tagged::Payment { payment: disputed() },
    ]);
    assert_comes_back([Adjacent::Empty, Adjacent::Number(1)]);
    let text = Untagged::Text("1".into());
    assert_comes_back([Untagged::Number(1), text, Untagged::Order(order()), Untagged::Nothing]);
}

#[test]
fn a_value_that_would_come_back_changed_is_refused_when_it_is_saved() {
    states! {
        #[serde(untagged)]
        enum Overlapping { Narrow(u8), Wide(u64) }

        struct Shifting(#[serde(default, skip_serializing_if = "is_zero")] u8, #[serde(default)] u8);

        struct WriteOnly {
            #[serde(skip_deserializing)]
            total: u8,
        }
    }
    let saved = [
        save(Some(None::<u8>)),
        save(vec![Some(())]),
        save(Some(json!(null))),
        save(Overlapping::Wide(5)),
        save(Shifting(0, 7)),
        save(WriteOnly { total: 0 }),
    ];
    for (case, saved) in saved.into_iter().enumerate() {
        let error = saved.err().unwrap_or_else(|| panic!("case {case} was saved"));
        assert!(error.contains("`step`") && error.contains("cannot be saved"), "{error}");
    }
}

#[test]
fn a_type_can_change_by_serdes_rules() {
    states! {
        struct Swapped { second: u8, first: u8 }

        struct Grown {
            #[serde(default)]
            note: String,
            #[serde(alias = "first")]
            one: Option<i64>,
            second: f32,
        }

        enum Reordered { New, Refunded, Paid }
    }
    let pair = || Pair { first: 1, second: 2 };
    assert_eq!(restore_as(pair()), Ok(Swapped { first: 1, second: 2 }));
    assert_eq!(restore_as(pair()), Ok(Grown { note: String::new(), one: Some(1), second: 2.0 }));
    assert_eq!(restore_as(Payment::Paid), Ok(Reordered::Paid));
    assert_eq!(
        restore_as((5_u8, -5_i8, 0.5_f32, 0.5_f64)),
        Ok((5_u128, -5_i128, 0.5_f64, 0.5_f32))
    );
}

#[test]
fn a_sum_goes_on_in_another_type() {
    let storage = Memory::default();
    let unsigned = tens(Sum::new(|item: &Item| item.1.unsigned_abs()));
    interrupt(storage.job(1), &LOG[..1], |job, items| _ = windows(job, items, unsigned)).unwrap();
    let signed = tens(Sum::new(|item: &Item| item.1));
    let sums = complete(storage.job(2), &LOG, |job, items| windows(job, items, signed));
    assert_eq!(sums.unwrap(), [(0, 10)]);
}

#[test]
fn what_cannot_be_converted_is_refused() {
    states! {
        struct Renamed { first: u8, other: Option<u8> }

        enum Fewer { Refunded }
    }
    assert_refused::<Vec<Renamed>>(vec![Pair { first: 1, second: 2 }], "`second` would be lost");
    assert_refused::<Fewer>(Payment::Paid, "Paid");
    assert_refused::<u8>(300, "300");
    assert_refused::<u64>(-5, "-5");
    assert_refused::<u128>(-5, "-5");
    assert_refused::<f32>(0.1_f64, "0.1");
    assert_refused::<f64>(u64::MAX, "18446744073709551615");
    assert_refused::<u64>(0.5, "0.5");
    assert_refused::<(u8, u8)>((1, 2, 3), "length");
    assert_refused::<String>(5, "string");
}
