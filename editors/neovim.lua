-- For Neovim 0.11 or later. Put these lines in init.lua.
vim.filetype.add({ extension = { dml = "dml" } })
vim.lsp.config("ferrodml", { cmd = { "ferrodml", "lsp" }, filetypes = { "dml" }, root_markers = { ".git" } })
vim.lsp.enable("ferrodml")
vim.api.nvim_create_autocmd("FileType", {
  pattern = "dml",
  -- R's colours fit DML well enough. They are set last, since the type of a file resets them.
  callback = function(event)
    local options = vim.bo[event.buf]
    options.commentstring, options.shiftwidth, options.expandtab = "# %s", 2, true
    vim.schedule(function() options.syntax = "r" end)
  end,
})
