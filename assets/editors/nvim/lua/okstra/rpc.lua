-- A connection to okstra's daemon: JSON-RPC 2.0, one message to a line.

local uv = vim.uv or vim.loop

---@class okstra.Error
---@field message string
---@field data? { kind: string, hint: string }

---@alias okstra.Callback fun(err: okstra.Error?, result: any)

---@class okstra.Handlers
---@field on_event fun(event: okstra.Event)
---@field on_lost fun() The daemon has gone. Calls that were awaited are never answered.

---@class okstra.Connection
---@field private pipe any
---@field private handlers okstra.Handlers
---@field private awaited table<integer, okstra.Callback>
---@field private sent integer
---@field private unfinished string[] The pieces of a line that has not ended yet.
local Connection = {}
Connection.__index = Connection

---@param text string
---@return table?
local function decode(text)
  local ok, value = pcall(vim.json.decode, text, { luanil = { object = true } })
  return ok and type(value) == "table" and value or nil
end

---@param method string
---@param params table
---@param callback okstra.Callback
function Connection:call(method, params, callback)
  if self.pipe:is_closing() then
    return
  end
  self.sent = self.sent + 1
  self.awaited[self.sent] = callback
  self.pipe:write(vim.json.encode({ jsonrpc = "2.0", id = self.sent, method = method, params = params }) .. "\n")
end

function Connection:close()
  if not self.pipe:is_closing() then
    self.pipe:close()
  end
end

---@private
---@param message table
function Connection:dispatch(message)
  -- The refusal of a request that could not be read has no id.
  local id = message.id or message.error and self.sent
  local callback = self.awaited[id]
  if callback then
    self.awaited[id] = nil
    callback(message.error, message.result)
  elseif message.method == "events.event" then
    self.handlers.on_event(message.params)
  elseif message.method == "events.ended" then
    self:receive(nil)
  end
end

---@package
---@param bytes string? Nil at the end of the stream.
function Connection:receive(bytes)
  if self.pipe:is_closing() then
    return
  elseif not bytes then
    self:close()
    return self.handlers.on_lost()
  end
  local pieces = vim.split(bytes, "\n", { plain = true })
  for at, piece in ipairs(pieces) do
    table.insert(self.unfinished, piece)
    if at < #pieces then
      local message = decode(table.concat(self.unfinished))
      self.unfinished = {}
      if message and not self.pipe:is_closing() then
        self:dispatch(message)
      end
    end
  end
end

---@param socket string
---@param handlers okstra.Handlers
---@param callback fun(err: okstra.Error?, connection: okstra.Connection?)
local function dial(socket, handlers, callback)
  local pipe = assert(uv.new_pipe(false))
  local fields = { pipe = pipe, handlers = handlers, awaited = {}, sent = 0, unfinished = {} }
  local connection = setmetatable(fields, Connection)
  -- libuv's callbacks may not call the editor, so each is put off until it may.
  pipe:connect(socket, vim.schedule_wrap(function(err)
    if err then
      return connection:receive(nil)
    end
    pipe:read_start(vim.schedule_wrap(function(_, bytes)
      connection:receive(bytes)
    end))
    callback(nil, connection)
  end))
end

local M = {}

---Starts the daemon unless it is running, and connects to it.
---@param program string
---@param handlers okstra.Handlers
---@param callback fun(err: okstra.Error?, connection: okstra.Connection?)
function M.connect(program, handlers, callback)
  if vim.fn.executable(program) == 0 then
    return callback({ message = program .. " was not found. Install okstra, or set `program` in setup()" })
  end
  vim.fn.jobstart({ program, "daemon", "start", "--json" }, {
    stdout_buffered = true,
    on_stdout = function(_, lines)
      local said = decode(table.concat(lines)) or {}
      if said.socket then
        return dial(said.socket, handlers, callback)
      end
      local err = said.error or { message = "the daemon did not start", hint = "Try `okstra daemon start`." }
      callback({ message = err.message, data = err })
    end,
  })
end

return M
