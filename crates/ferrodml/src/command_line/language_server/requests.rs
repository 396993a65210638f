//! The answers to the client's requests, in the protocol's terms.

use ferrodml_compiler::sources::Sources;
use lsp_types::*;

use super::Server;
use super::analysis::{Analysis, Callee};
use super::files::uri_of;
use super::names::Block;
use super::positions::Lines;

pub(super) fn capabilities() -> ServerCapabilities {
    let characters = |all: &str| Some(all.chars().map(String::from).collect());
    let sync = TextDocumentSyncOptions {
        open_close: Some(true),
        change: Some(TextDocumentSyncKind::INCREMENTAL),
        save: Some(true.into()),
        ..Default::default()
    };
    ServerCapabilities {
        text_document_sync: Some(sync.into()),
        hover_provider: Some(true.into()),
        completion_provider: Some(CompletionOptions {
            resolve_provider: Some(true),
            trigger_characters: characters(":"),
            ..Default::default()
        }),
        signature_help_provider: Some(SignatureHelpOptions {
            trigger_characters: characters("(,"),
            ..Default::default()
        }),
        definition_provider: Some(OneOf::Left(true)),
        code_action_provider: Some(true.into()),
        document_formatting_provider: Some(OneOf::Left(true)),
        ..Default::default()
    }
}

/// The client's favourite among the forms of text that it can show.
fn markup(blocks: impl IntoIterator<Item = Block>, formats: Option<&Vec<MarkupKind>>) -> MarkupContent {
    let kind = formats.and_then(|formats| formats.first()).cloned().unwrap_or(MarkupKind::PlainText);
    let shown = |block| match (block, &kind) {
        (Block::Code(text) | Block::Text(text), MarkupKind::PlainText) => text,
        (Block::Code(code), MarkupKind::Markdown) => format!("````dml\n{code}\n````"),
        // One line is prose that the client may wrap. Several have a table of parameters.
        (Block::Text(text), MarkupKind::Markdown) if !text.contains(['\n', '*', '<']) => text,
        (Block::Text(text), MarkupKind::Markdown) => format!("````text\n{text}\n````"),
    };
    MarkupContent { value: blocks.into_iter().map(shown).collect::<Vec<_>>().join("\n\n"), kind }
}

impl Server {
    fn at(&mut self, place: &TextDocumentPositionParams) -> Option<(&mut Analysis, usize)> {
        let analysis = self.documents.analysis(&place.text_document.uri)?;
        let offset = Lines::of(&analysis.words.text).offset(place.position);
        Some((analysis, offset))
    }

    pub fn hover(&mut self, params: HoverParams) -> Option<Hover> {
        let (analysis, offset) = self.at(&params.text_document_position_params)?;
        let (blocks, bytes) = analysis.hover(offset)?;
        let range = Some(Lines::of(&analysis.words.text).range(bytes));
        let formats = self.client.hover.as_ref().and_then(|hover| hover.content_format.as_ref());
        Some(Hover { contents: HoverContents::Markup(markup(blocks, formats)), range })
    }

    pub fn definition(&mut self, params: GotoDefinitionParams) -> Option<GotoDefinitionResponse> {
        let place = params.text_document_position_params;
        let (analysis, offset) = self.at(&place)?;
        let locate = |analysis: &Analysis, span: ferrodml_syntax::Span| {
            let file = analysis.sources.file(span.file);
            let uri = if span.file == Sources::MAIN { place.text_document.uri.clone() } else { uri_of(file)? };
            Some((uri, Lines::of(&file.text).range(span.range())))
        };
        let found: Vec<_> =
            analysis.definitions(offset).into_iter().filter_map(|span| locate(analysis, span)).collect();
        let locations = found.into_iter().map(|(uri, range)| Location { uri: self.documents.known_as(uri), range });
        Some(GotoDefinitionResponse::Array(locations.collect()))
    }

    pub fn completion(&mut self, params: CompletionParams) -> Option<CompletionResponse> {
        let (analysis, offset) = self.at(&params.text_document_position)?;
        let items = analysis.completions(offset);
        self.completing = Some(params.text_document_position.text_document.uri);
        Some(items.into())
    }

