local FLAGS = { "--base", "--branch", "--quick", "--workers" }

vim.api.nvim_create_user_command("OkstraReview", function(command)
  require("okstra").review_command(command.fargs)
end, {
  desc = "Have several agents review this branch",
  nargs = "*",
  complete = function(typed)
    return vim.tbl_filter(function(flag)
      return vim.startswith(flag, typed)
    end, FLAGS)
  end,
})

vim.api.nvim_create_user_command("OkstraShow", function(command)
  require("okstra").show(command.args ~= "" and command.args or nil)
end, { desc = "Follow a run, and show its findings", nargs = "?" })

vim.api.nvim_create_user_command("OkstraFinding", function(command)
  require("okstra").finding(vim.split(command.args, "%s+", { trimempty = true }))
end, { desc = "Show a finding in full", nargs = "?" })

vim.api.nvim_create_user_command("OkstraDismiss", function(command)
  require("okstra").dismiss(command.fargs)
end, { desc = "Dismiss a finding, and say why", nargs = "+" })

vim.api.nvim_create_user_command("OkstraFix", function(command)
  require("okstra").fix(vim.split(command.args, "%s+", { trimempty = true }), command.bang)
end, { desc = "Prepare a finding's fix, and apply it if you agree", nargs = "*", bang = true })

vim.api.nvim_create_user_command("OkstraCancel", function()
  require("okstra").cancel()
end, { desc = "Cancel the run that is being followed" })

vim.api.nvim_create_user_command("OkstraClear", function()
  require("okstra").clear()
end, { desc = "Stop following, and remove the diagnostics" })
