import { once } from "node:events";
import { createServer } from "node:net";
import { expect, test } from "vitest";
import { KeptConnections, probeHttp } from "../../../src/status/probes/http.ts";
import { startApp } from "../../support/http.ts";

function prober(t, port, { secure = false, keepsConnections = false } = {}) {
  const kept = keepsConnections ? new KeptConnections() : undefined;
  t.onTestFinished(() => kept?.close());
  const probe = { kind: "http", host: "127.0.0.1", port, secure, path: "/" };
  return (signal = t.signal) => probeHttp(probe, { headers: [], offersHttp2: false, kept }, signal);
}

test("a kept connection that the app closes just as it is used does not fail the probe", async (t) => {
  const used = new Set();
  const port = await startApp(t, ({ socket }, response) => {
    if (used.has(socket)) socket.destroy();
    else response.end("fine");
    used.add(socket);
  });
  const probe = prober(t, port, { keepsConnections: true });
  expect((await probe()).status).toBe(200);
  expect((await probe()).status).toBe(200);
  expect(used.size).toBe(2);
});

test("an app that closes a new connection fails the probe, and is asked once", async (t) => {
  const sockets = [];
  const port = await startApp(t, ({ socket }) => sockets.push(socket.destroy()));
  await expect(prober(t, port, { keepsConnections: true })()).rejects.toMatchObject({ code: "ECONNRESET" });
  expect(sockets).toHaveLength(1);
});

test("a probe that is given up ends then, though its kept connection is still in the handshake", async (t) => {
  const caller = new AbortController();
  const mute = createServer((socket) => {
    t.onTestFinished(() => void socket.destroy());
    caller.abort();
  });
  await once(mute.listen(0, "127.0.0.1"), "listening");
  t.onTestFinished(() => void mute.close());
  const probe = prober(t, mute.address().port, { secure: true, keepsConnections: true });
  await expect(probe(caller.signal)).rejects.toMatchObject({ code: "ABORT_ERR" });
});

test("an app that switches protocols unasked ends the probe with that status", async (t) => {
  const port = await startApp(t, (_request, response) => {
    response.writeHead(101, { connection: "upgrade", upgrade: "websocket" }).end();
  });
  expect((await prober(t, port)()).status).toBe(101);
});
