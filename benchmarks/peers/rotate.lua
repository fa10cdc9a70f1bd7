-- For wrk: sends the multipart bodies that it is given, in turn, and prints the outcome as JSON.
local requests, sent = {}, 0

function init(paths)
  for index, path in ipairs(paths) do
    local body = io.open(path, "rb"):read("*a")
    local headers = { ["Content-Type"] = "multipart/form-data; boundary=earmark-benchmark" }
    requests[index] = wrk.format("POST", nil, headers, body)
  end
end

function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"per_second": %f, "median_ms": %f, "p99_ms": %f, "errors": %d}',
    summary.requests * 1e6 / summary.duration,
    latency:percentile(50) / 1000,
    latency:percentile(99) / 1000,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout
  ))
end
