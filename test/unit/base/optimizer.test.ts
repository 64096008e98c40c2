import { setFlagsFromString } from "node:v8";
import { expect, test, vi } from "vitest";
import { Optimizer } from "../../../src/base/optimizer.ts";

vi.mock("node:v8");

/** `work` lets time pass in the event loop, and gives whether V8 may then optimize. */
function startOptimizer() {
  const loop = { active: 0, idle: 0 };
  const optimizer = new Optimizer(() => ({ ...loop }));
  function work(activeMs, idleMs) {
    loop.active += activeMs;
    loop.idle += idleMs;
    optimizer.review();
    return setFlagsFromString.mock.calls.flat().findLast((flag) => flag.endsWith("-opt")) === "--opt";
  }
  return { optimizer, work };
}

test("nothing is optimized during the start, however busy that is", () => {
  const { optimizer, work } = startOptimizer();
  expect(work(1000, 0)).toBe(false);
  optimizer.allow();
  expect(work(100, 1000)).toBe(false);
});

test("it is on while the agent is flat out, and off again afterwards", () => {
  const { optimizer, work } = startOptimizer();
  optimizer.allow();
  expect([work(500, 500), work(900, 100), work(1000, 0), work(100, 900)]).toEqual([false, true, true, false]);
});

test("a burst as short as a reconnect does not turn it on", () => {
  const { optimizer, work } = startOptimizer();
  optimizer.allow();
  expect([work(200, 0), work(1, 1000)]).toEqual([false, false]);
});

test("it is on for work that was announced, however idle the time before", () => {
  const { optimizer, work } = startOptimizer();
  optimizer.allow();
  work(0, 400);
  optimizer.expectLoad();
  expect([work(0, 0), work(600, 0), work(1, 1000)]).toEqual([true, true, false]);
});
