//! The open documents, each with its analysis for as long as that holds.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use ferrodml_compiler::Options;
use lsp_types::{TextDocumentContentChangeEvent, TextDocumentItem, Uri};

use super::analysis::Analysis;
use super::files::{Overlay, identity, path_of};
use super::positions::Lines;

pub(super) struct Documents {
    options: Options,
    open: BTreeMap<String, Document>,
}

pub(super) struct Document {
    pub uri: Uri,
    pub version: i32,
    pub text: Arc<String>,
    path: Option<PathBuf>,
    analysis: Option<Analysis>,
    is_published: bool,
}

impl Documents {
    pub fn new(options: Options) -> Self {
        Self { options, open: BTreeMap::new() }
    }

    pub fn get(&self, uri: &Uri) -> Option<&Document> {
        self.open.get(uri.as_str())
    }

    pub fn open(&mut self, TextDocumentItem { uri, version, text, .. }: TextDocumentItem) {
        let (path, text) = (path_of(&uri), text.into());
        self.touch(&uri);
        self.open
            .insert(uri.as_str().into(), Document { uri, version, text, path, analysis: None, is_published: false });
    }

    pub fn close(&mut self, uri: &Uri) {
        self.open.remove(uri.as_str());
        self.touch(uri);
    }

    pub fn change(&mut self, uri: &Uri, version: i32, changes: Vec<TextDocumentContentChangeEvent>) {
        let Some(document) = self.open.get_mut(uri.as_str()) else { return };
        (document.version, document.analysis, document.is_published) = (version, None, false);
        let text = Arc::make_mut(&mut document.text);
        for change in changes {
            let lines = Lines::of(text);
            let (start, end) =
                change.range.map_or((0, text.len()), |own| (lines.offset(own.start), lines.offset(own.end)));
            text.replace_range(start.min(end)..start.max(end), &change.text);
        }
        self.touch(uri);
    }

    /// Forgets what was found from the earlier content of a file.
    pub fn touch(&mut self, uri: &Uri) {
        let Some(file) = path_of(uri).map(|path| identity(&path)) else { return };
        for document in self.open.values_mut() {
            if document.analysis.take_if(|analysis| analysis.depends_on(&file)).is_some() {
                document.is_published = false;
            }
        }
    }

    /// A document whose diagnostics the client lacks. It counts as published from now on.
    pub fn take_unpublished(&mut self) -> Option<(Uri, i32)> {
        let document = self.open.values_mut().find(|document| !document.is_published)?;
        document.is_published = true;
        Some((document.uri.clone(), document.version))
    }

    pub fn analysis(&mut self, uri: &Uri) -> Option<&mut Analysis> {
        let document = self.get(uri)?;
        let fresh = document.analysis.is_none().then(|| {
            let texts = self.open.values().filter_map(|open| Some((identity(open.path.as_ref()?), open.text.clone())));
            Analysis::of(
                document.path.as_deref(),
                document.text.clone(),
                Overlay(texts.collect()),
                self.options.clone(),
            )
        });
        let analysis = &mut self.open.get_mut(uri.as_str())?.analysis;
        *analysis = fresh.or(analysis.take());
        analysis.as_mut()
    }

    /// The URI under which the client has this file open, which may be another spelling.
    pub fn known_as(&self, uri: Uri) -> Uri {
        let file = path_of(&uri).map(|path| identity(&path));
        let same = self.open.values().find(|open| file.is_some() && open.path.as_deref().map(identity) == file);
        same.map_or(uri, |open| open.uri.clone())
    }
}
