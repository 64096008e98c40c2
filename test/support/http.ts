import { once } from "node:events";
import { createServer, request } from "node:http";

/** One request on a connection of its own. Status 0 means that nothing answered, and the body says why. */
export function call(port, path = "/", { body = undefined, ...options } = {}) {
  return new Promise((resolve) => {
    const fail = (error) => resolve({ status: 0, headers: {}, body: error.message });
    const target = { host: "127.0.0.1", port, path, agent: false, signal: AbortSignal.timeout(20_000), ...options };
    const outgoing = request(target, (response) => {
      const chunks = [];
      response.on("data", (chunk) => chunks.push(chunk)).on("error", fail);
      response.on("end", () => {
        resolve({ status: response.statusCode, headers: response.headers, body: Buffer.concat(chunks).toString() });
      });
    });
    outgoing.on("error", fail).end(body);
  });
}

/** An HTTP server for the length of the test. Resolves to its port. */
export async function startApp(t, handler, host = "127.0.0.1") {
  const server = createServer(handler);
  await once(server.listen(0, host), "listening");
  t.onTestFinished(() => {
    server.closeAllConnections();
    server.close();
  });
  return server.address().port;
}

/** An app that answers with its name, and with who Envoy says is calling. */
export function startNamedApp(t, name) {
  return startApp(t, (incoming, response) => {
    response.end([name, incoming.headers["x-forwarded-client-cert"]].filter(Boolean).join(" "));
  });
}

/** Calls a port again and again, until `stop` gives a count of each outcome, such as `{ "200 v1": 512 }`. */
export function startTraffic(t, port, path = "/") {
  const outcomes = {};
  const deadlineMs = Date.now() + 120_000;
  let running = true;
  const loop = (async () => {
    while (running && Date.now() < deadlineMs) {
      const { status, body } = await call(port, path);
      const outcome = status === 0 ? "0" : `${status} ${body}`;
      outcomes[outcome] = (outcomes[outcome] ?? 0) + 1;
      await new Promise((resolve) => setTimeout(resolve, 5));
    }
  })();
  const stop = async () => {
    running = false;
    await loop;
    return outcomes;
  };
  t.onTestFinished(stop);
  return { outcomes, stop };
}
