-- Vector sets hold 8-bit copies and only propose. The caller takes true cosines from the records.

-- Scores are (1 + cosine) / 2, and this covers what 8 bits lose.
local SLACK = 0.005
local MAX_REACH = 4096
local SCAN_UP_TO = 512

-- A damaged vector is left out, since it must not block the work behind it.
local function add_vector(index, element, vector)
  return redis.pcall('VADD', ROOT .. index, 'FP32', vector, element) == 1
end

-- Shows `visit` the nearest elements in order, until it has counted `count` results and seen their
-- near ties. It returns how many an element adds, which is none for a dead or repeated one.
local function search(index, vector, floor, count, visit)
  local size = call('VCARD', index)
  local least, reach, seen = (1 + floor) / 2 - SLACK, 4 * count, {}
  while size > 0 do
    local query = { 'FP32', vector, 'WITHSCORES', 'COUNT', reach, 'EF', math.max(reach, 100) }
    if size <= SCAN_UP_TO then table.insert(query, 'TRUTH') end
    local near = call('VSIM', index, unpack(query))
    for at = 1, #near, 2 do
      local element, score = near[at], tonumber(near[at + 1])
      if score < least then return end
      if not seen[element] then
        seen[element] = true
        count = count - visit(element)
        if count <= 0 then least = math.max(least, score - SLACK) end
      end
    end
    if count <= 0 or reach >= math.min(size, MAX_REACH) then return end
    reach = reach * 4
  end
end
