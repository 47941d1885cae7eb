//! The positions that a caller may ask about, and the three types that the search is compiled for.

use std::borrow::Cow;

use shakmaty::{
    Chess, Position,
    variant::{Antichess, Atomic, VariantPosition},
};

use super::Variant;

/// A shakmaty position of a game that has tables: [`Chess`], [`Atomic`] or [`Antichess`].
pub trait TablePosition: Position + Clone + Send + 'static + Probeable {
    /// The tables that answer for it.
    const VARIANT: Variant;
}

/// What a question takes: a [`TablePosition`], a [`VariantPosition`], or a reference to either.
pub trait Probeable {
    /// The position, in the one type that holds any variant.
    fn variant_position(&self) -> Cow<'_, VariantPosition>;
}

macro_rules! table_position {
    ($position:ty, $variant:ident) => {
        impl TablePosition for $position {
            const VARIANT: Variant = Variant::$variant;
        }

        impl Probeable for $position {
            #[inline]
            fn variant_position(&self) -> Cow<'_, VariantPosition> {
                Cow::Owned(self.clone().into())
            }
        }
    };
}

table_position!(Chess, Standard);
table_position!(Atomic, Atomic);
table_position!(Antichess, Antichess);

impl Probeable for VariantPosition {
    #[inline]
    fn variant_position(&self) -> Cow<'_, VariantPosition> {
        Cow::Borrowed(self)
    }
}

impl<P: Probeable> Probeable for &P {
    #[inline]
    fn variant_position(&self) -> Cow<'_, VariantPosition> {
        P::variant_position(self)
    }
}
