-- A report's findings, as diagnostics and in the quickfix list.

---@class okstra.Evidence A citation, or a note with no `path`.
---@field path? string
---@field line? integer
---@field endLine? integer
---@field status? "verified"|"moved"|"located"|"broken"
---@field side? "base"
---@field excerpt? string

---@class okstra.Vote
---@field worker string
---@field verdict string
---@field reason string
---@field counted boolean

---@class okstra.Finding
---@field id string
---@field number? integer
---@field state? "open"|"fixed"|"dismissed"|"refuted"
---@field summary string
---@field severity "critical"|"high"|"medium"|"low"|"info"
---@field classification string
---@field source string
---@field authors string[]
---@field evidence okstra.Evidence[]
---@field votes okstra.Vote[]

local M = {}

M.namespace = vim.api.nvim_create_namespace("okstra")

local REFUTED = "worker-unique"
local LEVELS = { critical = "ERROR", high = "ERROR", medium = "WARN", low = "INFO", info = "HINT" }
local QUICKFIX_TYPES = { ERROR = "E", WARN = "W", INFO = "I", HINT = "N" }
local STANCES = {
  SURVIVES = "upheld",
  ["SURVIVES-WITH-CAVEAT"] = "upheld with a caveat",
  REFUTED = "refuted",
  UNVERIFIABLE = "could not verify",
}

---@param text string
---@return string
local function one_line(text)
  return vim.trim((text:gsub("[%z\1-\32\127]+", " ")))
end

---The first citation that stands in the code as it is after the change.
---@param finding okstra.Finding
---@return okstra.Evidence?
local function citation(finding)
  local sound = vim.tbl_filter(function(piece)
    return piece.path ~= nil and piece.status ~= "broken" and piece.side ~= "base"
  end, finding.evidence)
  return vim.tbl_filter(function(piece)
    return piece.line ~= nil
  end, sound)[1] or sound[1]
end

---The workers read a snapshot, and the user may have edited since. The nearest line with the cited text wins.
---@param lines string[]
---@param cited okstra.Evidence
---@return integer line Counted from 1.
local function locate(lines, cited)
  local line, wanted = cited.line or 1, vim.trim((cited.excerpt or ""):match("[^\n]*"))
  for distance = 0, wanted ~= "" and math.max(#lines, line) or -1 do
    for _, at in ipairs({ line + distance, line - distance }) do
      if lines[at] and vim.trim(lines[at]) == wanted then
        return at
      end
    end
  end
  return math.max(1, math.min(line, #lines))
end

---Each voter's deciding vote, or else their last, in the order in which they first voted.
---@param finding okstra.Finding
---@return okstra.Vote[]
local function positions(finding)
  local votes, place = {}, {}
  for _, vote in ipairs(finding.votes) do
    place[vote.worker] = place[vote.worker] or #votes + 1
    local earlier = votes[place[vote.worker]]
    if not (earlier and earlier.counted) then
      votes[place[vote.worker]] = vote
    end
  end
  return votes
end

---@param finding okstra.Finding
---@return string
local function label(finding)
  return finding.number and "#" .. finding.number or finding.id
end

---@param finding okstra.Finding
---@return string brief One line, for the quickfix list.
---@return string whole With each voter's reason.
local function describe(finding)
  local class = finding.source == "gate" and "failed gate"
    or finding.classification == REFUTED and "refuted"
    or finding.classification:gsub("-", " ")
  local tally = { class .. ": raised by " .. table.concat(finding.authors, ", ") }
  local reasons = { one_line(finding.summary), tally[1] }
  for _, vote in ipairs(positions(finding)) do
    local stance = vote.worker .. " " .. (STANCES[vote.verdict] or vote.verdict)
    if not vote.counted and vote.verdict ~= "UNVERIFIABLE" then
      stance = stance .. " (not counted)"
    end
    table.insert(tally, stance)
    table.insert(reasons, vote.reason == "" and stance or stance .. ": " .. one_line(vote.reason))
  end
  local brief = ("%s %s [%s]"):format(label(finding), reasons[1], table.concat(tally, "; "))
  return brief, table.concat(reasons, "\n")
end

---@param finding okstra.Finding
---@param checkout string
---@return { buffer: integer, first: integer, last: integer, from: integer, to: integer }?
local function span(finding, checkout)
  local cited = citation(finding)
  local path = cited and checkout .. "/" .. cited.path
  if not (cited and path and vim.fn.filereadable(path) == 1) then
    return nil
  end
  local buffer = vim.fn.bufadd(path)
  local lines = vim.api.nvim_buf_is_loaded(buffer) and vim.api.nvim_buf_get_lines(buffer, 0, -1, false)
    or vim.fn.readfile(path)
  local first = locate(lines, cited)
  local last = math.max(first, math.min(first + (cited.endLine or 0) - (cited.line or 0), #lines))
  local indent = (lines[first] or ""):match("^%s*")
  return { buffer = buffer, first = first, last = last, from = #indent, to = #(lines[last] or "") }
end

---@return string? number That of the listed finding under the cursor.
function M.at_cursor()
  local line = vim.fn.line(".") - 1
  for _, each in ipairs(vim.diagnostic.get(0, { namespace = M.namespace })) do
    if each.lnum <= line and line <= each.end_lnum then
      return tostring(each.code):match("^#(%d+)$")
    end
  end
  return nil
end

function M.clear()
  vim.diagnostic.reset(M.namespace)
end

---@param findings okstra.Finding[]
---@param checkout string The folder that their paths are relative to.
---@param title string
---@param show_refuted boolean
---@return integer shown
function M.show(findings, checkout, title, show_refuted)
  local items, diagnostics = {}, {}
  for _, finding in ipairs(findings) do
    local is_refuted = finding.classification == REFUTED
    if show_refuted or not is_refuted then
      local level = is_refuted and "HINT" or LEVELS[finding.severity] or "WARN"
      local brief, whole = describe(finding)
      local item, at = { text = brief, type = QUICKFIX_TYPES[level] }, span(finding, checkout)
      if at then
        item.bufnr, item.lnum, item.col = at.buffer, at.first, at.from + 1
        diagnostics[at.buffer] = diagnostics[at.buffer] or {}
        table.insert(diagnostics[at.buffer], {
          lnum = at.first - 1,
          end_lnum = at.last - 1,
          col = at.from,
          end_col = at.to,
          severity = vim.diagnostic.severity[level],
          message = whole,
          source = "okstra",
          code = label(finding),
        })
      end
      table.insert(items, item)
    end
  end
  M.clear()
  for buffer, own in pairs(diagnostics) do
    vim.diagnostic.set(M.namespace, buffer, own)
  end
  vim.fn.setqflist({}, " ", { title = title, items = items })
  return #items
end

return M
