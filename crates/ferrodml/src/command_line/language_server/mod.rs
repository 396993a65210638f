//! `ferrodml lsp`: the life of the server, and which message goes where.

mod analysis;
mod completion;
mod diagnostics;
mod documents;
mod files;
mod names;
mod positions;
mod requests;
mod transport;
mod words;

use std::io;
use std::sync::mpsc::{self, Receiver};

use documents::Documents;
use ferrodml_compiler::Options;
use ferrodml_runtime::contained;
use lsp_server::{ErrorCode, Message, Notification, Request, Response};
use lsp_types::notification::{self as notes, Notification as _};
use lsp_types::request::{self as asks, Request as _};
use lsp_types::{PublishDiagnosticsParams, TextDocumentClientCapabilities, Uri};
use serde_json::{Value, from_value, json};
use transport::Incoming;

use super::job::Job;
use super::{Failure, output_failure, tell};
use crate::Source;

type Answer = Result<Value, (ErrorCode, String)>;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Starting,
    Serving,
    ShutDown,
}

struct Server {
    stage: Stage,
    client: TextDocumentClientCapabilities,
    documents: Documents,
    /// The document of the last completion.
    completing: Option<Uri>,
}

pub(super) fn serve(job: &Job) -> Result<(), Failure> {
    let engine = job.engine()?;
    let arguments = job.with_arguments(Source::text("")).script_arguments()?;
    // The working directory is about to change.
    let library = engine.0.options.library.as_deref().map(files::identity);
    let documents = Documents::new(Options { arguments, library, ..engine.0.options.clone() });
    let (sender, incoming) = mpsc::channel();
    let listen = move || {
        let mut input = io::stdin().lock();
        while let Ok(Some(message)) = transport::read(&mut input) {
            let is_last = matches!(&message, Ok(Message::Notification(note)) if note.method == notes::Exit::METHOD);
            if is_last || sender.send(message).is_err() {
                break;
            }
        }
    };
    std::thread::Builder::new().spawn(listen).map_err(|cause| Failure::Script(format!("error: {cause}")))?;
    let server = Server { stage: Stage::Starting, client: Default::default(), documents, completing: None };
    // The engine's threads have the stack for a deeply nested script.
    match engine.0.run(move || Ok(server.run(&incoming)), None)?.map_err(output_failure)? {
        Stage::ShutDown => Ok(()),
        Stage::Starting | Stage::Serving => Err(Failure::Reported),
    }
}

impl Server {
    /// Gives the stage at which the client left.
    fn run(mut self, incoming: &Receiver<Incoming>) -> io::Result<Stage> {
        loop {
            // Diagnostics wait until nothing else does, so a burst of keys is analyzed once.
            let message = match incoming.try_recv() {
                Ok(message) => message,
                Err(_)
                    if self.stage == Stage::Serving
                        && let Some((uri, version)) = self.documents.take_unpublished() =>
                {
                    self.publish(uri, Some(version))?;
                    continue;
                }
                Err(_) if let Ok(message) = incoming.recv() => message,
                Err(_) => return Ok(self.stage),
            };
            match message {
                Ok(Message::Request(Request { id, method, params })) => {
                    let fault = |error: ferrodml_error::Error| Err((ErrorCode::InternalError, error.to_string()));
                    send(match contained(|| self.answer(&method, params)).unwrap_or_else(fault) {
                        Ok(result) => Response::new_ok(id, result),
                        Err((code, message)) => Response::new_err(id, code as i32, message),
                    })?;
                }
                Ok(Message::Notification(note)) if self.stage == Stage::Serving => match self.take_note(&note) {
                    Ok(Some(closed)) => self.publish(closed, None)?,
                    Ok(None) => {}
                    Err(cause) => tell(&format!("warning: ignored a bad `{}`: {cause}", note.method)),
                },
                Ok(_) => {}
                Err(refusal) => transport::refuse(&refusal, &mut io::stdout().lock())?,
            }
        }
    }

