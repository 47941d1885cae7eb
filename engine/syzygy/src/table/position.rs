//! The positions that a caller may ask about, and the three types that the search is compiled for.

use shakmaty::{
    Chess, Position,
    variant::{self, Antichess, Atomic, VariantPosition},
};

use super::Variant;

/// A shakmaty position of a game that has tables: [`Chess`], [`Atomic`] or [`Antichess`].
pub trait TablePosition: Position + Clone + Send + 'static + Probeable {
    /// The tables that answer for it.
    const VARIANT: Variant;
}

/// What a question takes: a [`TablePosition`], a [`VariantPosition`], or a reference to either.
///
/// Only this crate can implement it.
pub trait Probeable {
    /// The position in its own type, or else the variant that has no tables.
    #[doc(hidden)]
    fn typed(&self) -> Result<Typed<'_>, variant::Variant>;

    /// A copy that can go to another thread.
    #[doc(hidden)]
    fn to_variant_position(&self) -> VariantPosition;
}

/// No other crate can name this, which keeps [`Probeable`] and [`TablePosition`] sealed.
pub enum Typed<'a> {
    Standard(&'a Chess),
    Atomic(&'a Atomic),
    Antichess(&'a Antichess),
}

macro_rules! table_position {
    ($position:ty, $variant:ident) => {
        impl TablePosition for $position {
            const VARIANT: Variant = Variant::$variant;
        }

        impl Probeable for $position {
            #[inline]
            fn typed(&self) -> Result<Typed<'_>, variant::Variant> {
                Ok(Typed::$variant(self))
            }

            fn to_variant_position(&self) -> VariantPosition {
                self.clone().into()
            }
        }
    };
}

table_position!(Chess, Standard);
table_position!(Atomic, Atomic);
table_position!(Antichess, Antichess);

impl Probeable for VariantPosition {
    #[inline]
    fn typed(&self) -> Result<Typed<'_>, variant::Variant> {
        match self {
            VariantPosition::Chess(position) => position.typed(),
            VariantPosition::Atomic(position) => position.typed(),
            VariantPosition::Antichess(position) => position.typed(),
            other => Err(other.variant()),
        }
    }

    fn to_variant_position(&self) -> VariantPosition {
        self.clone()
    }
}

impl<P: Probeable> Probeable for &P {
    #[inline]
    fn typed(&self) -> Result<Typed<'_>, variant::Variant> {
        P::typed(self)
    }

    fn to_variant_position(&self) -> VariantPosition {
        P::to_variant_position(self)
    }
}

/// Evaluates an expression with a [`Typed`] position in its own type.
#[macro_export]
macro_rules! with_typed {
    ($typed:expr, |$position:ident| $body:expr) => {
        match $typed {
            $crate::table::Typed::Standard($position) => $body,
            $crate::table::Typed::Atomic($position) => $body,
            $crate::table::Typed::Antichess($position) => $body,
        }
    };
}
