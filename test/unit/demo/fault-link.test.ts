import { once } from "node:events";
import { connect, createServer } from "node:net";
import { expect, test } from "vitest";
import { FaultLink } from "../../../src/demo/fault-link.ts";
import { claimPort } from "../../support/ports.ts";
import { until } from "../../support/until.ts";

/** A link to a server that echoes, and a way to dial it that records what comes back. */
async function startEchoLink(t) {
  const server = createServer((socket) => socket.on("error", () => undefined).pipe(socket));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const host = "127.0.0.1";
  const link = new FaultLink({ host, port: await claimPort() }, { host, port: server.address().port });
  t.onTestFinished(() => link.stop().then(() => void server.close()));
  await link.inject({ kind: "none" });
  const dial = (message) => {
    const seen = { text: "", error: undefined, closed: false, socket: connect(link.address) };
    seen.socket.on("data", (bytes) => (seen.text += bytes)).on("error", (error) => (seen.error = error.code));
    seen.socket.on("close", () => (seen.closed = true)).write(message);
    return seen;
  };
  return { link, dial };
}

test("refuse resets open connections and turns new ones away, until the fault ends", async (t) => {
  const { link, dial } = await startEchoLink(t);
  const open = dial("a");
  await until(() => expect(open.text).toBe("a"));
  await link.inject({ kind: "refuse" });
  const late = dial("b");
  await until(() => expect([open.error, late.error]).toEqual(["ECONNRESET", "ECONNREFUSED"]));
  await link.inject({ kind: "none" });
  const later = dial("c");
  await until(() => expect(later.text).toBe("c"));
});

test("reset accepts a connection and then drops it", async (t) => {
  const { link, dial } = await startEchoLink(t);
  await link.inject({ kind: "reset" });
  const seen = dial("a");
  await until(() => expect(seen).toMatchObject({ closed: true, text: "" }));
  expect(seen.error).not.toBe("ECONNREFUSED");
});

test("a black hole passes nothing, and loses nothing once it ends", async (t) => {
  const { link, dial } = await startEchoLink(t);
  await link.inject({ kind: "black-hole" });
  const seen = dial("held");
  await new Promise((resolve) => setTimeout(resolve, 200));
  expect(seen).toMatchObject({ text: "", closed: false });
  await link.inject({ kind: "none" });
  await until(() => expect(seen.text).toBe("held"));
});

test.for([
  [{ kind: "delay", delayMs: 100 }, 190],
  [{ kind: "throttle", bytesPerSecond: 4000 }, 190],
])("%o slows the bytes and keeps their order", async ([fault, leastMs], t) => {
  const { link, dial } = await startEchoLink(t);
  await link.inject(fault);
  const [message, startMs] = ["0123456789".repeat(100), Date.now()];
  const seen = dial(message);
  await until(() => expect(seen.text).toBe(message));
  expect(Date.now() - startMs).toBeGreaterThan(leastMs);
});

test("a cut ends the connection in the middle of a message", async (t) => {
  const { link, dial } = await startEchoLink(t);
  await link.inject({ kind: "cut", afterBytes: 4 });
  const seen = dial("0123456789");
  await until(() => expect(seen.closed).toBe(true));
  expect(seen.text).toBe("0123");
});
