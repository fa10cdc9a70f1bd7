// Every request to the server. Paths are relative, so the console works under a proxy's prefix.

export const key = {
  get: () => sessionStorage.getItem("earmark.key") ?? "",
  set: (value) => sessionStorage.setItem("earmark.key", value),
};

/** An RFC 9457 problem document. */
class Problem extends Error {
  constructor({ detail, code, status }) {
    super(detail);
    Object.assign(this, { code, status });
  }
}

const LOST = "The connection to the server failed. Check that it is running, and try again.";

export async function request(path, { headers = {}, secret = key.get(), ...options } = {}) {
  if (secret) headers.Authorization = `Bearer ${secret}`;
  const response = await fetch(path, { headers, ...options }).catch(connectionLost);
  if (response.ok) return response;
  const { status, statusText } = response;
  const document = await response.json().catch(() => ({})); // a proxy answers in HTML
  const detail = `The server answered ${status} ${statusText}`.trim() + ".";
  throw new Problem({ detail, ...document, status });
}

function connectionLost(cause) {
  throw new Error(LOST, { cause });
}

export const get = async (path, signal) => (await request(path, { signal })).json();

/** An open server ignores a wrong key everywhere but on its admin routes. */
export const checkKey = (secret, signal) =>
  request("admin/keys", { secret, signal }).catch((error) => {
    if (error.status !== 403) throw error; // 403 is for a known key that may only classify
  });

export const post = (path, body) =>
  request(path, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });

/** The browser sends `file` from disk, so its size costs the page nothing. */
async function upload(file, query, signal) {
  // `fetch` would fail as it does for a lost connection.
  await file.slice(0, 1).arrayBuffer().catch((cause) => {
    throw new Error(`${file.name} has moved or changed. Choose it again.`, { cause });
  });
  const body = new FormData(); // which carries the name, and so the start time that it may hold
  body.append("file", file);
  return request(`classify?${new URLSearchParams(query)}`, { method: "POST", body, signal });
}

export async function findEvents(file, query, signal) {
  const response = await upload(file, { ...query, frames: false }, signal);
  return (await response.json().catch(connectionLost)).events;
}

/** Hands one line of results to `onItem`, and says whether it was the last. */
function deliver(line, onItem) {
  const item = JSON.parse(line);
  if (item.type === "error") throw new Problem(item);
  onItem(item);
  return item.type === "summary";
}

/** Gives `onItem` each frame, event and stretch of waveform as it arrives, then the summary. */
export async function classify(file, model, onItem, signal) {
  const response = await upload(file, { model, format: "ndjson", waveform: true }, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (;;) {
    const { value, done } = await reader.read().catch(connectionLost);
    if (done) connectionLost();
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (deliver(line, onItem)) return;
  }
}

const MAX_BACKLOG_SECONDS = 30;

/** As `classify`, for live samples: `send` them, then `end`. `done` settles after the summary. */
export function stream(sampleRate, model, onItem, signal) {
  const query = { model, sample_rate: sampleRate, encoding: "f32le", waveform: true, onsets: true };
  const url = new URL(`stream?${new URLSearchParams(query)}`, location.href);
  url.protocol = url.protocol.replace("http", "ws");
  // A WebSocket cannot send headers, and a subprotocol cannot hold every character.
  const token = key.get().replace(/[^\w-]/g, (sign) => `%${sign.charCodeAt(0).toString(16)}`);
  const socket = new WebSocket(url, token ? ["earmark", `bearer.${token}`] : ["earmark"]);
  const { promise: done, resolve, reject } = Promise.withResolvers();
  const opened = new Promise((onopen) => Object.assign(socket, { onopen }));
  const send = (data) => opened.then(() => socket.readyState === socket.OPEN && socket.send(data));

  signal.addEventListener("abort", () => reject(signal.reason));
  socket.onclose = () => reject(new Error(LOST));
  socket.onmessage = ({ data }) => {
    try {
      if (deliver(data, onItem)) resolve();
    } catch (error) {
      reject(error);
    }
  };
  return {
    done: done.finally(() => socket.close()),
    end: () => send("end"),
    send(samples) {
      const backlogSeconds = socket.bufferedAmount / samples.BYTES_PER_ELEMENT / sampleRate;
      if (backlogSeconds < MAX_BACKLOG_SECONDS) send(samples);
      else reject(new Error("The connection is too slow for live audio. Use Record instead."));
    },
  };
}
