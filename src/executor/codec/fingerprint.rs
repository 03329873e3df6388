//! A hash of all that a value shows to serde, so that two can be compared without `PartialEq`.
//!
//! The order within a sequence or a map does not count, since a `HashSet` has none.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::fast::{FixedState, FoldHasher};
use serde::de::value::Error;
use serde::{Serialize, Serializer, ser};

use crate::executor::BoxError;

pub(in crate::executor) fn fingerprint(value: &impl Serialize) -> Result<u64, BoxError> {
    Ok(of(value)?)
}

fn of(value: &(impl Serialize + ?Sized)) -> Result<u64, Error> {
    let mut digest = Digest(STATE.build_hasher());
    value.serialize(&mut digest)?;
    Ok(digest.0.finish())
}

static STATE: FixedState = FixedState::with_seed(0);

struct Digest(FoldHasher<'static>);

#[derive(Hash)]
#[repr(u8)]
enum Kind {
    Bool,
    Signed,
    Unsigned,
    Float,
    Char,
    Text,
    Bytes,
    None,
    Some,
    Unit,
    Variant,
    Collection,
    Skipped,
}

impl Digest {
    #[inline]
    fn add(&mut self, kind: Kind, value: impl Hash) -> Result<(), Error> {
        (kind, value).hash(&mut self.0);
        Ok(())
    }

    #[inline]
    fn variant(&mut self, index: u32) -> Result<&mut Self, Error> {
        self.add(Kind::Variant, index).map(|()| self)
    }
}

macro_rules! integers {
    ($kind:ident: $($method:ident($type:ty)),+) => {$(
        #[inline]
        fn $method(self, value: $type) -> Result<(), Error> {
            self.add(Kind::$kind, (size_of::<$type>() as u8, value))
        }
    )+};
}

impl<'a> Serializer for &'a mut Digest {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Unordered<'a>;
    type SerializeMap = Unordered<'a>;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    integers!(Signed: serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64));
    integers!(Unsigned: serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64));
    integers!(Signed: serialize_i128(i128));
    integers!(Unsigned: serialize_u128(u128));

    #[inline]
    fn serialize_bool(self, value: bool) -> Result<(), Error> {
        self.add(Kind::Bool, value)
    }

    #[inline]
    fn serialize_f32(self, value: f32) -> Result<(), Error> {
        self.add(Kind::Float, value.to_bits())
    }

    #[inline]
    fn serialize_f64(self, value: f64) -> Result<(), Error> {
        self.add(Kind::Float, value.to_bits())
    }

    fn serialize_char(self, value: char) -> Result<(), Error> {
        self.add(Kind::Char, value)
    }

    fn serialize_str(self, value: &str) -> Result<(), Error> {
        self.add(Kind::Text, value)
    }

    fn serialize_bytes(self, value: &[u8]) -> Result<(), Error> {
        self.add(Kind::Bytes, value)
    }

    #[inline]
    fn serialize_none(self) -> Result<(), Error> {
        self.add(Kind::None, ())
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Error> {
        self.add(Kind::Some, ())?;
        value.serialize(self)
    }

    fn serialize_unit(self) -> Result<(), Error> {
        self.add(Kind::Unit, ())
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result<(), Error> {
        self.add(Kind::Unit, ())
    }

    fn serialize_unit_variant(self, _: &str, index: u32, _: &str) -> Result<(), Error> {
        self.add(Kind::Variant, index)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        value: &T,
    ) -> Result<(), Error> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        index: u32,
        _: &'static str,
        value: &T,
    ) -> Result<(), Error> {
        value.serialize(self.variant(index)?)
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Unordered<'a>, Error> {
        Ok(Unordered { whole: self, sum: 0, len: 0, key: 0 })
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Unordered<'a>, Error> {
        self.serialize_seq(None)
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Self, Error> {
        Ok(self)
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Self, Error> {
        Ok(self)
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        index: u32,
        _: &str,
        _: usize,
    ) -> Result<Self, Error> {
        self.variant(index)
    }

    #[inline]
    fn serialize_struct(self, _: &str, _: usize) -> Result<Self, Error> {
        Ok(self)
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        index: u32,
        _: &str,
        _: usize,
    ) -> Result<Self, Error> {
        self.variant(index)
    }
}

macro_rules! tuples {
    ($($name:ident::$method:ident),+) => {$(
        impl ser::$name for &mut Digest {
            type Ok = ();
            type Error = Error;

            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
                value.serialize(&mut **self)
            }

            #[inline]
            fn end(self) -> Result<(), Error> {
                Ok(())
            }
        }
    )+};
}

tuples!(
    SerializeTuple::serialize_element,
    SerializeTupleStruct::serialize_field,
    SerializeTupleVariant::serialize_field
);

macro_rules! structs {
    ($($name:ident),+) => {$(
        impl ser::$name for &mut Digest {
            type Ok = ();
            type Error = Error;

            fn serialize_field<T: Serialize + ?Sized>(
                &mut self,
                _: &'static str,
                value: &T,
            ) -> Result<(), Error> {
                value.serialize(&mut **self)
            }

            fn skip_field(&mut self, _: &'static str) -> Result<(), Error> {
                self.add(Kind::Skipped, ())
            }

            #[inline]
            fn end(self) -> Result<(), Error> {
                Ok(())
            }
        }
    )+};
}

structs!(SerializeStruct, SerializeStructVariant);

/// Adds up the fingerprints of a collection's members.
struct Unordered<'a> {
    whole: &'a mut Digest,
    sum: u64,
    len: u64,
    /// That of the key whose value is next.
    key: u64,
}

impl ser::SerializeSeq for Unordered<'_> {
    type Ok = ();
    type Error = Error;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        self.sum = self.sum.wrapping_add(of(value)?);
        self.len += 1;
        Ok(())
    }

    #[inline]
    fn end(self) -> Result<(), Error> {
        self.whole.add(Kind::Collection, (self.len, self.sum))
    }
}

impl ser::SerializeMap for Unordered<'_> {
    type Ok = ();
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Error> {
        self.key = of(key)?;
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        let key = self.key;
        ser::SerializeSeq::serialize_element(self, &(key, value))
    }

    fn end(self) -> Result<(), Error> {
        ser::SerializeSeq::end(self)
    }
}
