//! `GET /{variant}/endgames`. The replies are encoded once for each catalog.

use std::collections::HashMap;

use hyper::HeaderMap;
use syzring_engine::{TableName, Variant};

use super::{body::Response, encoded::Encoded, failure::Failure, negotiate};
use crate::query::document::{Format, endgames};

#[derive(Default)]
pub struct EndgameLists(HashMap<(Variant, Format), Encoded>);

impl EndgameLists {
    pub fn of(tables: &[TableName]) -> EndgameLists {
        let keys = Variant::ALL.iter().flat_map(|&it| [(it, Format::Json), (it, Format::Cbor)]);
        let reply = |variant, format| {
            Encoded::changeable(endgames::encode(tables, variant, format).into(), format)
        };
        EndgameLists(keys.map(|key| (key, reply(key.0, key.1))).collect())
    }

    pub fn respond(&self, variant: Variant, request: &mut HeaderMap) -> Result<Response, Failure> {
        let format = negotiate::format(request).ok_or(Failure::NotAcceptable)?;
        Ok(self.0[&(variant, format)].respond(request))
    }
}
