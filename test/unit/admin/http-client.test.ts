import { text } from "node:stream/consumers";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { openHttp } from "../../../src/admin/http-client.ts";
import { startApp } from "../../support/http.ts";

beforeEach(() => void vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] }));
afterEach(() => void vi.useRealTimers());

/** Reads a reply whose second half comes after the time limit. */
async function readLate(t, options) {
  let finish;
  const port = await startApp(t, (_request, response) => {
    response.write("early, ");
    finish = () => response.end("late");
  });
  const body = text(await openHttp({ host: "127.0.0.1", port }, { path: "/", timeoutMs: 1000, ...options }));
  vi.advanceTimersByTime(1000);
  finish();
  return body;
}

test("the time limit covers the body", async (t) => {
  await expect(readLate(t, {})).rejects.toMatchObject({ code: "ETIMEDOUT" });
});

test("a body that is read at a person's pace, as in a pager, has no time limit", async (t) => {
  expect(await readLate(t, { bodyMayWait: true })).toBe("early, late");
});

test("a server that switches protocols unasked is a failure, not a wait without end", async (t) => {
  const port = await startApp(t, (_request, response) => {
    response.writeHead(101, { connection: "upgrade", upgrade: "websocket" }).end();
  });
  await expect(openHttp({ host: "127.0.0.1", port }, { path: "/", timeoutMs: 1000 })).rejects.toThrow("was closed");
});