    fn answer(&mut self, method: &str, params: Value) -> Answer {
        match (self.stage, method) {
            (Stage::Starting, asks::Initialize::METHOD) => Ok(self.initialize(&params)),
            (Stage::Starting, _) => Err((ErrorCode::ServerNotInitialized, "`initialize` must come first".into())),
            (Stage::ShutDown, _) => Err((ErrorCode::InvalidRequest, "the server has shut down".into())),
            (_, asks::Initialize::METHOD) => Err((ErrorCode::InvalidRequest, "the server is initialized".into())),
            (_, asks::Shutdown::METHOD) => {
                self.stage = Stage::ShutDown;
                Ok(Value::Null)
            }
            (_, asks::HoverRequest::METHOD) => self.by::<asks::HoverRequest>(Self::hover, params),
            (_, asks::GotoDefinition::METHOD) => self.by::<asks::GotoDefinition>(Self::definition, params),
            (_, asks::Completion::METHOD) => self.by::<asks::Completion>(Self::completion, params),
            (_, asks::ResolveCompletionItem::METHOD) => {
                self.by::<asks::ResolveCompletionItem>(Self::resolve_completion, params)
            }
            (_, asks::SignatureHelpRequest::METHOD) => {
                self.by::<asks::SignatureHelpRequest>(Self::signature_help, params)
            }
            (_, asks::CodeActionRequest::METHOD) => self.by::<asks::CodeActionRequest>(Self::code_actions, params),
            (_, asks::Formatting::METHOD) => self.by::<asks::Formatting>(Self::formatting, params),
            _ => Err((ErrorCode::MethodNotFound, format!("the server has no method `{method}`"))),
        }
    }

    fn by<R: asks::Request>(&mut self, handler: fn(&mut Self, R::Params) -> R::Result, params: Value) -> Answer {
        let params = from_value(params).map_err(|cause| (ErrorCode::InvalidParams, cause.to_string()))?;
        Ok(json!(handler(self, params)))
    }

    /// Reads only what it needs, so that an oddity elsewhere does not keep a client out.
    fn initialize(&mut self, params: &Value) -> Value {
        self.client = from_value(params["capabilities"]["textDocument"].clone()).unwrap_or_default();
        let roots = [&params["workspaceFolders"][0]["uri"], &params["rootUri"]];
        // A relative `source` starts at the working directory, and scripts are run from the root of their project.
        if let Some(root) = roots.into_iter().find_map(|uri| files::path_of(&uri.as_str()?.parse().ok()?))
            && let Err(cause) = std::env::set_current_dir(&root)
        {
            tell(&format!("warning: cannot enter {}: {cause}", root.display()));
        }
        self.stage = Stage::Serving;
        let server = json!({ "name": "ferrodml", "version": env!("CARGO_PKG_VERSION") });
        json!({ "capabilities": requests::capabilities(), "serverInfo": server })
    }

    /// Gives the document that was closed, if one was.
    fn take_note(&mut self, note: &Notification) -> serde_json::Result<Option<Uri>> {
        fn read<N: notes::Notification>(note: &Notification) -> serde_json::Result<N::Params> {
            from_value(note.params.clone())
        }
        let documents = &mut self.documents;
        match note.method.as_str() {
            notes::DidOpenTextDocument::METHOD => {
                documents.open(read::<notes::DidOpenTextDocument>(note)?.text_document)
            }
            notes::DidChangeTextDocument::METHOD => {
                let params = read::<notes::DidChangeTextDocument>(note)?;
                documents.change(&params.text_document.uri, params.text_document.version, params.content_changes);
            }
            notes::DidSaveTextDocument::METHOD => {
                documents.touch(&read::<notes::DidSaveTextDocument>(note)?.text_document.uri);
            }
            notes::DidChangeWatchedFiles::METHOD => {
                read::<notes::DidChangeWatchedFiles>(note)?
                    .changes
                    .iter()
                    .for_each(|change| documents.touch(&change.uri));
            }
            notes::DidCloseTextDocument::METHOD => {
                let uri = read::<notes::DidCloseTextDocument>(note)?.text_document.uri;
                documents.close(&uri);
                return Ok(Some(uri));
            }
            _ => {}
        }
        Ok(None)
    }

    fn publish(&mut self, uri: Uri, version: Option<i32>) -> io::Result<()> {
        let findings = contained(|| self.documents.analysis(&uri).map(|analysis| analysis.findings()));
        let findings = findings.inspect_err(|fault| tell(&format!("error: {fault}"))).unwrap_or_default();
        let diagnostics = findings.into_iter().flatten().map(|finding| finding.diagnostic).collect();
        let params = PublishDiagnosticsParams { uri, diagnostics, version };
        send(Notification::new(notes::PublishDiagnostics::METHOD.into(), params))
    }
}

fn send(message: impl Into<Message>) -> io::Result<()> {
    message.into().write(&mut io::stdout().lock())
}
