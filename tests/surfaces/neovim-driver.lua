-- Runs each command in $COMMANDS, waiting after the plugin's own until it is done. Then prints what the editor shows.
local said = {}
local done
vim.notify = function(message) -- luacheck: ignore 122
  table.insert(said, message)
end
vim.api.nvim_create_autocmd("User", {
  pattern = "OkstraDone",
  callback = function()
    done = true
  end,
})

for _, command in ipairs(vim.json.decode(vim.env.COMMANDS)) do
  done = false
  vim.cmd(command)
  if command:match("^Okstra") and (done or require("okstra").status() ~= "") then
    assert(vim.wait(80000, function()
      return done
    end))
  end
end

local shown = { said = said, diagnostics = {}, quickfix = {} }
for _, each in ipairs(vim.diagnostic.get()) do
  vim.fn.bufload(each.bufnr)
  table.insert(shown.diagnostics, {
    place = ("%s:%d"):format(vim.fn.fnamemodify(vim.api.nvim_buf_get_name(each.bufnr), ":."), each.lnum + 1),
    marked = vim.api.nvim_buf_get_lines(each.bufnr, each.lnum, each.lnum + 1, true)[1]:sub(each.col + 1),
    severity = vim.diagnostic.severity[each.severity],
    message = each.message,
  })
end
for _, item in ipairs(vim.fn.getqflist()) do
  local file = item.bufnr > 0 and vim.fn.fnamemodify(vim.api.nvim_buf_get_name(item.bufnr), ":.") or ""
  table.insert(shown.quickfix, ("%s:%d %s"):format(file, item.lnum, item.text))
end
io.stdout:write(vim.json.encode(shown))