    /// Adds the manual entry of a function.
    pub fn resolve_completion(&mut self, mut item: CompletionItem) -> CompletionItem {
        let analysis = self.completing.as_ref().and_then(|uri| self.documents.analysis(uri));
        let name = item.data.as_ref().and_then(|data| data.as_str());
        if let Some(callee) = analysis.zip(name).and_then(|(analysis, name)| analysis.callees(name).into_iter().next())
        {
            let client = self.client.completion.as_ref().and_then(|own| own.completion_item.as_ref());
            let formats = client.and_then(|client| client.documentation_format.as_ref());
            item.documentation = Some(Documentation::MarkupContent(markup(callee.entry(), formats)));
        }
        item
    }

    pub fn signature_help(&mut self, params: SignatureHelpParams) -> Option<SignatureHelp> {
        let client = self.client.signature_help.clone().and_then(|own| own.signature_information).unwrap_or_default();
        let takes_offsets = client.parameter_information.and_then(|own| own.label_offset_support) == Some(true);
        let (analysis, offset) = self.at(&params.text_document_position_params)?;
        let count = analysis.words.count_before(offset);
        let name = analysis.words.open_call(count)?.function.to_owned();
        let (callees, call) = (analysis.callees(&name), analysis.words.open_call(count)?);
        let signature = |callee: &Callee| {
            let (mut label, mut parameters) = (format!("{name}("), Vec::new());
            let length = |text: &str| text.encode_utf16().count() as u32;
            for parameter in &callee.parameters {
                label += if parameters.is_empty() { "" } else { ", " };
                let own = match takes_offsets {
                    true => ParameterLabel::LabelOffsets([length(&label), length(&label) + length(&parameter.label)]),
                    false => ParameterLabel::Simple(parameter.label.clone()),
                };
                parameters.push(ParameterInformation { label: own, documentation: None });
                label += &parameter.label;
            }
            let text = markup(callee.description(), client.documentation_format.as_ref());
            SignatureInformation {
                label: label + ")",
                documentation: Some(Documentation::MarkupContent(text)),
                active_parameter: Some(callee.parameter_for(&call.arguments).unwrap_or(parameters.len()) as u32),
                parameters: Some(parameters),
            }
        };
        let signatures: Vec<_> = callees.iter().map(signature).collect();
        Some(SignatureHelp {
            active_parameter: signatures.first()?.active_parameter,
            active_signature: Some(0),
            signatures,
        })
    }

    pub fn code_actions(&mut self, params: CodeActionParams) -> Option<CodeActionResponse> {
        let (uri, asked) = (params.text_document.uri, params.range);
        let is_wanted = |kinds: Vec<CodeActionKind>| {
            kinds.contains(&CodeActionKind::QUICKFIX) || kinds.contains(&CodeActionKind::EMPTY)
        };
        let findings = self.documents.analysis(&uri).filter(|_| params.context.only.is_none_or(is_wanted))?.findings();
        let near = findings
            .into_iter()
            .filter(|own| own.diagnostic.range.start <= asked.end && asked.start <= own.diagnostic.range.end);
        let actions = near.filter_map(|finding| {
            let (title, edit) = finding.fix?;
            Some(CodeActionOrCommand::CodeAction(CodeAction {
                title,
                kind: Some(CodeActionKind::QUICKFIX),
                diagnostics: Some(vec![finding.diagnostic]),
                edit: Some(WorkspaceEdit::new([(uri.clone(), vec![edit])].into())),
                is_preferred: Some(true),
                ..Default::default()
            }))
        });
        Some(actions.collect())
    }

    /// Nothing for a text with syntax errors, which the diagnostics show.
    pub fn formatting(&mut self, params: DocumentFormattingParams) -> Option<Vec<TextEdit>> {
        let old = &**self.documents.get(&params.text_document.uri)?.text;
        let new = ferrodml_syntax::format(old).ok()?;
        // The lines that stay at both ends are left out, so that the cursor and marks there stay too.
        let same = |(a, b): (&str, &str)| (a == b).then_some(a.len());
        let head: usize = old.split_inclusive('\n').zip(new.split_inclusive('\n')).map_while(same).sum();
        let tails = old[head..].split_inclusive('\n').rev().zip(new[head..].split_inclusive('\n').rev());
        let tail: usize = tails.map_while(same).sum();
        let range = Lines::of(old).range(head..old.len() - tail);
        Some(Vec::from_iter((old != new).then(|| TextEdit { range, new_text: new[head..new.len() - tail].into() })))
    }
}
