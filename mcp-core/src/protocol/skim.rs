//! Reads a well-formed message in one pass, which also vets its arguments.
//!
//! It gives up on anything unusual. serde then reads the message into the same fields, and finds what is wrong.

use super::wire::{FromObject, Params, Raw, WholeWire, WireMeta};
use crate::support::json::{JsonError, Rounding, Scan};

pub(super) fn skim(text: &str) -> Result<WholeWire<'_>, JsonError> {
    let mut wire = WholeWire::default();
    let mut scan = Scan::new(text, 0, Rounding::Refused);
    scan.members(&mut |scan, key| {
        if key == "params" {
            let FromObject(params) = wire.params.insert(FromObject::default());
            return read_params(scan, params);
        }
        let value = Raw(scan.value()?);
        match key {
            "jsonrpc" => wire.jsonrpc = value.unless_null(),
            "id" => wire.id = Some(value),
            "method" => wire.method = Some(value),
            "result" => wire.result = Some(value),
            "error" => wire.error = value.unless_null(),
            _ => {}
        }
        Ok(())
    })?;
    scan.end()?;
    Ok(wire)
}

fn read_params<'a>(scan: &mut Scan<'a>, params: &mut Params<'a>) -> Result<(), JsonError> {
    scan.members(&mut |scan, key| {
        if key == "_meta" {
            return read_meta(scan, params.meta.insert(WireMeta::default()));
        }
        let (value, numbers) = scan.value_and_numbers()?;
        let value = Raw(value).unless_null();
        match key {
            "name" => params.name = value,
            "uri" => params.uri = value,
            "arguments" => {
                params.arguments = value;
                params.vetted_numbers = Some(numbers);
            }
            "cursor" => params.cursor = value,
            "inputResponses" => params.input_responses = value,
            "requestState" => params.request_state = value,
            "taskId" => params.task_id = value,
            _ => {}
        }
        Ok(())
    })
}

fn read_meta<'a>(scan: &mut Scan<'a>, meta: &mut WireMeta<'a>) -> Result<(), JsonError> {
    scan.members(&mut |scan, key| {
        let value = Raw(scan.value()?);
        if let Some(field) = meta.field(key) {
            *field = Some(value);
        }
        Ok(())
    })
}
