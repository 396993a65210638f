//! Reading the client's messages. `lsp_server`'s own reader ends at a bad one, and allocates whatever a header asks for.

use std::io::{self, BufRead, Read};

use lsp_server::{ErrorCode, Message};
use serde_json::{Value, json};

const LONGEST_HEADER: u64 = 4096;
const LENGTH: &str = "content-length:";

/// A message, or else the response that refuses it.
pub(super) type Incoming = Result<Message, Value>;

/// Nothing at the end of the input.
pub(super) fn read(input: &mut impl BufRead) -> io::Result<Option<Incoming>> {
    let mut length = None;
    let length = loop {
        let mut line = Vec::new();
        if input.take(LONGEST_HEADER).read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
        let line = String::from_utf8_lossy(&line).to_ascii_lowercase();
        // After a wrong length, the rest of the last body stands before the next header.
        match (line.rsplit_once(LENGTH), length) {
            (Some((_, number)), _) => length = number.trim().parse::<u32>().ok(),
            (None, Some(length)) if line.trim().is_empty() => break length,
            _ => {}
        }
    };
    let mut body = Vec::new();
    input.take(length.into()).read_to_end(&mut body)?;
    Ok(Some(match serde_json::from_slice::<Value>(&body) {
        Err(cause) => Err(refusal(Value::Null, ErrorCode::ParseError, &cause.to_string())),
        Ok(value) => {
            let id = value.get("id").filter(|id| id.is_number() || id.is_string()).cloned();
            match (serde_json::from_value(value), id) {
                (Ok(Message::Notification(_)), Some(id)) => Err(refusal(id, ErrorCode::InvalidRequest, "bad id")),
                (Ok(message), _) => Ok(message),
                (Err(_), id) => Err(refusal(id.into(), ErrorCode::InvalidRequest, "this is no request")),
            }
        }
    }))
}

fn refusal(id: Value, code: ErrorCode, message: &str) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code as i32, "message": message } })
}

/// A [`Message`] cannot have the null id that a refusal may need.
pub(super) fn refuse(response: &Value, output: &mut impl io::Write) -> io::Result<()> {
    let text = response.to_string();
    write!(output, "Content-Length: {}\r\n\r\n{text}", text.len())?;
    output.flush()
}
