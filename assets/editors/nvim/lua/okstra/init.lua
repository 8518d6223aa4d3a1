-- Starts a review, follows it and shows its findings, through okstra's public API alone.

local findings = require("okstra.findings")
local rpc = require("okstra.rpc")

---@class okstra.Options
---@field program? string The okstra program.
---@field review? okstra.ReviewParams Defaults for every review.
---@field show_refuted? boolean Show refuted findings too, as hints.

---@class okstra.ReviewParams
---@field base? string
---@field branch? string
---@field quick? boolean
---@field workers? string[]
---@field request? string

---@class okstra.Event
---@field seq integer
---@field kind string
---@field data table

---@class okstra.Following
---@field method string The call that starts or finds the run. It is sent again if its response is lost.
---@field params table
---@field on_result? fun(result: table)
---@field run? string
---@field seq integer The last event that was seen.
---@field losses integer Connections lost since the daemon last answered.
---@field phase string
---@field connection? okstra.Connection
---@field looking? "once"|"again"

local MOST_LOSSES = 5
local RECONNECT_MS = 500

local M = {}

---@type okstra.Options
local options = { program = "okstra", review = {}, show_refuted = false }
---@type okstra.Following?
local following
---@type { run: string, checkout: string, branch?: string }? The run whose findings are shown.
local on_show

---@param pattern string
local function announce(pattern)
  vim.api.nvim_exec_autocmds("User", { pattern = pattern, modeline = false })
  vim.cmd("redrawstatus")
end

local function stop_following()
  if following and following.connection then
    following.connection:close()
  end
  following = nil
end

---@param message string
---@param level integer
local function finish(message, level)
  stop_following()
  vim.notify("okstra: " .. message, level)
  announce("OkstraDone")
end

---@param err okstra.Error
local function fail(err)
  finish(err.message .. (err.data and ". " .. err.data.hint or ""), vim.log.levels.ERROR)
end

---@param method string
---@param params table
---@param on_result fun(result: table)
local function call(method, params, on_result)
  local current = assert(following)
  assert(current.connection):call(method, params, function(err, result)
    current.losses = 0
    if err then
      fail(err)
    else
      on_result(result)
    end
  end)
end

