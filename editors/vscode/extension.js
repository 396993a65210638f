// Starts `ferrodml lsp` for DML files.

const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = (context) => {
  const settings = workspace.getConfiguration("ferrodml");
  const server = { command: settings.get("path"), args: ["lsp", ...settings.get("arguments")] };
  const fileEvents = workspace.createFileSystemWatcher("**/*.dml");
  context.subscriptions.push(fileEvents);
  client = new LanguageClient("ferrodml", server, { documentSelector: [{ language: "dml" }], synchronize: { fileEvents } });
  return client.start();
};

exports.deactivate = () => client?.stop();