---@param run { run: string, taskKey: string, checkout: string }
---@param report table
---@param listed { number: integer, state: string }[] The branch's findings as they stand now.
local function show_findings(run, report, listed)
  local settled = {}
  for _, each in ipairs(listed) do
    settled[each.number] = each.state == "fixed" or each.state == "dismissed"
  end
  local left = vim.tbl_filter(function(finding)
    return not settled[finding.number or 0]
  end, report.findings)
  local shown = findings.show(left, run.checkout, "okstra " .. run.taskKey, options.show_refuted == true)
  local lines = { ("%d finding%s"):format(shown, shown == 1 and "" or "s") }
  lines[1] = lines[1] .. (#left > shown and (", and %d refuted"):format(#left - shown) or "")
  lines[1] = lines[1] .. (shown > 0 and ". :copen lists them." or ".")
  finish(table.concat(vim.list_extend(lines, report.verdict.caveats), "\n"), vim.log.levels.INFO)
end

---@param run { run: string, taskKey: string, checkout: string, branch?: string }
local function show_report(run)
  on_show = run
  call("report", { run = run.run }, function(report)
    if not run.branch then
      return show_findings(run, report, {})
    end
    call("findings", { cwd = run.checkout, branch = run.branch, all = true }, function(list)
      show_findings(run, report, list.findings)
    end)
  end)
end

---Asks where the run stands. Events that come meanwhile are answered by one more look.
---@param current okstra.Following
local function look(current)
  if current.looking then
    current.looking = "again"
    return
  end
  current.looking = "once"
  call("runs.show", { run = current.run, withoutFindings = true }, function(run)
    if run.state == "done" then
      return show_report(run)
    elseif run.state == "failed" or run.state == "cancelled" then
      return finish(("run %s %s. %s"):format(run.run, run.state, run.message or ""), vim.log.levels.WARN)
    elseif run.phase ~= current.phase then
      current.phase = run.phase
      vim.notify("okstra: " .. (run.message or run.phase), run.message and vim.log.levels.WARN or vim.log.levels.INFO)
      announce("OkstraProgress")
    end
    local again = current.looking == "again"
    current.looking = nil
    if again then
      look(current)
    end
  end)
end

---@param current okstra.Following
local function subscribe(current)
  call("events.subscribe", { run = current.run, after = current.seq }, function()
    look(current)
  end)
end

---@param current okstra.Following
local function connect(current)
  ---@type okstra.Handlers
  local handlers = {
    on_event = function(event)
      current.seq = event.seq
      look(current)
    end,
    on_lost = function()
      current.losses, current.looking, current.connection = current.losses + 1, nil, nil
      vim.defer_fn(function()
        if current == following and current.losses > MOST_LOSSES then
          fail({ message = "the daemon keeps closing the connection. See `okstra daemon logs`" })
        elseif current == following then
          connect(current)
        end
      end, RECONNECT_MS)
    end,
  }
  rpc.connect(options.program, handlers, function(err, connection)
    if current ~= following then
      if connection then
        connection:close()
      end
      return
    elseif err then
      return fail(err)
    end
    current.connection = connection
    if current.run then
      return subscribe(current)
    end
    call(current.method, current.params, function(result)
      if current.on_result then
        return current.on_result(result)
      elseif not result.run then
        return fail({ message = result.message or "no run was started" })
      end
      current.run = result.run
      subscribe(current)
    end)
  end)
end

---@return string
local function current_folder()
  local folder = vim.fn.expand("%:p:h")
  return vim.bo.buftype == "" and vim.fn.isdirectory(folder) == 1 and folder or vim.fn.getcwd()
end

---@param method string
---@param params table
---@param on_result? fun(result: table) For a call that starts no run to follow.
local function follow(method, params, on_result)
  stop_following()
  params.cwd = params.cwd or current_folder()
  local phase = on_result and method or "starting"
  following = { method = method, params = params, on_result = on_result, seq = 0, losses = 0, phase = phase }
  connect(following)
end

---The environment that workers and tests get. cmux's secrets are of no use to them.
---@return table<string, string>
local function environment()
  local env = vim.fn.environ()
  for name, value in pairs(env) do
    -- A request must be UTF-8 throughout, which this function checks.
    env[name] = pcall(vim.fn.json_encode, name .. value) and value or nil
  end
  env.CMUX_SOCKET_CAPABILITY, env.CMUX_SOCKET_PASSWORD = nil, nil
  return env
end

---Calls a method about the findings that are shown, or else about those of the current branch.
---@param method string
---@param params table
---@param on_result fun(result: table)
local function about_findings(method, params, on_result)
  if following and following.method == "review" then
    return vim.notify("okstra: a review is under way. :OkstraCancel ends it.", vim.log.levels.WARN)
  end
  local is_here = on_show and vim.startswith(current_folder() .. "/", on_show.checkout .. "/")
  local branch = is_here and on_show and on_show.branch or nil
  if params.argv then
    table.insert(params.argv, branch and "--branch=" .. branch or "--")
  else
    params.branch = branch
  end
  params.env = environment()
  follow(method, params, on_result)
end

---Takes a leading number off a command's words. Without one, it is the finding under the cursor.
---@param words string[]
---@return string?
local function take_number(words)
  local number = (words[1] or ""):match("^#?%d+$") and table.remove(words, 1) or findings.at_cursor()
  if not number then
    vim.notify("okstra: give a finding's number, or put the cursor on one", vim.log.levels.ERROR)
  end
  return number
end

---@param text string
---@param filetype string
local function open_scratch(text, filetype)
  vim.cmd("botright new")
  vim.api.nvim_buf_set_lines(0, 0, -1, false, vim.split(vim.trim(text), "\n", { plain = true }))
  vim.cmd("setlocal buftype=nofile bufhidden=wipe nomodifiable filetype=" .. filetype)
end

---@param given? okstra.Options
function M.setup(given)
  options = vim.tbl_extend("force", options, given or {})
end

---Reviews the repository of the current buffer, as it is saved.
---@param given? okstra.ReviewParams
function M.review(given)
  if following and following.method == "review" then
    return vim.notify("okstra: a review is under way. :OkstraCancel ends it.", vim.log.levels.WARN)
  end
  local call_id = ("nvim-%d-%d-%s"):format(vim.fn.getpid(), os.time(), vim.fn.reltimestr(vim.fn.reltime()))
  local fixed = { detach = true, env = environment(), callId = call_id }
  follow("review", vim.tbl_extend("force", { panes = "off" }, options.review, given or {}, fixed))
end

---@param words string[] The arguments of :OkstraReview.
function M.review_command(words)
  local params, request, at = {}, {}, 1
  while words[at] do
    local name, joined = words[at]:match("^%-%-([%w-]+)=?(.*)")
    if not name then
      table.insert(request, words[at])
    elseif name == "quick" then
      params.quick = true
    elseif name ~= "base" and name ~= "branch" and name ~= "workers" or (joined == "" and not words[at + 1]) then
      local usage = "[--base REF] [--branch NAME] [--workers A,B] [--quick] [what to look at]"
      return vim.notify("okstra: usage: :OkstraReview " .. usage, vim.log.levels.ERROR)
    else
      at = at + (joined == "" and 1 or 0)
      local value = joined == "" and words[at] or joined
      params[name] = name == "workers" and vim.split(value, ",", { plain = true }) or value
    end
    at = at + 1
  end
  params.request = #request > 0 and table.concat(request, " ") or nil
  M.review(params)
end

---Follows any run until it ends, and shows its findings.
---@param run? string Its id, a prefix of it, or a task key. Default: the project's latest.
function M.show(run)
  follow("runs.show", { run = run, withoutFindings = true })
end

---@param words string[] The arguments of :OkstraFinding.
function M.finding(words)
  local number = take_number(words)
  if not number then
    return
  end
  about_findings("cli.run", { argv = { "show", number } }, function(printed)
    if printed.exitCode ~= 0 then
      return fail({ message = vim.trim(printed.stderr) })
    end
    open_scratch(printed.stdout, "text")
    finish("finding " .. number, vim.log.levels.INFO)
  end)
end

---@param words string[] The arguments of :OkstraDismiss.
function M.dismiss(words)
  local number = take_number(words)
  if not number then
    return
  end
  about_findings("dismiss", { finding = number, reason = table.concat(words, " ") }, function(result)
    if not on_show then
      return finish(result.outcome, vim.log.levels.INFO)
    end
    vim.notify("okstra: " .. result.outcome, vim.log.levels.INFO)
    M.show(on_show.run)
  end)
end

---@param words string[] The arguments of :OkstraFix.
---@param apply boolean Apply it without asking.
function M.fix(words, apply)
  local number = take_number(words)
  if not number then
    return
  end
  local numbers = vim.list_extend({ number }, words)
  local function conclude(fix)
    if fix.outcome == "applied" then
      vim.cmd("silent checktime")
      return finish("changed " .. table.concat(fix.files, ", "), vim.log.levels.INFO)
    elseif fix.outcome ~= "ready" then
      local why = fix.message or table.concat(fix.problems or {}, "\n")
      return finish(("no file was changed. %s\nNext: %s"):format(why, fix.nextCommand or "-"), vim.log.levels.WARN)
    end
    open_scratch(fix.diff, "diff")
    vim.cmd("redraw")
    local is_wanted = vim.fn.confirm("Apply this fix?", "&Yes\n&No", 2) == 1
    vim.cmd("close")
    if not is_wanted then
      return finish("no file was changed", vim.log.levels.INFO)
    end
    about_findings("fix", { findings = numbers, prepared = fix.run }, conclude)
  end
  vim.notify("okstra: preparing the fix", vim.log.levels.INFO)
  about_findings("fix", { findings = numbers, apply = apply }, conclude)
end

function M.cancel()
  if following and following.run and following.connection then
    call("cancel", { run = following.run }, function() end)
  else
    vim.notify("okstra: no run is being followed yet", vim.log.levels.WARN)
  end
end

---The run goes on.
function M.clear()
  stop_following()
  findings.clear()
end

---For a status line.
---@return string
function M.status()
  return following and "okstra: " .. following.phase or ""
end

return M
